"""Each kind of op, on tensors that are too large for one block of a GPU.

A case is a function, and for each argument an array or a shape, which stands for random f32.
"""

import jax
import jax.numpy as jnp
import jax.scipy.linalg as linalg
import numpy as np
from jax import lax

N = 1 << 18
SIDE = 512
LONG, SQUARE, WIDE, TALL = (N,), (SIDE, SIDE), (2, N // 2), (N // 2, 2)
IMAGES = (2, 128, 128, 8)
DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float8_e4m3fn", "bfloat16", "float16"]
DTYPES += ["float32", "float64", "complex64", "complex128"]
RNG = np.random.default_rng(0)
CASES = {}


def case(name, function, *arguments):
    CASES[name] = (function, arguments)


def inputs_of(arguments):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in arguments]


def below(limit, *shape):
    return RNG.integers(0, limit, shape or N, dtype=np.int32)


# ---- Every element type.


def add_cases_of(dtype):
    x = below(100).astype(jnp.dtype(dtype))
    add = lax.bitwise_or if dtype == "bool" else lax.add
    zero, places = np.zeros((), x.dtype), below(1000)
    case(f"sum_{dtype}", lambda x: lax.reduce(x, zero, add, (0,)), x)
    case(f"maximum_{dtype}", jnp.max, x)
    case(f"cumsum_{dtype}", lambda x: jnp.cumsum(x, dtype=x.dtype), x)
    case(f"dot_{dtype}", lambda x: lax.dot(x, x[::-1]), x)
    case(f"scatter_set_{dtype}", lambda x, i: x[:1000].at[i].set(x), x, places)
    case(f"scatter_max_{dtype}", lambda x, i: x[:1000].at[i].max(x), x, places)
    if dtype != "bool":
        signs = (2 * below(2) - 1).astype(x.dtype)  # whose products are the same in any order
        case(f"product_{dtype}", lambda x: jnp.prod(x, dtype=x.dtype), signs)
        case(f"scatter_add_{dtype}", lambda x, i: x[:1000].at[i].add(x), x, places)
        case(f"scatter_multiply_{dtype}", lambda x, i: x[:1000].at[i].multiply(x), signs, places)
    if not dtype.startswith("complex"):
        case(f"argmax_{dtype}", jnp.argmax, x)
    if dtype != "bool" and not dtype.startswith("complex"):
        case(f"cummax_{dtype}", lax.cummax, x)


for dtype in DTYPES:
    add_cases_of(dtype)

# ---- Reductions and scans, along each kind of axis.


def sum_and_minimum(x, axis):
    def combine(a, b):
        return a[0] + b[0], jnp.minimum(a[1], b[1])

    return lax.reduce((x, x), (np.float32(0), np.float32(np.inf)), combine, (axis,))


def reduce_with(combine, init):
    return lambda x, axis: lax.reduce(x, np.float32(init), combine, (axis,))


ALONG_AN_AXIS = {
    "sum": jnp.sum,
    "variance": jnp.var,
    "argmin": jnp.argmin,
    "any": lambda x, axis: (x > 9).any(axis),
    "complex_sum": lambda x, axis: lax.complex(x, -x).sum(axis),
    "sum_and_minimum": sum_and_minimum,
    "reduce_logaddexp": reduce_with(jnp.logaddexp, -np.inf),
    "reduce_largest_magnitude": reduce_with(lambda a, b: jnp.maximum(abs(a), abs(b)), 0),
    "softmax": jax.nn.softmax,
    "cumsum": jnp.cumsum,
    "cumprod": jnp.cumprod,
    "reversed_cummin": lambda x, axis: lax.cummin(x, axis, reverse=True),
    "cumlogsumexp": lax.cumlogsumexp,
    "associative_scan": lambda x, axis: lax.associative_scan(jnp.hypot, x, axis=axis),
    "sort": jnp.sort,
    "argsort": jnp.argsort,
    "fft": lambda x, axis: jnp.fft.fft(x, axis=axis),
}
for name, function in ALONG_AN_AXIS.items():
    for kind, shape, axis in [
        ("long", LONG, 0),
        ("wide", WIDE, 1),
        ("tall", TALL, 0),
        ("rows", SQUARE, 1),
        ("columns", SQUARE, 0),
    ]:
        case(f"{name}_{kind}", lambda x, f=function, axis=axis: f(x, axis), shape)

case("sum_of_iota", lambda x: (jnp.sin(x * jnp.arange(N, dtype=x.dtype)) ** 2).sum(), ())
case("sum_of_outer_axes", lambda x: x.sum((0, 2)), (256, 4, 256))
case("xor", lambda x: lax.reduce(x, np.int32(0), lax.bitwise_xor, (0,)), below(N))
case("all_close", jnp.allclose, LONG, LONG)
case("nan_argmax", jnp.nanargmax, LONG)
case("trace", jnp.trace, SQUARE)

# ---- Windows and contractions.


def pool(x, window, strides, padding="VALID", combine=lax.max, init=-np.inf):
    return lax.reduce_window(x, np.float32(init), combine, window, strides, padding)


def pool_gradient(window, strides, padding="VALID", **options):
    return jax.grad(lambda x: (pool(x, window, strides, padding, **options) ** 2).sum())


def convolve(x, w, **options):
    return lax.conv_general_dilated(
        x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )


case("max_pool", lambda x: pool(x, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"), IMAGES)
case("global_pool", lambda x: pool(x, SQUARE, (1, 1)), SQUARE)
case("long_windows", lambda x: pool(x, (N // 2,), (N // 4,), combine=lax.add, init=0), LONG)
case("pool_with_a_region", lambda x: pool(x, (4, 4), (2, 2), combine=jnp.hypot, init=0), SQUARE)
case("max_pool_gradient", pool_gradient((1, 2, 2, 1), (1, 2, 2, 1)), IMAGES)
case("overlapping_pool_gradient", pool_gradient((1, 3, 3, 1), (1, 2, 2, 1), "SAME"), IMAGES)
case("long_pool_gradient", pool_gradient((5,), (1,)), LONG)
case("global_pool_gradient", pool_gradient(SQUARE, (1, 1)), SQUARE)
case("matrix_times_vector", jnp.matmul, SQUARE, (SIDE,))
case("vector_times_matrix", jnp.matmul, (SIDE,), SQUARE)
case("deep_product", jnp.matmul, WIDE, TALL)
case("deep_integer_product", jnp.matmul, below(9, *WIDE), below(9, *TALL))
case("deep_complex_product", lambda a, b: (a * 1j + 1) @ (b * 1j + 2), WIDE, TALL)
case("many_small_products", jnp.matmul, (N // 16, 4, 4), (N // 16, 4, 4))
case("long_convolution", lambda x, y: jnp.convolve(x, y, "valid"), LONG, (N - 2,))
case(
    "depthwise_convolution",
    lambda x, w: convolve(x, w, feature_group_count=8),
    IMAGES,
    (3, 3, 1, 8),
)
case("filter_gradient", jax.grad(lambda w, x: (convolve(x, w) ** 2).sum()), (3, 3, 8, 2), IMAGES)
case("real_fft", lambda x: jnp.fft.irfft(jnp.fft.rfft(x) ** 2), LONG)
case("prime_fft", jnp.fft.fft, (100_003,))
case("fft2", jnp.fft.fft2, SQUARE)

# ---- Moving and choosing elements.

case("transpose", jnp.transpose, SQUARE)
case("narrow_transpose", jnp.transpose, TALL)
case("reverse", jnp.flip, SQUARE)
case("pad", lambda x: lax.pad(x, np.float32(1), [(1, 2, 1), (-1, 3, 0)]), SQUARE)
case("concatenate", lambda x, y: jnp.concatenate([x, y, x]), LONG, LONG)
case("concatenate_many", lambda x: jnp.concatenate([x * i for i in range(40)]), (8192,))
case("stack_columns", lambda x, y: jnp.stack([x, y, x + y], 1), LONG, LONG)
case("copy", lambda x: (x, x), LONG)
case("bitcast", lambda x: lax.bitcast_convert_type(x, np.uint8) + 1, LONG)
case("dynamic_slice", lambda x, i: lax.dynamic_slice(x, (i,), (N // 2,)), LONG, np.int32(3))
case("small_update", lambda x, y, i: lax.dynamic_update_slice(x, y, (i,)), LONG, (4,), np.int32(3))
case("gather", lambda x, i: x[i], LONG, below(N))
case("gather_two_rows", lambda x, i: x[i], WIDE, below(2, 2))
case("scatter_one_element", lambda x, i: x.at[i].add(1), LONG, np.int32(3))
case("scatter_rows", lambda x, i, y: x.at[i].add(y), SQUARE, below(SIDE, SIDE), SQUARE)
case("scatter_long_rows", lambda x, i, y: x.at[i].set(y), WIDE, below(2, 2), WIDE)
case("scatter_unique", lambda x, i: x.at[i].set(x, unique_indices=True), LONG, RNG.permutation(N))
case("scatter_with_a_region", lambda x, i: x.at[i].apply(jnp.sin), LONG, below(N))
case("scatter_subtract", lambda x, i: x.at[i].subtract(x), LONG, below(N))
case("scatter_gradient", jax.grad(lambda x, i: (x.at[i].set(x) ** 2).sum()), LONG, below(N))
case("bincount", lambda i: jnp.bincount(i, length=10), below(10))
case("nonzero", lambda x: jnp.nonzero(x > 1, size=N // 4), LONG)
case("repeat", lambda x, n: jnp.repeat(x, n, total_repeat_length=N), LONG, below(3))
case("search_sorted", lambda x: jnp.searchsorted(jnp.linspace(-3, 3, 1000), x), LONG)
case("top_k", lambda x: lax.top_k(x, 10), LONG)
case("top_k_of_rows", lambda x: lax.top_k(x, 10), SQUARE)
case("sort_by_two_keys", lambda i, x: lax.sort((i, x), num_keys=2), below(9), LONG)
case("sort_complex", lambda x: jnp.sort(lax.complex(x, -x)), LONG)
case("unique", lambda i: jnp.unique(i, size=100), below(100))

# ---- Random numbers.


def draw(name, sample, impl="threefry2x32"):
    case(f"random_{name}", lambda seed: sample(jax.random.key(seed, impl=impl)), np.int32(1))


draw("normal", lambda key: jax.random.normal(key, LONG))
draw("bits", lambda key: jax.random.bits(key, LONG), impl="rbg")
draw("gamma", lambda key: jax.random.gamma(key, 2.0, (70_000,), np.float32))
draw("poisson", lambda key: jax.random.poisson(key, 3.0, (70_000,)))
draw("category", lambda key: jax.random.categorical(key, jnp.zeros(N)))

# ---- Factorizations.

M = 300
MATRIX = RNG.standard_normal((M, M)) / M
POSITIVE = MATRIX @ MATRIX.T + np.eye(M)
SMALL_MATRICES = np.tile(POSITIVE[:8, :8], (2048, 1, 1))
for kind, matrix in [("one", POSITIVE), ("complex", POSITIVE + 0j), ("many", SMALL_MATRICES)]:
    case(f"cholesky_{kind}", jnp.linalg.cholesky, matrix)
    case(f"lu_{kind}", lax.linalg.lu, matrix)
    case(f"qr_{kind}", jnp.linalg.qr, matrix)
    case(f"solve_matrix_{kind}", lambda a: linalg.solve_triangular(a, a), matrix)
    case(f"solve_vector_{kind}", lambda a: linalg.solve_triangular(a, a[..., :1]), matrix)
case("solve_from_the_right", lambda a: lax.linalg.triangular_solve(a, a[:1]), POSITIVE)
case("qr_tall", jnp.linalg.qr, TALL)

# ---- Short loops and branches that hold large tensors.


def repeat(body, trips=5):
    return lambda x: lax.fori_loop(0, trips, body, x)


def mark_until_negative(x):
    def mark(state):
        i, marked = state
        return i + 1, marked.at[i].set(0)

    return lax.while_loop(lambda state: state[1][state[0]] > 0, mark, (0, x))[1], x.sum()


case("loop_of_maps", repeat(lambda _, x: jnp.sin(x)), LONG)
case("loop_of_small_updates", repeat(lambda i, x: x.at[i].set(x[i + 1])), LONG)
case(
    "loop_that_keeps_its_input",
    lambda x: (lambda y: repeat(lambda i, z: z.at[i].set(0))(y) + y)(x * 2),
    LONG,
)
case("search_that_marks_a_copy", mark_until_negative, LONG)
case("loop_that_swaps", lambda x, y: repeat(lambda _, both: both[::-1])((x, y)), LONG, LONG)
case("loop_until_small", lambda x: lax.while_loop(lambda x: x.max() > 1, lambda x: x / 2, x), LONG)
case("scan_of_long_rows", lambda x: lax.scan(lambda s, row: (s + row.sum(), row * s), 1.0, x), WIDE)
case(
    "branch_that_passes_on", lambda p, x, y: lax.cond(p, lambda: x, lambda: y), np.True_, LONG, LONG
)
case(
    "branch_with_a_small_update",
    lambda p, x: lax.cond(p, lambda: x.at[0].set(1), lambda: x),
    np.True_,
    LONG,
)
case("few_batched_loops", jax.vmap(repeat(lambda _, x: x / x.sum())), WIDE)
case("many_batched_loops", jax.vmap(repeat(lambda _, x: x / x.sum())), (64, N // 64))
