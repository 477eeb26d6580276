"""Linear algebra on `cuda`, against NumPy and SciPy: every routine of NVIDIA's, in every type.

It runs on the stand-in driver; or with HILO_TEST_GPU=1, on a real GPU.
"""

import ctypes
import os
import sys
import unittest
from pathlib import Path

import numpy as np
import scipy.linalg

os.environ["JAX_PLATFORMS"] = "cpu"
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jax.lax import linalg  # noqa: E402

IS_REAL = "HILO_TEST_GPU" in os.environ
STAND_INS = Path(os.environ["HILO"]).parent / "tests/stand-in"
if not IS_REAL:
    os.environ.update(HILO=str(STAND_INS.parent / "hilo_on_grid"), LD_LIBRARY_PATH=str(STAND_INS))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "cli"))
from harness import CommandTest  # noqa: E402

jax.config.update("jax_enable_x64", True)
RANDOM = np.random.default_rng(0)
TYPES = (np.float32, np.float64, np.complex64, np.complex128)
NO_LAPACK = {"HILO_LAPACK": "./none"}  # so whatever runs, runs on the GPU


def normal(shape, dtype):
    parts = RANDOM.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def adjoint(x):
    return x.conj().mT


def positive_definite(shape, dtype):
    a = normal((*shape, shape[-1]), dtype)
    return ((a + adjoint(a)) / shape[-1] ** 0.5 + 6 * np.eye(shape[-1])).astype(dtype)


def identity_like(x):
    return np.broadcast_to(np.eye(x.shape[-1]), x.shape)


def each(function, *arrays):
    """Applies a function of matrices to a batch of them."""
    return np.stack([function(*matrices) for matrices in zip(*arrays, strict=True)])


# A case is a function for JAX, its arguments, and a function of its results that yields pairs which
# must agree. The first axis is the batch.


def huge_cholesky(dtype):
    a = positive_definite((1, 1600), dtype)
    return jnp.linalg.cholesky, (a,), lambda factor: [(factor, np.linalg.cholesky(a))]


def cholesky(dtype, batch, n):
    a = positive_definite((batch, n), dtype)
    spoiled = a.copy()
    spoiled[-1, n // 2, n // 2] = -1

    def pairs(factor, failed):
        expected = np.linalg.cholesky(a)
        yield factor, expected
        expected[-1][np.tril_indices(n)] = np.nan
        yield failed, expected

    return lambda *both: list(map(jnp.linalg.cholesky, both)), (a, spoiled), pairs


def solve(dtype, batch, n, columns, **flags):
    a = (normal((batch, n, n), dtype) / n + 2 * np.eye(n)).astype(dtype)
    b = normal((batch, n, columns) if flags.get("left_side") else (batch, columns, n), dtype)

    def pairs(x):
        t = np.tril(a) if flags.get("lower") else np.triu(a)
        if flags.get("unit_diagonal"):
            t[:, range(n), range(n)] = 1
        t = t.mT if flags.get("transpose_a") else t
        t = t.conj() if flags.get("conjugate_a") else t
        yield (t @ x if flags.get("left_side") else x @ t), b

    return lambda a, b: linalg.triangular_solve(a, b, **flags), (a, b), pairs


def lu(dtype, batch, m, n):
    a, k = normal((batch, m, n), dtype), min(m, n)
    a[-1, :, 3] = 0  # a singular matrix has factors too

    def pairs(factors, pivots, order):
        lower, upper = np.tril(factors, -1)[..., :k] + np.eye(m, k), np.triu(factors)[:, :k]
        yield lower @ upper, each(lambda x, rows: x[rows], a, order)
        if np.isrealobj(a):
            yield pivots[:, :8], each(first_pivots, a)
        else:  # cuBLAS picks other pivots than LAPACK does, which bound the multipliers as well
            yield abs(lower), np.minimum(abs(lower), 2**0.5)

    def first_pivots(x):
        return scipy.linalg.get_lapack_funcs("getrf", [x])(x)[1][:8]

    return linalg.lu, (a,), pairs


def qr(dtype, batch, m, n, mode="reduced"):
    a = normal((batch, m, n), dtype)
    return (
        lambda a: jnp.linalg.qr(a, mode),
        (a,),
        lambda *x: zip(x, np.linalg.qr(a, mode), strict=True),
    )


def eigh(dtype, batch, n, triangle="L"):
    a = normal((batch, n, n), dtype)
    a[:, range(n), range(n)] = a[:, range(n), range(n)].real
    half = np.tril(a, -1) if triangle == "L" else np.triu(a, 1)
    whole = half + adjoint(half) + a * np.eye(n)

    def f(a, b):
        options = {"UPLO": triangle, "symmetrize_input": False}
        return jnp.linalg.eigh(a, **options), jnp.linalg.eigh(b, **options)[0]

    def pairs(w, v, only_w):
        yield w, np.linalg.eigvalsh(whole)
        yield only_w, 2 * w
        yield (v * w[:, None]) @ adjoint(v), whole
        yield adjoint(v) @ v, identity_like(v)

    return f, (a, 2 * a), pairs


def svd(dtype, batch, m, n, **options):
    a, k = normal((batch, m, n), dtype), min(m, n)

    def pairs(*results):
        u, s, vh = results if len(results) == 3 else (None, *results, None)
        yield s, np.linalg.svd(a, compute_uv=False)
        if u is not None:
            yield (u[..., :k] * s[:, None]) @ vh[:, :k], a
            for square in (adjoint(u) @ u, vh @ adjoint(vh)):
                yield square, identity_like(square)

    return lambda a: linalg.svd(a, **options), (a,), pairs


def eigenvalues(dtype, batch, n):
    a = normal((batch, n, n), dtype)
    return jnp.linalg.eig, (a,), lambda w, v: [(a @ v, v * w[:, None])]


def factorizations(dtype):
    """Each function of solver_routines.h that stands in for code of Hilo's own."""
    return [
        cholesky(dtype, 2, 150),
        cholesky(dtype, 3, 40),
        solve(dtype, 1, 300, 1, left_side=True, lower=True),
        solve(dtype, 2, 520, 1, transpose_a=True, conjugate_a=True),
        solve(dtype, 3, 40, 7, lower=True, transpose_a=True, unit_diagonal=True),
        lu(dtype, 2, 70, 50),
        lu(dtype, 4, 40, 40),
        qr(dtype, 1, 150, 40, "complete"),
        qr(dtype, 4, 35, 45),
    ]


def spectra(dtype):
    by_qr = {"algorithm": linalg.SvdAlgorithm.QR}
    return [
        eigh(dtype, 5, 3),
        eigh(dtype, 4, 40, "U"),
        eigh(dtype, 1, 140),
        svd(dtype, 5, 4, 6, full_matrices=False),
        svd(dtype, 2, 40, 20, full_matrices=False),
        svd(dtype, 1, 20, 40),
        svd(dtype, 2, 9, 5, compute_uv=False),
        svd(dtype, 2, 45, 50, compute_uv=False),
        svd(dtype, 2, 30, 50, full_matrices=False, **by_qr),
        svd(dtype, 1, 50, 30, **by_qr),
    ]


class LinearAlgebraOnCuda(CommandTest):
    def run_on_cuda(self, function, arguments, status=0, **variables):
        Path("f.mlir").write_text(jax.jit(function).lower(*arguments).as_text())
        files = [f"{i}.npy" for i in range(len(jax.tree.leaves(arguments)))]
        for file, array in zip(files, jax.tree.leaves(arguments), strict=True):
            np.save(file, np.ascontiguousarray(array))
        words = ("run", "f.mlir", *files, "--device", "cuda", "-o", "out.npz")
        done = self.hilo(*words, status=status, env=os.environ | variables)
        if status:
            return done.stderr
        with np.load("out.npz") as archive:
            return list(archive.values())

    def check(self, cases, **variables):
        """The cases make one program."""

        def f(*arguments):
            return [case[0](*own) for case, own in zip(cases, arguments, strict=True)]

        arguments = [case[1] for case in cases]
        results = iter(self.run_on_cuda(f, arguments, **variables))
        for number, (function, own, pairs) in enumerate(cases):
            found = [next(results) for _ in jax.tree.leaves(jax.eval_shape(function, *own))]
            for i, (got, want) in enumerate(pairs(*found)):
                with self.subTest(case=number, pair=i, dtype=own[0].dtype, shape=own[0].shape):
                    scale = np.abs(np.nan_to_num(want)).max()
                    np.testing.assert_allclose(
                        got, want, 0, 500 * np.finfo(own[0].dtype).eps * scale
                    )

    def without(self, *libraries):
        """The variables that hide libraries, behind a file that has none of their functions."""
        folder = Path("-".join(libraries)).resolve()
        folder.mkdir()
        with open("/proc/self/maps") as maps:
            libm = next(line.split()[-1] for line in maps if "/libm.so" in line or "/libm-" in line)
        for name in libraries:
            for version in (11, 12, 13):
                (folder / f"lib{name}.so.{version}").symlink_to(libm)
        return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"}

    def test_factorizations_and_solves(self):
        for dtype in TYPES:
            self.check(factorizations(dtype), **NO_LAPACK)

    def test_batches_of_small_matrices(self):
        for dtype in (np.float32, np.complex128):
            cases = [cholesky(dtype, 100, 8), lu(dtype, 70, 9, 7), qr(dtype, 500, 3, 3)]
            cases += [qr(dtype, 40, 16, 12), solve(dtype, 150, 6, 2, left_side=True, lower=True)]
            self.check(cases, **NO_LAPACK)

    def test_huge_real_factors(self):
        self.check([huge_cholesky(np.float32), huge_cholesky(np.float64)], **NO_LAPACK)

    def test_eigenvalues_and_singular_values(self):
        for dtype in TYPES:
            self.check(spectra(dtype), **NO_LAPACK)

    def test_factorizations_need_no_library(self):
        cases = [cholesky(np.float32, 2, 100), solve(np.float64, 1, 290, 1, left_side=True)]
        cases += [lu(np.float64, 1, 70, 66), qr(np.float32, 1, 100, 45)]
        cases += [cholesky(np.complex64, 3, 40), solve(np.complex64, 3, 40, 2, lower=True)]
        for flags in ({"lower": True, "unit_diagonal": True}, {"conjugate_a": True}):
            cases += [solve(np.complex128, 1, 70, 1, left_side=True, transpose_a=True, **flags)]
        self.check(cases, **NO_LAPACK, **self.without("cusolver", "cublas"))

    def test_the_host_does_what_nvidias_libraries_cannot(self):
        try:
            ctypes.CDLL(os.environ.get("HILO_LAPACK", "liblapack.so.3"))
        except OSError:
            self.skipTest("this machine has no LAPACK")
        self.check([eigenvalues(np.float64, 2, 7), eigenvalues(np.complex64, 1, 20)])
        cases = [eigh(np.complex128, 2, 9), svd(np.float32, 2, 5, 8, full_matrices=False)]
        self.check(cases, **self.without("cusolver"))

    def test_an_error_says_what_to_install(self):
        a, hidden = [np.eye(3)], NO_LAPACK | self.without("cusolver")
        message = self.run_on_cuda(jnp.linalg.eigh, a, status=1, **hidden)
        self.assertRegex(message, "dsyevd needs cuSOLVER .*nvidia-cusolver.*libopenblas")
        message = self.run_on_cuda(jnp.linalg.eig, a, status=1, **hidden)
        self.assertRegex(message, "dgeev runs on the host.*libopenblas")

    def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(self):
        def f(a):
            spectral = [jnp.linalg.eigvalsh(a), jnp.linalg.svd(a, compute_uv=False)]
            factors = [jnp.linalg.cholesky(a), linalg.lu(a)[0], jnp.linalg.qr(a)[1]]
            return spectral + [jnp.diagonal(x, 0, 1, 2) for x in factors]

        arguments = [positive_definite((3, n), np.float64) for n in (20, 60, 400)]
        for a in arguments:
            a[0, 5, 2] = a[0, 2, 5] = np.nan
            a[1, 5, 2] = a[1, 2, 5] = np.inf
        results = self.run_on_cuda(lambda *all: list(map(f, all)), arguments, **NO_LAPACK)
        for i, x in enumerate(results):
            self.assertEqual(np.isfinite(x).all(1).tolist()[::2], [False, True], i)
            self.assertTrue(i % 5 > 2 or np.isnan(x[1]).all(), i)

    def test_subnormal_pivots(self):
        a = positive_definite((3, 40), np.float64)
        (factor,) = self.run_on_cuda(linalg.cholesky, [a * 2.0**-1030])
        np.testing.assert_allclose(factor * 2.0**515, np.linalg.cholesky(a), 0, 1e-11)

    def test_routines_in_a_loop(self):
        def step(a, _):
            return a + jnp.linalg.solve(a, jnp.linalg.cholesky(a)).trace() * jnp.eye(70), None

        a = expected = positive_definite((70,), np.float64)
        for _ in range(3):
            expected = expected + np.linalg.solve(
                expected, np.linalg.cholesky(expected)
            ).trace() * np.eye(70)
        (found,) = self.run_on_cuda(lambda a: jax.lax.scan(step, a, length=3)[0], [a], **NO_LAPACK)
        np.testing.assert_allclose(found, expected, 1e-12)

    def test_routines_that_need_only_a_loops_counter(self):
        def f(matrices):
            def step(total, a):
                return total / 2 + jnp.linalg.eigvalsh(jnp.linalg.inv(a)), None

            return jax.lax.scan(step, jnp.zeros(70), matrices)[0]

        a = positive_definite((12, 70), np.float64)
        (found,) = self.run_on_cuda(f, [a], **NO_LAPACK)
        expected = 0.5 ** np.arange(12)[::-1] @ np.linalg.eigvalsh(np.linalg.inv(a))
        np.testing.assert_allclose(found, expected, 1e-12)

    def test_a_model_that_finds_eigenvalues_can_be_sampled(self):
        def log_density(x):
            """The squares of the eigenvalues add up to those of the elements."""
            w = jnp.linalg.eigvalsh(jnp.array([[x[0], x[1]], [x[1], x[2]]]))
            return -(w**2).sum() / 2

        Path("m.mlir").write_text(jax.jit(log_density).lower(np.zeros(3)).as_text())
        options = ["--chains", "2", "--warmup", "100", "--draws", "250", "--device", "cuda"]
        self.hilo("sample", "m.mlir", *options, "-o", "draws.npz")
        with np.load("draws.npz") as archive:
            x = archive["position"].reshape(-1, 3)
        np.testing.assert_allclose(x.std(0), [1, 0.5**0.5, 1], rtol=0.25)


if __name__ == "__main__":
    unittest.main()
