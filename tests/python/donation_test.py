"""donate_argnums on the hilo platform: what is updated in place, and what must not be written."""

import os
import unittest

import package

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax
from numpy.testing import assert_allclose, assert_array_equal

os.environ["HILO_CPU_DEVICES"] = "2"
DEVICES = jax.devices(package.BACKEND)
RNG = np.random.default_rng(0)
LAYERS = 10  # too many for the scan to be unrolled
needs_host_memory = unittest.skipIf(DEVICES[0].platform == "gpu", "NumPy shares no GPU memory")


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def owned(tree):
    """In memory of Hilo's own, since an upload may borrow NumPy's."""
    return jax.tree.map(lambda x: -jax.device_put(-x, DEVICES[0]), tree)


def addresses(tree):
    shards = [shard for x in jax.tree.leaves(tree) for shard in x.addressable_shards]
    return sorted(shard.data.unsafe_buffer_pointer() for shard in shards)


def layer(x, caches, i):
    keys = caches[0].at[:, i].set(jnp.sin(x))
    values = lax.dynamic_update_slice_in_dim(caches[1], jnp.cos(x)[:, None], i, 1)
    weights = jax.nn.softmax(jnp.einsum("hd,hpd->hp", x, keys))
    return jnp.tanh(jnp.einsum("hp,hpd->hd", weights, values)), (keys, values)


def listed(caches, x, i):
    updated = []
    for own in caches:
        x, own = layer(x, own, i)
        updated.append(own)
    return updated, x


def scanned(caches, x, i):
    return lax.scan(lambda x, own: layer(x, own, i), x, caches)[::-1]


def indexed(caches, x, i):
    for n in range(3):
        x, own = layer(x, [stack[n] for stack in caches], i)
        caches = tuple(stack.at[n].set(new) for stack, new in zip(caches, own, strict=True))
    return caches, x


def adam(state, gradients):
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state[1], gradients)
    v = jax.tree.map(lambda v, g: 0.9 * v * v + 0.1 * g * g, state[2], gradients)
    return (
        jax.tree.map(lambda w, m, v: w - 0.01 * m / jnp.sqrt(v + 1), state[0], m, v),
        m,
        v,
    ), None


def train(state, x):
    return adam(state, jax.grad(lambda w: jnp.tanh(jnp.tanh(x @ w[0]) @ w[1]).sum())(state[0]))


set_row = jax.jit(lambda s, i: s.at[i].set(1), donate_argnums=0)


class Donation(unittest.TestCase):
    def assert_in_place(self, step, state, *others):
        """The step agrees with XLA's and keeps the state's memory. Returns its workspace."""
        with jax.default_device(jax.devices("cpu")[0]):
            expected = jax.jit(step)(state, *others)
        state = owned(state)
        before, sizes = addresses(state), [x.nbytes for x in jax.tree.leaves(state)]
        compiled = jax.jit(step, donate_argnums=0).lower(state, *others).compile()
        actual = compiled(state, *others)
        jax.tree.map(lambda x, y: assert_allclose(x, y, 1e-4, 1e-4), actual, expected)
        self.assertEqual(addresses(actual[0]), before)
        self.assertEqual(compiled.memory_analysis().alias_size_in_bytes, sum(sizes))
        return compiled.memory_analysis().temp_size_in_bytes

    def assert_no_copy(self, step, state, *others):
        smallest = min(x.nbytes for x in jax.tree.leaves(state))
        self.assertLess(self.assert_in_place(step, state, *others), smallest)

    def test_a_decoders_caches(self):
        stacks = normal(LAYERS, 2, 128, 16), normal(LAYERS, 2, 128, 16)
        pairs = list(zip(stacks[0][:3], stacks[1][:3], strict=True))
        for step, caches in (listed, pairs), (scanned, stacks), (indexed, stacks):
            with self.subTest(step.__name__):
                self.assert_no_copy(step, caches, normal(2, 16), 5)

    def test_an_optimizers_state(self):
        state = tuple([normal(128, 128) / 8, normal(128, 128) / 8] for _ in range(3))
        self.assert_no_copy(adam, state, [normal(128, 128), normal(128, 128)])
        self.assert_in_place(train, state, normal(8, 128))

    def test_updates_under_control_flow(self):
        def step(s, i):
            def body(s, k):
                return lax.cond(k % 3 > 0, lambda: s.at[k].add(s[i]), lambda: s), s[k, 0]

            return lax.scan(body, s, jnp.arange(20))

        self.assert_no_copy(step, normal(64, 32), 4)
        self.assert_no_copy(step, normal(64, 32) + 1j * normal(64, 32), 4)

    @unittest.skipIf(len(DEVICES) < 2, "there is only one GPU")
    def test_each_shard(self):
        for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
            mesh = jax.sharding.Mesh(np.array(DEVICES), ("d",), axis_types=(kind,))
            update = jax.shard_map(
                lambda s: s.at[3].set(s[0]), mesh=mesh, in_specs=P("d"), out_specs=P("d")
            )
            expected = normal(64, 32)
            state = jax.device_put(expected, jax.NamedSharding(mesh, P("d")))
            before = addresses(state)
            step = jax.jit(update, donate_argnums=0).lower(state).compile()
            self.assertLess(step.memory_analysis().temp_size_in_bytes, expected.nbytes / 2)
            state = step(state)
            expected[[3, 35]] = expected[[0, 32]]
            assert_array_equal(state, expected)
            self.assertEqual(addresses(state), before)

    @needs_host_memory
    def test_a_borrowed_array_is_not_written(self):
        memory = np.zeros(256 * 256 + 16, np.float32)
        array = memory[-memory.ctypes.data % 64 // 4 :][: 256 * 256].reshape(256, 256)
        state = jax.device_put(array, DEVICES[0])
        self.assertEqual(state.unsafe_buffer_pointer(), array.ctypes.data)
        self.assertEqual(set_row(set_row(state, 0), 1).sum(), 2 * 256)
        self.assertFalse(array.any())

    @needs_host_memory
    def test_numpys_view_is_not_written(self):
        state = owned(np.zeros((64, 32), np.float32))
        view = np.asarray(state)
        self.assertEqual(state.unsafe_buffer_pointer(), view.ctypes.data)
        self.assertEqual(set_row(state, 0).sum(), 32)
        self.assertFalse(view.any())

    def test_a_donor_that_is_passed_again_is_refused(self):
        x = owned(np.ones(100, np.float32))
        for donors, words in ((0, 1), "twice"), (0, "also"), (1, "also"):
            with self.assertRaisesRegex(RuntimeError, f"would donate .* {words}"):
                jax.jit(lambda x, y: (x + y, x - y), donate_argnums=donors)(x, x)
        self.assertEqual(x.sum(), 100)


if __name__ == "__main__":
    unittest.main()
