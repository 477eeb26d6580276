"""JAX's host callbacks, in programs that run on Hilo."""

import concurrent.futures
import contextlib
import io
import logging
import os
import threading
import unittest

import package

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax
from jax.experimental import checkify, io_callback
from jax.experimental.buffer_callback import buffer_callback
from numpy.testing import assert_array_equal

os.environ["HILO_CPU_DEVICES"] = "2"
DEVICES = jax.devices(package.BACKEND)
jax.config.update("jax_default_device", DEVICES[0])
logging.getLogger("jax").setLevel(logging.CRITICAL)  # JAX logs each exception of a callback too
needs_two = unittest.skipIf(len(DEVICES) < 2, "there is only one GPU")


def sharded(x):
    return jax.device_put(x, jax.NamedSharding(jax.sharding.Mesh(DEVICES, "i"), P("i")))


class Callbacks(unittest.TestCase):
    def test_arrays_of_any_type_shape_and_strides_go_both_ways(self):
        def turn(x):
            return jax.pure_callback(lambda x: np.asarray(x).T, x.T, x)

        grid = np.arange(6).reshape(2, 3)
        for dtype in bool, np.int8, jnp.int4, jnp.bfloat16, np.float32, np.complex64:
            for x in grid, grid[:, :0], grid[1, 1]:
                x = np.asarray(x - 2).astype(dtype)
                y = jax.jit(turn)(x)
                self.assertEqual(y.device, DEVICES[0])
                assert_array_equal(y, x.T, strict=True)

    def test_a_callback_may_keep_its_arguments(self):
        kept = []

        def step(x, _):
            jax.debug.callback(kept.append, x, ordered=True)
            return x + 1, None

        lax.scan(step, jnp.zeros(100), length=20)
        assert_array_equal(kept, np.arange(20.0)[:, None] + np.zeros(100))

    def test_ordered_effects_come_in_order_across_runs_and_with_pythons_own(self):
        @jax.jit
        def talk(n):
            lax.fori_loop(0, n, lambda i, _: jax.debug.print("step {}", i, ordered=True), None)
            lax.cond(n > 1, lambda: jax.debug.print("many", ordered=True), lambda: None)

        with contextlib.redirect_stdout(io.StringIO()) as out:
            talk(2), print("between"), talk(1)
        self.assertEqual(out.getvalue(), "step 0\nstep 1\nmany\nbetween\nstep 0\n")

    def test_tokens_are_arguments_and_results(self):
        token, y = jax.jit(lambda t, x: (lax.after_all(t), x + 1))(lax.create_token(), 1)
        self.assertEqual(jax.jit(lambda t, x: x + 1, keep_unused=True)(token, y), 3)

    def test_an_exception_keeps_its_words_and_spoils_no_later_run(self):
        def check(x):
            if x < 0:
                raise ValueError("100% négatif\0\udc80")
            return x

        f = jax.jit(lambda x: io_callback(check, x, x, ordered=True))
        with self.assertRaisesRegex(
            jax.errors.JaxRuntimeError, "(?s)in check.*ValueError: 100% négatif"
        ):
            f(-1)
        self.assertEqual(f(2), 2)
        jax.effects_barrier()
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "Incorrect output shape"):
            jax.jit(lambda x: jax.pure_callback(lambda x: np.ones(3, "f"), x, x))(1.0)

    def test_a_callback_runs_on_the_callers_thread(self):
        threads = set()
        f = jax.jit(lambda: jax.debug.callback(lambda: threads.add(threading.get_ident())))
        for _ in range(200):
            f()
        self.assertEqual(threads, {threading.get_ident()})

    def test_a_callback_may_call_hilo_even_from_another_thread(self):
        def factorial(n):
            n = jax.device_put(n, DEVICES[0])
            return n * jax.jit(lambda n: jax.pure_callback(below, n, n))(n)

        def below(n):
            if n == 1:
                return n
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                return pool.submit(factorial, n - 1).result(60)

        self.assertEqual(factorial(5), 120)

    @needs_two
    def test_each_replica_calls_back_and_may_call_hilo(self):
        def double(x):
            return jax.device_put(jax.device_put(x, DEVICES[0]) * 2, DEVICES[1])

        f = jax.pmap(lambda x: lax.psum(jax.pure_callback(double, x, x), "i"), "i", devices=DEVICES)
        assert_array_equal(f(np.float32([1, 2])), [6, 6])

    @needs_two
    def test_a_sharded_program_calls_once_or_for_each_shard(self):
        seen = []

        def note(x):
            seen.append(x.tolist())
            return x[::-1]

        x = sharded(np.arange(4))
        for call in io_callback, jax.pure_callback:
            assert_array_equal(jax.jit(lambda x, call=call: call(note, x, x) + x)(x), [3, 3, 3, 3])
            self.assertEqual(seen, [[0, 1, 2, 3]])
            seen.clear()
        jax.jit(lambda x: jax.debug.callback(note, x + 1, partitioned=True))(x)
        self.assertCountEqual(seen, [[1, 2], [3, 4]])

    @needs_two
    def test_a_failure_on_several_devices_spoils_no_later_run_without_results(self):
        def check(x):
            if x[0] < 0:
                raise ValueError("negative")

        f = jax.jit(lambda x: jax.debug.callback(check, x))
        with self.assertRaisesRegex(jax.errors.JaxRuntimeError, "negative"):
            f(sharded(-np.ones(2)))
        f(sharded(np.ones(2)))
        jax.effects_barrier()

    @needs_two
    def test_inspecting_a_sharding(self):
        seen = []
        inspect = jax.jit(lambda x: jax.debug.inspect_array_sharding(x.T + 1, callback=seen.append))
        inspect(sharded(np.ones((4, 3))))
        self.assertEqual([s.shard_shape((3, 4)) for s in seen], [(3, 2)])

    def test_a_buffer_callback(self):
        def fill(context, out, x):
            np.asarray(out)[...] = np.asarray(x) + 1

        x = jnp.arange(3.0)
        assert_array_equal(jax.jit(buffer_callback(fill, x))(x), [1, 2, 3])

    def test_checkify(self):
        def root(x):
            checkify.check(x >= 0, "{x} is negative", x=x)
            return jnp.sqrt(x)

        error, _ = jax.jit(checkify.checkify(root))(-4.0)
        self.assertRegex(error.get(), "-4.0 is negative")


if __name__ == "__main__":
    unittest.main()
