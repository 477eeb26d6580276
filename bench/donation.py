"""Times calls that donate their state, on Hilo and on XLA, in one process.

    PYTHONPATH=python .venv/bin/python bench/donation.py [--only row,decoder]

Each case is a function (state, i) -> (state, output). The table gives the least time of a call,
and how much of the state stays at its address.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

SLACK = 2
ROWS, WIDTH = 32768, 1024  # 128 MB
LAYERS, HEADS, POSITIONS, HEAD = 12, 4, 2048, 64
ROUNDS, CALLS = 5, 10

Step = Callable[[Any, Any], tuple[Any, Any]]


def table() -> Any:
    return jnp.zeros((ROWS, WIDTH))


def row_of(i: Any) -> Any:
    return jnp.arange(WIDTH, dtype=jnp.float32) + i


def swap_rows(s: Any, i: Any) -> tuple[Any, Any]:
    return s.at[i].set(s[i + 1] + 1).at[i + 1].set(s[i + 2]).at[i + 2].set(s[i]), None


def old_row(s: Any, i: Any) -> tuple[Any, Any]:
    new = s.at[i].set(row_of(i))
    return new, new[i + 1].sum() + s[i].sum()


def in_loop(s: Any, i: Any) -> tuple[Any, Any]:
    return lax.fori_loop(0, 4 + i % 2, lambda k, s: s.at[i + k].add(s[k] + 1), s), None


def in_scan(s: Any, i: Any) -> Any:
    return lax.scan(lambda s, k: (s.at[k].add(1.0), s[k + 1, 0]), s, i + jnp.arange(16))


def in_branch(s: Any, i: Any) -> tuple[Any, Any]:
    return lax.cond(i % 3 > 0, lambda s: s.at[i].set(row_of(i)), lambda s: s, s), None


def cache(*leading: int) -> Any:
    return jnp.zeros((*leading, HEADS, POSITIONS, HEAD))


def attend(x: Any, keys: Any, values: Any, i: Any) -> Any:
    scores = jnp.where(jnp.arange(POSITIONS) <= i, jnp.einsum("hd,hpd->hp", x, keys), -jnp.inf)
    return jnp.tanh(x + jnp.einsum("hp,hpd->hd", jax.nn.softmax(scores), values))


def layer(x: Any, caches: Any, i: Any) -> tuple[Any, Any]:
    keys, values = caches[0].at[:, i].set(jnp.sin(x)), caches[1].at[:, i].set(jnp.cos(x))
    return attend(x, keys, values, i), (keys, values)


def token(i: Any) -> Any:
    return jnp.cos(row_of(i)[: HEADS * HEAD].reshape(HEADS, HEAD))


def decoder(caches: Any, i: Any) -> tuple[Any, Any]:
    x, updated = token(i), []
    for own in caches:
        x, own = layer(x, own, i)
        updated.append(own)
    return updated, x


def decoder_carried(caches: Any, i: Any) -> tuple[Any, Any]:
    def body(carry: Any, n: Any) -> tuple[Any, None]:
        x, keys, values = carry
        keys, values = keys.at[n, :, i].set(jnp.sin(x)), values.at[n, :, i].set(jnp.cos(x))
        return (attend(x, keys[n], values[n], i), keys, values), None

    (x, keys, values), _ = lax.scan(body, (token(i), *caches), jnp.arange(LAYERS))
    return (keys, values), x


def decoder_scanned(caches: Any, i: Any) -> tuple[Any, Any]:
    x, caches = lax.scan(lambda x, own: layer(x, own, i), token(i), caches)
    return caches, x


def weights() -> Any:
    return [[jnp.full((512, 512), 1e-3 * (n + 1)) for _ in range(3)] for n in range(4)]


def adam(state: Any, i: Any) -> tuple[Any, Any]:
    def loss(matrices: Any) -> Any:
        x = jnp.cos(jnp.arange(8 * 512.0).reshape(8, 512) + i)
        for w in matrices:
            x = jnp.tanh(x @ w)
        return (x**2).mean()

    value, gradients = jax.value_and_grad(loss)([w for w, _, _ in state])
    updated = []
    for (w, m, v), g in zip(state, gradients, strict=True):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        updated.append([w - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v])
    return updated, value


CASES: dict[str, tuple[Callable[[], Any], Step]] = {
    "row": (table, lambda s, i: (s.at[i].set(1.0), None)),
    "slice": (table, lambda s, i: (lax.dynamic_update_slice(s, row_of(i)[None], (i, 0)), None)),
    "scatter_add": (table, lambda s, i: (s.at[i + 7 * jnp.arange(8)].add(row_of(i)), None)),
    "swap_rows": (table, swap_rows),
    "old_row": (table, old_row),
    "in_loop": (table, in_loop),
    "in_scan": (table, in_scan),
    "in_branch": (table, in_branch),
    "unchanged": (table, lambda s, i: (s, s[i].sum())),
    "reshaped": (table, lambda s, i: (s.ravel().at[i].add(1.0).reshape(s.shape), None)),
    "bfloat16": (lambda: table().astype(jnp.bfloat16), lambda s, i: (s.at[i].add(1.0), None)),
    "complex": (lambda: table()[::2] + 0j, lambda s, i: (s.at[i].set(1j * row_of(i)), None)),
    "decayed": (table, lambda s, i: (0.5 * s.at[i].set(row_of(i)), None)),
    "decoder": (lambda: [(cache(), cache()) for _ in range(LAYERS)], decoder),
    "decoder_carried": (lambda: (cache(LAYERS), cache(LAYERS)), decoder_carried),
    "decoder_scanned": (lambda: (cache(LAYERS), cache(LAYERS)), decoder_scanned),
    "adam": (weights, adam),
}


def addresses(state: Any) -> set[int]:
    return {x.unsafe_buffer_pointer() for x in jax.tree.leaves(state)}


def measure(make: Callable[[], Any], step: Step, platform: str) -> tuple[float, float, Any]:
    """The seconds for a call, the share of the state that stays in place, and the last results."""
    jitted, times = jax.jit(step, donate_argnums=0), []
    with jax.default_device(jax.devices(platform)[0]):
        state, output = jitted(make(), 0)
        before = addresses(state)
        state, output = jitted(state, 1)
        kept = len(before & addresses(state)) / len(before)
        for n in range(ROUNDS):
            start = time.perf_counter()
            for i in range(n * CALLS, (n + 1) * CALLS):
                state, output = jitted(state, i)
            jax.block_until_ready(state)
            times.append((time.perf_counter() - start) / CALLS)
    return min(times), kept, (state, output)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","))
    ratios = []
    for name in parser.parse_args().only or CASES:
        xla, _, expected = measure(*CASES[name], "cpu")
        hilo, kept, actual = measure(*CASES[name], "hilo")
        for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
            if not np.array_equal(x, y):
                np.testing.assert_allclose(x, y, rtol=1e-3, atol=1e-4)
        ratios.append(hilo / xla)
        line = f"{name:16} Hilo {hilo * 1e3:8.3f} ms, XLA {xla * 1e3:8.3f} ms | {hilo / xla:5.2f}x,"
        print(f"{line} {kept:4.0%} in place{'  OVER' * (hilo > SLACK * xla)}", flush=True)
    print(f"{sum(r <= SLACK for r in ratios)} of {len(ratios)} are within {SLACK} times XLA's time")
    return max(ratios) > SLACK


if __name__ == "__main__":
    sys.exit(main())
