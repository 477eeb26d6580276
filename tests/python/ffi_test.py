"""jax.ffi on Hilo: handlers that a user registers for `cpu`, and those that jaxlib brings."""

import ctypes
import gc
import subprocess
import tempfile
import unittest
from pathlib import Path

import package

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable, sparse
from numpy.testing import assert_allclose, assert_array_equal


def build_handlers():
    source = Path(__file__).with_name("handlers.cc")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
        subprocess.check_call(["g++", *flags, source, "-o", f"{folder}/handlers.so"])
        return ctypes.CDLL(f"{folder}/handlers.so")


def capsule_of_result(function):
    function.restype = ctypes.c_void_p
    return jax.ffi.pycapsule(ctypes.c_void_p(function()))


# Some are registered before the back ends exist, and some after.
LIBRARY = build_handlers()
for name in "attributes", "copy", "bump":
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(LIBRARY[name]))
HILO, XLA = jax.devices(package.BACKEND)[0], jax.devices("cpu")[0]
for name in "twice", "bytes":
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(LIBRARY[name]))
jax.ffi.register_ffi_type(
    "counter",
    {
        "type_id": capsule_of_result(LIBRARY.counter_id),
        "type_info": capsule_of_result(LIBRARY.counter_info),
    },
)
jax.ffi.register_ffi_target(
    "count",
    {
        "instantiate": jax.ffi.pycapsule(LIBRARY.make_counter),
        "execute": jax.ffi.pycapsule(LIBRARY.count),
    },
)


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


class Handlers(unittest.TestCase):
    def run_both(self, function, *inputs):
        """Hilo's results, which must be XLA's, also from a saved executable."""
        with jax.default_device(XLA):
            wanted = jax.jit(function)(*inputs)
        with jax.default_device(HILO):
            compiled = jax.jit(function).lower(*inputs).compile()
            saved = serialize_executable.serialize(compiled)
            for f in (
                compiled,
                serialize_executable.deserialize_and_load(*saved, package.BACKEND, [HILO]),
            ):
                got = f(*inputs)
                self.assertEqual(jax.tree.leaves(got)[0].device, HILO)
                jax.tree.map(assert_array_equal, got, wanted)
        return got

    def test_attributes_of_each_kind(self):
        attributes = dict(
            flag=True,
            small=np.int8(-3),
            large=np.uint64(2**63 - 1),
            single=np.float32(0.1),
            wide=-2.5,
            word='a"\\}\n',
            whole=np.int32([7, 7, 7]),
            real=np.arange(200.0),
            nested={"inner": 9},
        )
        got = self.run_both(lambda: jax.ffi.ffi_call("attributes", floats(9))(**attributes))
        assert_allclose(got, [1, -3, 7, 0.1, -2.5, sum(b'a"\\}\n'), 21, 19900, 9], 1e-7)

    def test_layouts(self):
        x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        call = jax.ffi.ffi_call(
            "copy",
            (floats(4, 6), floats(5)),
            input_layouts=[(2, 0, 1)],
            output_layouts=[(1, 0), None],
        )
        y, sizes = self.run_both(call, x)
        assert_array_equal(y, x.transpose(2, 0, 1).reshape(6, 4).T)
        assert_array_equal(sizes, [2, 3, 4, 4, 6])

    def test_an_aliased_operand_is_its_result_and_tokens_keep_their_places(self):
        def f(x):
            token = jax.lax.create_token()
            call = jax.ffi.ffi_call("bump", (jax.typeof(token), x), input_output_aliases={1: 1})
            token, y = call(token, x)
            return call(token, y)[1], x

        y, x = self.run_both(f, np.float32([5, 6, 7]))
        assert_array_equal((y, x), [[7, 6, 7], [5, 6, 7]])

    def test_narrow_elements_are_packed(self):
        def f(x):
            packed = jax.ffi.ffi_call("bytes", jax.ShapeDtypeStruct((2,), np.uint8))(x, size=2)
            return packed, jax.ffi.ffi_call("bytes", x)(packed, size=2)

        packed, back = self.run_both(f, np.array([1, -2, 3, -8], jnp.int4))
        assert_array_equal(packed, [0xE1, 0x83])
        assert_array_equal(back.astype(np.int8), [1, -2, 3, -8])

    def test_tasks_and_a_future(self):
        twice = jax.ffi.ffi_call("twice", floats(100))
        x = np.arange(100, dtype=np.float32)
        assert_array_equal(self.run_both(twice, x), 2 * x)
        with self.assertRaisesRegex(
            jax.errors.JaxRuntimeError, "INVALID_ARGUMENT.*one is negative"
        ):
            twice(jax.device_put(x - 1, HILO)).block_until_ready()

    def test_a_state_lives_as_long_as_its_executable(self):
        count = jax.ffi.ffi_call("count", floats(), has_side_effect=True)
        with jax.default_device(HILO):
            f = jax.jit(lambda: count(first=10))
            self.assertEqual([int(f()) for _ in range(3)], [10, 11, 12])
            (jnp.ones(()) + 1).block_until_ready()  # which ends after those runs have let go
        self.assertEqual(LIBRARY.live_counters(), 1)
        del f
        jax.clear_caches()
        gc.collect()
        self.assertEqual(LIBRARY.live_counters(), 0)

    def test_a_handler_of_jaxlib_serves_where_hilo_has_none(self):
        dense = np.float32([[1, 0, 2], [0, 0, 3]])
        matrix, v = sparse.BCSR.fromdense(dense), np.float32([[1, 2], [3, 4], [5, 6]])
        with jax.default_device(HILO):
            assert_array_equal(jax.jit(lambda a, v: a @ v)(matrix, v), dense @ v)

    def test_errors_name_the_call(self):
        x = jax.device_put(np.ones(4, np.int32), HILO)
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "custom call @absent is unknown"):
            jax.ffi.ffi_call("absent", x)(x)
        jax.ffi.register_ffi_target("on_gpu", jax.ffi.pycapsule(LIBRARY.twice), platform="CUDA")
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "custom call @on_gpu is unknown"):
            jax.ffi.ffi_call("on_gpu", x)(x)
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "(?s)@twice.*Wrong buffer dtype"):
            jax.ffi.ffi_call("twice", x)(x).block_until_ready()


if __name__ == "__main__":
    unittest.main()
