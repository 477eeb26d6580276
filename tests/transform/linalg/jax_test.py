"""Linear algebra as JAX exports it, and its gradients, against JAX."""

import os
import sys
import unittest
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jax.lax import linalg

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "cli"))
from harness import DEVICES, CommandTest  # noqa: E402

# jaxlib's batched LAPACK calls wait for the pool that runs them, and hang once they fill it.
os.environ["PJRT_NPROC"] = "1"
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_embedded_constants_max_bytes", -1)
jax.config.update("jax_disable_most_optimizations", True)
RANDOM = np.random.default_rng(0)
EVERYTHING = "--everything" in sys.argv  # each type at each size: `make linalg`


def normal(shape, dtype=np.float64):
    parts = RANDOM.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def adjoint(x):
    return x.conj().mT


def square(a):
    return a[..., : min(a.shape[-2:]), : min(a.shape[-2:])]


def tridiagonal_solve(a):
    return linalg.tridiagonal_solve(a[..., 0], a[..., 1], a[..., -1], a)


def reflections(a):
    k = min(a.shape[-2:])
    scales = a[..., 0, :k] / a.shape[-2] ** 2
    sides = ((True, a), (False, a.mT))
    return [linalg.householder_product(a[..., :k], scales)] + [
        linalg.ormqr(a, scales, c, left=left, transpose=left == (k % 2 == 0)) for left, c in sides
    ]


def factorizations(a):
    return linalg.lu(a), linalg.qr(a), linalg.qr(a, pivoting=True, full_matrices=False)


# Vectors have no settled phase, so they are compared by what they rebuild.
def symmetric(a, **options):
    v, w = linalg.eigh(square(a), **options)
    return w, (v * jnp.cos(w)[..., None, :]) @ adjoint(v)


def singular(a, **options):
    u, s, vh = linalg.svd(a, full_matrices=False, **options)
    return s, (u * jnp.cos(s)[..., None, :]) @ vh


def spectra(a):
    b = square(a)
    w, left, right = linalg.eig(b)
    t, z = linalg.schur(b)
    u, s, vh = linalg.svd(a)
    return [
        symmetric(a, lower=False, symmetrize_input=False),
        singular(a),
        singular(a, algorithm=linalg.SvdAlgorithm.QR),
        (u @ adjoint(u), vh @ adjoint(vh), u[..., : s.shape[-1]] @ vh[..., : s.shape[-1], :]),
        jnp.linalg.svd(a, compute_uv=False),
        jnp.sort(abs(jnp.linalg.eigvals(b))),
        1 + b @ right - right * w[..., None, :],
        1 + adjoint(left) @ b - w[..., None] * adjoint(left),
        (jnp.linalg.norm(right, axis=-2), z @ t @ adjoint(z), 1 + jnp.tril(t, -2)),
        linalg.hessenberg(b),
        linalg.tridiagonal(b, lower=a.ndim == 2),
    ]


def differentiable(a):
    # With pivoting, JAX's rule takes no batch, and disagrees with finite differences if it is wide.
    can_pivot = a.ndim == 2 and a.shape[0] >= a.shape[1]
    return [
        linalg.lu(a)[0],
        linalg.qr(a),
        linalg.qr(a, pivoting=True, full_matrices=False)[:2] if can_pivot else [],
        jnp.linalg.solve(square(a), a[..., : min(a.shape[-2:]), :]),
        symmetric(a),
        singular(a),
        jnp.linalg.svd(a, compute_uv=False),
        abs(jnp.linalg.eigvals(square(a))).sum(),
        tridiagonal_solve(a),
    ]


def weighted(function):
    def total(a):
        flat = [y.ravel() for y in jax.tree.leaves(function(a))]
        return sum(jnp.real(y @ np.cos(np.arange(y.size)).astype(y.dtype)) for y in flat)

    return total


def cases(*chosen):
    """Sizes that are unrolled, looped, and left to LAPACK."""
    shapes = [(3, 3), (2, 4, 3), (2, 4), (2, 7, 5), (6, 9), (19, 19), (2, 21, 18), (2, 3, 17, 20)]
    types = (np.float32, np.float64, np.complex64, np.complex128)
    for shape, dtype in [(s, t) for s in shapes for t in types] if EVERYTHING else chosen:
        yield normal(shape, dtype)


class LinearAlgebraTest(CommandTest):
    def export(self, function, a, platform="cpu"):
        lowered = jax.jit(function).trace(a).lower(lowering_platforms=(platform,))
        Path("f.mlir").write_text(lowered.as_text())

    def expect(self, program, a, expected, devices=DEVICES):
        np.save("a.npy", a)
        tolerance = 2e4 * np.finfo(a.dtype).eps if a.real.itemsize == 4 else 1e-9
        for device in devices:
            self.hilo("run", program, "a.npy", "--device", device, "-o", "out.npz")
            with np.load("out.npz") as archive:
                pairs = zip(archive.values(), jax.tree.leaves(expected), strict=True)
                for i, (got, want) in enumerate(pairs):
                    label = f"result {i} on {device}, for {a.dtype}{a.shape}"
                    scale = np.abs(np.nan_to_num(want)).max(initial=0)
                    np.testing.assert_allclose(got, want, 0, tolerance * scale, err_msg=label)

    def check(self, function, a, devices=DEVICES):
        self.export(function, a)
        self.expect("f.mlir", a, jax.jit(function)(a), devices)

    def check_gradient(self, function, a, devices=DEVICES):
        self.export(weighted(function), a)
        Path("g.mlir").write_text(self.hilo("grad", "f.mlir").stdout)
        self.expect("g.mlir", a, jax.jit(jax.value_and_grad(weighted(function)))(a), devices)

    def test_factorizations_and_solves(self):
        def f(a):
            return factorizations(a), reflections(a), tridiagonal_solve(a)

        for a in cases(((2, 5, 7), np.complex64), ((2, 21, 18), np.float64)):
            self.check(f, a)

    def test_spectra(self):
        for a in cases(((2, 6, 5), np.float32), ((4, 7), np.complex128)):
            self.check(spectra, a)

    def test_the_names_of_other_platforms(self):
        def f(a):
            return linalg.lu(a), linalg.qr(a), symmetric(a), linalg.cholesky(a.mT @ a)

        expected = jax.jit(f)(a := normal((2, 5, 4)))
        for platform in ("tpu", "cuda"):
            self.export(f, a, platform)
            self.expect("f.mlir", a, expected)

    def test_all_that_jax_writes_for_cuda(self):
        def f(a):
            b = square(a)
            w, left, right = linalg.eig(b)
            return [
                (factorizations(a), reflections(a), tridiagonal_solve(a), linalg.tridiagonal(b)),
                [singular(a, algorithm=how) for how in algorithms],
                [linalg.svd(a, compute_uv=False, algorithm=how) for how in algorithms],
                (1 + b @ right - right * w[..., None, :], abs(w).sum(-1)),
                1 + adjoint(left) @ b - w[..., None] * adjoint(left),
                jax.random.uniform(jax.random.key(7), (3, 5)),
            ]

        for a in (normal((2, 4, 6)), normal((36, 33), np.complex128)):
            algorithms = [linalg.SvdAlgorithm.DEFAULT] * 3
            expected = jax.jit(lambda a: f(a))(a)
            algorithms[1:] = linalg.SvdAlgorithm.QR, linalg.SvdAlgorithm.POLAR
            self.export(lambda a: f(a), a, "cuda")
            self.expect("f.mlir", a, expected)

    def test_calls_that_jax_writes_only_for_some_gpus_or_versions(self):
        def f(a):
            w, v = jnp.linalg.eig(a)
            return 1 + a @ v - v * w

        versions = mock.Mock(cusolver_get_version=lambda: 12000)
        for a in (normal((6, 6)), normal((3, 3), np.complex64)):
            with mock.patch("jax._src.lax.linalg.cuda_versions", versions):
                self.export(f, a, "cuda")
            self.assertIn("cusolver_geev_ffi", Path("f.mlir").read_text())
            self.expect("f.mlir", a, jax.jit(f)(a))

        def encrypt(words):
            call = jax.ffi.ffi_call("cu_threefry2x32_ffi", [words[0]] * 2)
            return call(*words)

        words = RANDOM.integers(0, 2**32, (4, 5), np.uint32)
        self.export(encrypt, words)
        np.save("words.npy", words)
        self.hilo("run", "f.mlir", "words.npy", "-o", "out.npz")
        with np.load("out.npz") as archive:
            np.testing.assert_array_equal(list(archive.values()), threefry2x32_p.bind(*words))

    def test_dynamic_sizes(self):
        def f(a):
            return jnp.linalg.inv(a), jnp.linalg.qr(a), symmetric(a)

        shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, n"), np.float64)
        Path("f.mlir").write_text(jax.export.export(jax.jit(f))(shape).mlir_module())
        a = normal((2, 18, 18))
        self.expect("f.mlir", a, jax.jit(f)(a), ["reference"])

    def test_plugins_and_cached_code_reach_lapack(self):
        def f(a):
            return linalg.lu(a[:3]), symmetric(a)

        # The second run of each takes its code from the cache.
        with mock.patch.dict(os.environ, HILO_CACHE="cache"):
            self.check(f, normal((5, 4)), ["pjrt:cpu", "cpu"] * 2)

    def test_singular_empty_and_infinite_matrices(self):
        def f(a):
            spoiled = a.at[0, 2, 1].set(jnp.nan)
            return [
                [(linalg.lu(b), linalg.qr(b)) for b in (a, a[:, :2, :2], a[:, :0])],
                linalg.qr(a * 1e200)[0],
                (linalg.hessenberg(a[:, :1, :1]), linalg.tridiagonal(a[:, :1, :1])),
                jnp.linalg.svd(spoiled, compute_uv=False),
                jnp.sort(abs(jnp.linalg.eigvals(spoiled))),
            ]

        self.check(f, np.stack([np.zeros((6, 6)), np.diag([2.0, 0, -1, 4, 0, 1])]))

    def test_gradients(self):
        for a in cases(((18, 17), np.complex128)):
            if a.real.itemsize == 8:
                self.check_gradient(differentiable, a, DEVICES if EVERYTHING else ["reference"])

    def test_xla_runs_a_gradient_that_hilo_prints(self):
        a, f = normal((2, 4, 3)), weighted(lambda a: jnp.linalg.svdvals(a))
        self.export(f, a)
        device = jax.devices()[0]
        program = device.client.compile_and_load(self.hilo("grad", "f.mlir").stdout, [device])
        u, _, vh = np.linalg.svd(a, full_matrices=False)
        expected = (u * np.cos(np.arange(6)).reshape(2, 1, 3)) @ vh
        np.testing.assert_allclose(program.execute([jnp.array(a)])[1], expected, atol=1e-12)

    def test_gradients_where_steps_on_the_way_have_none(self):
        def f(a):
            return jnp.linalg.qr(a), jnp.linalg.eigvalsh(a).sum(), jnp.linalg.det(a.at[3].set(0))

        self.check_gradient(f, np.eye(4))

    def test_a_second_derivative_through_a_loop(self):
        def step(a, _):
            q, r = jnp.linalg.qr(a)
            return r @ q + symmetric(a)[1] + jnp.linalg.inv(a + 9 * jnp.eye(17)), None

        def along(t):
            return weighted(lambda a: jax.lax.scan(step, a, length=2)[0])(start + t * direction)

        start, direction, t = normal((17, 17)), normal((17, 17)), np.array(0.1)
        self.export(along, t)
        first = self.hilo("grad", "f.mlir").stdout
        scalar = "tensor<f64>"
        Path("g.mlir").write_text(
            first.rstrip().removesuffix("}") + f"func.func @slope(%t: {scalar}) -> {scalar} {{\n"
            f"  %r:2 = call @main(%t) : ({scalar}) -> ({scalar}, {scalar})\n"
            f"  return %r#1 : {scalar}\n}}\n}}\n"
        )
        Path("h.mlir").write_text(self.hilo("grad", "g.mlir", "--entry", "slope").stdout)
        expected = jax.jit(lambda t: jax.jvp(jax.jacfwd(along), (t,), (1.0,)))(t)
        self.expect("h.mlir", t, expected, DEVICES if EVERYTHING else ["reference"])

    def test_what_has_no_derivative_is_named(self):
        self.export(weighted(jnp.linalg.svd), normal((4, 2)))
        self.assertIn("full_matrices=False", self.hilo("grad", "f.mlir", status=1).stderr)

    def test_only_large_problems_need_the_library(self):
        for size, status in ((16, 0), (17, 1)):
            np.save("a.npy", a := normal((size, size)))
            self.export(lambda a: (jnp.linalg.inv(a), jnp.linalg.qr(a)), a)
            for device in DEVICES:
                words = ("run", "f.mlir", "a.npy", "--device", device)
                done = self.hilo(*words, status=status, env={**os.environ, "HILO_LAPACK": "./none"})
                self.assertEqual("need LAPACK" in done.stderr, bool(status))


if __name__ == "__main__":
    unittest.main(argv=[word for word in sys.argv if word != "--everything"])
