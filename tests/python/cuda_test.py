"""The package on `cuda`: JAX's back end `hilo_cuda`, sampling, and programs without JAX.

It runs on the mock driver, or with HILO_TEST_GPU=1 on the real one. The tests of callbacks,
donation and FFI handlers run here again.
"""

# ruff: noqa: E402  (the driver is chosen before JAX starts)
import contextlib
import ctypes
import importlib.util
import io
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import package

package.use_cuda()

if shutil.which("g++"):  # A machine that runs the packed tests may have no compiler, and no ArviZ.
    from ffi_test import Handlers  # noqa: F401  (first: it registers before JAX starts)

# isort: split
import hilo
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from callbacks_test import Callbacks, needs_two  # noqa: F401
from donation_test import Donation, set_row  # noqa: F401
from hilo._sample import _Watcher
from jax import P, lax
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal

IS_REAL = bool(os.environ.get("HILO_TEST_GPU"))
GPUS, XLA = jax.devices("hilo_cuda"), jax.devices("cpu")[0]
GPU = GPUS[0]
RNG = np.random.default_rng(0)


def run_python(code, is_prepared=True, **variables):
    """What a new process prints. Unless it is prepared as this one is, it has no mock driver."""
    start = "import package; " + "package.use_cuda(); " * is_prepared
    done = subprocess.run(
        [sys.executable, "-c", f"{start}import jax, jax.numpy as jnp\n{code}"],
        env=os.environ | {"JAX_PLATFORMS": ""} | variables,
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.stdout + done.stderr * bool(done.returncode)


class Choosing(unittest.TestCase):
    @unittest.skipIf(IS_REAL or jax.default_backend() == "gpu", "XLA would load the driver too")
    def test_the_driver_is_loaded_only_on_request(self):
        code = """is_loaded = lambda: "libcuda.so" in open("/proc/self/maps").read()
x = jax.device_put(1, jax.devices("hilo")[0]) + 1
print(is_loaded(), jax.devices("hilo_cuda"), is_loaded(), jax.default_backend())"""
        printed = run_python(code, False, LD_LIBRARY_PATH=f"{package.ROOT}/build/tests/stand-in")
        self.assertEqual(printed, "False [hilo_cuda:0, hilo_cuda:1] True cpu\n")

    def test_for_a_whole_program(self):
        code = """x = jnp.arange(3) + 1
platform = jax.default_backend()
print(x, x.device, [platform == name for name in ("gpu", "hilo", "hilo_cuda", "cpu")])
print(jax.devices(platform) == jax.devices("gpu") == jax.devices())
print(jax.export.export(jax.jit(lambda x: 2 * x))(x).call(x))"""
        self.assertEqual(
            run_python(code, JAX_PLATFORMS="hilo_cuda,cpu"),
            "[1 2 3] hilo_cuda:0 [True, True, True, False]\nTrue\n[2 4 6]\n",
        )

    def test_a_machine_without_a_gpu_is_told_so(self):
        for code, platforms in ("jax.devices('hilo_cuda')", ""), ("jnp.ones(1)", "hilo_cuda,cpu"):
            printed = run_python(code, False, JAX_PLATFORMS=platforms, CUDA_VISIBLE_DEVICES="")
            self.assertRegex(printed, "NVIDIA's driver(, which is absent| finds no GPU)")

    def test_branches_and_exports(self):
        def choose(*names):
            branches = {name: lambda name=name: len(name) for name in names}
            return int(jax.jit(lambda: lax.platform_dependent(**branches))())

        self.assertEqual(choose("cpu", "hilo", "hilo_cuda"), len("hilo_cuda"))
        self.assertEqual(choose("cpu", "hilo", "default"), len("hilo"))
        self.assertEqual(choose("cpu", "cuda", "default"), len("cpu"))
        for platform in "cpu", "cuda", GPU.platform:
            exported = jax.export.export(jax.jit(jnp.negative), platforms=[platform])(1.0)
            for each in exported, jax.export.deserialize(exported.serialize()):
                self.assertEqual(each.call(jax.device_put(1.0, GPU)), -1)


class Programs(unittest.TestCase):
    def setUp(self):
        self.enterContext(jax.enable_x64())

    def agree(self, function, *inputs):
        ours, theirs = (jax.jit(function)(*jax.device_put(inputs, d)) for d in (GPU, XLA))
        for got, want in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
            self.assertEqual((got.device, got.dtype), (GPU, want.dtype))
            assert_allclose(got, want, 1e-9, 1e-11)

    def test_loops_gradients_batches_and_random_keys(self):
        def loss(w, key):
            step = lambda x, noise: (lax.erf(w @ x) + noise, x)  # noqa: E731
            return lax.scan(step, jnp.ones(3), jax.random.normal(key, (20, 3)))[1].var()

        keys = jax.random.split(jax.random.key(1), 5)
        self.agree(jax.vmap(jax.value_and_grad(loss), (None, 0)), RNG.normal(size=(3, 3)), keys)
        self.agree(lambda key: jax.random.gamma(key, 2.5, (7,)), keys[0])

    def test_linear_algebra(self):
        def factors(a):
            values, vectors = jnp.linalg.eigh(a @ a.T)
            others = jnp.linalg.cholesky(a @ a.T), jnp.linalg.qr(a), jnp.linalg.solve(a, a[0])
            return values, abs(vectors), jnp.linalg.svdvals(a), others

        self.agree(factors, RNG.normal(size=(5, 5)))

    def test_a_long_queue_of_runs_whose_last_is_read_at_once(self):
        step = jax.jit(lambda x: lax.fori_loop(0, 20000, lambda _, x: (3 * x + 1) % 1009, x))
        x, wanted = jax.device_put(5, GPU), 5
        factor = pow(3, 20000, 2 * 1009)
        for i in range(90):
            x, wanted = step(x), (factor * wanted + (factor - 1) // 2) % 1009
            if i in (40, 41, 42, 89):
                self.assertEqual(int(x), wanted)

    def test_an_endless_run_can_be_interrupted_and_does_not_hold_up_the_exit(self):
        code = """import numpy, signal
y = jax.lax.while_loop(lambda x: x != 0, lambda x: -x, 1.0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for wait in jax.block_until_ready, numpy.asarray, float:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        wait(y)
    except KeyboardInterrupt:
        print(y.is_ready())"""
        self.assertEqual(run_python(code, JAX_PLATFORMS="hilo_cuda"), "False\n" * 3)

    def test_both_caches_keep_it_apart_from_cpu(self):
        code = """for name in "hilo", "hilo_cuda":
    y = jax.jit(lambda x: 2 * x)(jax.device_put(3, jax.devices(name)[0]))
    print(y, y.device)"""
        for cache in "HILO_CACHE", "JAX_COMPILATION_CACHE_DIR":
            with self.subTest(cache), tempfile.TemporaryDirectory() as folder:
                variables = {cache: folder, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
                for more in {}, {"HILO_LLVM": "/absent"}:
                    printed = run_python(code, **variables, **more)
                    self.assertEqual(printed, "6 hilo:0\n6 hilo_cuda:0\n")

    @needs_two
    def test_two_gpus(self):
        x = jax.device_put(jax.device_put(np.arange(4.0), GPU), GPUS[1])
        saved = serialize_executable.serialize(jax.jit(jnp.cumsum).lower(x).compile())
        y = serialize_executable.deserialize_and_load(*saved, "hilo_cuda", GPUS[1:2])(x)
        self.assertEqual((y.device, y.__dlpack_device__()[1]), (GPUS[1], 1))
        assert_array_equal(y, [0, 1, 3, 6])
        mesh = jax.sharding.Mesh(GPUS[:2], "i")
        x = jax.device_put(x, jax.NamedSharding(mesh, P("i")))
        total = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
        assert_array_equal(total(x), [2, 4])
        assert_array_equal(x[::-1] + x.sum(), [9, 8, 7, 6])


class Arrays(unittest.TestCase):
    def test_any_strides_and_type_make_the_round_trip(self):
        grid = np.arange(24).reshape(2, 3, 4) % 7
        for dtype in bool, np.int8, jnp.int4, jnp.bfloat16, np.float32, np.complex64:
            x = grid.astype(dtype)
            for view in x, x.T, x[::-1, :, ::-2], x[:, :0], x[1, 1, 1]:
                assert_array_equal(jax.device_put(view, GPU), view, strict=True)

    def test_they_move_between_back_ends(self):
        others = [XLA, jax.devices("hilo")[0]]
        with contextlib.suppress(RuntimeError):  # JAX's own CUDA plugin may not be installed
            others.append(jax.devices("cuda")[0])
        x = np.zeros(100_000, np.float32)
        for device in others:
            x = jax.device_put(jax.device_put(x, GPU) + 1, device) + 1
            self.assertEqual(x.device, device)
        assert_array_equal(x, np.full(100_000, 2 * len(others)))
        x = jax.device_put(x, GPU)
        copy = jax.device_put(x, GPU, may_alias=False)
        self.assertNotEqual(copy.unsafe_buffer_pointer(), x.unsafe_buffer_pointer())
        assert_array_equal(copy, x)

    def test_the_host_never_reads_them_in_place(self):
        x = jnp.arange(1000.0)
        self.assertNotEqual(np.asarray(x).ctypes.data, x.unsafe_buffer_pointer())
        self.assertRaises(BufferError, memoryview, x)
        self.assertRaisesRegex((BufferError, RuntimeError), "device", np.from_dlpack, x)
        pinned = jax.device_put(x, x.sharding.with_memory_kind("pinned_host"))
        assert_array_equal(pinned, x)
        self.assertRaisesRegex(jax.errors.JaxRuntimeError, "no host address", pinned.__dlpack__)

    def test_gpu_libraries_share_them_and_donation_spares_what_is_shared(self):
        x = jnp.zeros((4, 8)) + 5
        address = x.unsafe_buffer_pointer()
        self.assertEqual(x.__cuda_array_interface__["data"][0], address)
        self.assertEqual(x.__dlpack_device__(), (2, 0))  # kDLCUDA
        capsule = x.__dlpack__(stream=1)
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        self.assertEqual(ctypes.c_void_p.from_address(tensor).value, address)
        self.assertNotEqual(set_row(x, 0).unsafe_buffer_pointer(), address)

    @unittest.skipUnless(IS_REAL and importlib.util.find_spec("torch"), "it needs PyTorch's GPU")
    def test_pytorch_reads_them(self):
        import torch

        self.assertEqual(torch.from_dlpack(jnp.arange(1000.0) * 2).sum().item(), 999_000)

    def test_memory_statistics_and_running_out(self):
        x = jax.device_put(np.zeros(1 << 20, np.uint8), GPU)
        self.assertGreaterEqual(GPU.memory_stats()["bytes_in_use"], x.nbytes)
        self.assertGreater(GPU.memory_stats()["bytes_limit"], 1 << 30)
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "cuda:0 is out of memory"):
            jnp.broadcast_to(x, (1 << 20, 1 << 20)).block_until_ready()


class WithoutTheBackEnd(unittest.TestCase):
    def test_a_program_and_its_gradient(self):
        with tempfile.NamedTemporaryFile(suffix=".mlir") as file:
            x = np.float32([1, 2, 3])
            hilo.export(lambda x: (x**3).sum(), file.name, x)
            value, slope = hilo.load(file.name).value_and_grad().compile("cuda")(x)
        assert_array_equal([value, *slope], [36, 3, 12, 27])

    @unittest.skipUnless(importlib.util.find_spec("arviz"), "it needs ArviZ")
    def test_thousands_of_chains_make_one_report_at_a_time(self):
        def model(y):
            numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, 1)), 1), obs=y)

        totals, note = [], _Watcher.note_progress

        def spy(watcher, state, progress):
            totals.append(progress.contents.total_steps)
            return note(watcher, state, progress)

        options = {"device": "cuda", "chains": 2048, "warmup": 60, "draws": 4}
        with (
            mock.patch.object(_Watcher, "note_progress", spy),
            contextlib.redirect_stderr(io.StringIO()) as shown,
        ):
            draws = hilo.sample(model, np.float32([1, 2, 3]), **options).posterior["mean"].values
        self.assertEqual((draws.shape, set(totals)), ((2048, 4), {2048 * 64}))
        self.assertIn("100%", shown.getvalue())
        assert_allclose([draws.mean(), draws.std()], [1.5, 0.5], atol=0.05)


if __name__ == "__main__":
    unittest.main()
