"""Programs that are large enough to keep a GPU busy, for versus.py --programs.

On a GPU, most of programs.py takes less time than a call from Python does. Beside `fused` and
`dense` there is the class `whole`: single ops whose work must be spread over the whole GPU.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.random import Generator
from programs import Maker, Program, f32, program

PROGRAMS: dict[str, tuple[str, Maker]] = {}
MILLION = 1 << 20


def indices(rng: Generator, count: int, below: int) -> np.ndarray:
    return rng.integers(0, below, count, dtype=np.int32)


def positive_definite(rng: Generator, n: int) -> Any:
    x = rng.standard_normal((n, n))
    return (x + x.T) / np.sqrt(2 * n) + 3 * np.eye(n)


@program("fused", PROGRAMS)
def scaled_sum(rng: Generator) -> Program:
    return lambda x, y: 2.5 * x + y, [f32(rng, 48 * MILLION) for _ in "xy"]


@program("fused", PROGRAMS)
def byte_levels(rng: Generator) -> Program:
    image = rng.integers(0, 256, (12_000, 12_000), dtype=np.uint8)
    return lambda x: jnp.where(x > 200, 255, x + (x >> 2)), [image]


@program("fused", PROGRAMS)
def large_gelu(rng: Generator) -> Program:
    return lambda x, bias: jax.nn.gelu(x + bias), [f32(rng, 12_288, 4096), f32(rng, 4096)]


@program("fused", PROGRAMS)
def large_transpose(rng: Generator) -> Program:
    return lambda x: x.T, [f32(rng, 7000, 6000)]


@program("fused", PROGRAMS)
def channels_first(rng: Generator) -> Program:
    return lambda x: jax.nn.relu(x).transpose(0, 3, 1, 2), [f32(rng, 64, 96, 96, 80)]


@program("fused", PROGRAMS)
def large_softmax(rng: Generator) -> Program:
    return jax.nn.softmax, [f32(rng, 24_576, 2048)]


@program("fused", PROGRAMS)
def rms_norm(rng: Generator) -> Program:
    def run(x: Array, gain: Array) -> Array:
        return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gain

    return run, [f32(rng, 65_536, 768), f32(rng, 768)]


@program("fused", PROGRAMS)
def column_moments(rng: Generator) -> Program:
    return lambda x: (jnp.abs(x).mean(0), (x * x).mean(0)), [f32(rng, 50_000, 1000)]


@program("fused", PROGRAMS)
def total_norm(rng: Generator) -> Program:
    return lambda x: jnp.sqrt((x * x).sum()), [f32(rng, 64 * MILLION)]


@program("fused", PROGRAMS)
def row_argmax(rng: Generator) -> Program:
    return lambda x: jnp.argmax(x, 1), [f32(rng, 50_000, 1000)]


@program("fused", PROGRAMS)
def large_stencil(rng: Generator) -> Program:
    def run(u: Array) -> Array:
        around = sum(jnp.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1))
        return u + 0.1 * (around - 4 * u)

    return run, [f32(rng, 6000, 6000)]


@program("fused", PROGRAMS)
def embedding_rows(rng: Generator) -> Program:
    return lambda table, i: table[i], [f32(rng, 50_000, 512), indices(rng, 65_536, 50_000)]


@program("whole", PROGRAMS)
def complex_sum(rng: Generator) -> Program:
    return lambda x: jnp.exp(1j * x).sum(), [rng.standard_normal(4 * MILLION)]


@program("whole", PROGRAMS)
def sum_and_maximum(rng: Generator) -> Program:
    def run(x: Array) -> Any:
        def combine(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
            return a[0] + b[0], jnp.maximum(a[1], b[1])

        return lax.reduce((x * x, x), (0.0, -jnp.inf), combine, (0,))

    return run, [rng.standard_normal(4 * MILLION)]


@program("whole", PROGRAMS)
def running_sum(rng: Generator) -> Program:
    return jnp.cumsum, [rng.uniform(0, 1, 16 * MILLION)]


@program("whole", PROGRAMS)
def running_logsumexp(rng: Generator) -> Program:
    return lax.cumlogsumexp, [rng.standard_normal(MILLION)]


@program("whole", PROGRAMS)
def scatter_maximum(rng: Generator) -> Program:
    inputs = [indices(rng, 4 * MILLION, 1 << 30), indices(rng, 4 * MILLION, 1000)]
    return lambda x, i: jax.ops.segment_max(x, i, 1000), inputs


@program("whole", PROGRAMS)
def scatter_narrow(rng: Generator) -> Program:
    """Its bf16 sums are small whole numbers, and so the same in any order."""

    def run(i: Array) -> tuple[Array, Array]:
        counts = jnp.zeros(50_000, jnp.bfloat16).at[i].add(1)
        return counts.astype(jnp.float32), jnp.zeros(50_000, bool).at[i].max(i % 3 == 0)

    return run, [indices(rng, MILLION, 50_000)]


@program("whole", PROGRAMS)
def scatter_complex(rng: Generator) -> Program:
    inputs = [rng.standard_normal(MILLION), indices(rng, MILLION, 50_000)]
    return lambda x, i: jax.ops.segment_sum(jnp.exp(1j * x), i, 50_000), inputs


@program("whole", PROGRAMS)
def large_sort(rng: Generator) -> Program:
    return jnp.sort, [f32(rng, 8 * MILLION)]


@program("whole", PROGRAMS)
def large_cholesky(rng: Generator) -> Program:
    return jnp.linalg.cholesky, [positive_definite(rng, 2000)]


@program("whole", PROGRAMS)
def large_solve(rng: Generator) -> Program:
    return jnp.linalg.solve, [positive_definite(rng, 1500), rng.standard_normal((1500, 40))]


@program("whole", PROGRAMS)
def large_qr(rng: Generator) -> Program:
    return lambda x: jnp.abs(jnp.linalg.qr(x)[0]), [rng.standard_normal((1200, 600))]


@program("whole", PROGRAMS)
def eigenvalues(rng: Generator) -> Program:
    return jnp.linalg.eigvalsh, [positive_definite(rng, 800)]


@program("whole", PROGRAMS)
def singular_values(rng: Generator) -> Program:
    return lambda x: jnp.linalg.svd(x, compute_uv=False), [rng.standard_normal((900, 500))]


@program("dense", PROGRAMS)
def matmul_f32(rng: Generator) -> Program:
    return jnp.matmul, [f32(rng, 4096, 4096) for _ in "ab"]


@program("dense", PROGRAMS)
def matmul_f16(rng: Generator) -> Program:
    def run(a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, preferred_element_type=jnp.float32)

    return run, [f32(rng, 6144, 6144).astype(np.float16) for _ in "ab"]


@program("dense", PROGRAMS)
def attention_scores_bf16(rng: Generator) -> Program:
    def run(q: Array, k: Array) -> Array:
        q, k = q.astype(jnp.bfloat16), k.astype(jnp.bfloat16)
        return jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type=jnp.float32)

    return run, [f32(rng, 16, 1024, 256) for _ in "qk"]
