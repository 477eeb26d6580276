"""Programs that use each kind of attribute and type, and the ways that MLIR and JAX write them."""

import functools
import io
import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.interpreters.mlir import make_ir_context
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

jax.config.update("jax_traceback_in_locations_limit", 3)
CONTEXT = make_ir_context()
CONTEXT.allow_unregistered_dialects = True
MATRIX = np.linspace(-1, 2, 16, dtype=np.float32).reshape(4, 4)


def parse(source):
    """Text or bytecode, as MLIR itself reads it."""
    if b"StableHLO_v" in source[:20]:
        return stablehlo.deserialize_portable_artifact(CONTEXT, source)
    return ir.Module.parse(source, CONTEXT)


def as_text(module, generic=False):
    return module.operation.get_asm(enable_debug_info=True, print_generic_op_form=generic).encode()


def as_bytecode(module, version=None):
    file = io.BytesIO()
    module.operation.write_bytecode(file, desired_version=version)
    return file.getvalue()


def as_artifact(module, version=None):
    copy = parse(as_bytecode(module))  # serializing changes it
    return stablehlo.serialize_portable_artifact(
        copy, version or stablehlo.get_current_version(), True
    )


def indexing(params, picks):
    x = params["w"]
    best = lax.top_k(x, 2)[0]
    rows = jax.vmap(lambda row, i: row[i])(x, picks)
    padded = jnp.pad(x[::2, 1:].T, 1)[::-1]
    return {"best": best, "rest": (rows, x.at[picks].add(1.0), padded, jnp.sort(x, 0))}


def control(x):
    total, steps = lax.scan(lambda c, row: (c + jnp.sin(row), c.max()), x[0], x)
    chosen = lax.switch(jnp.argmax(steps), [jnp.exp, jax.scipy.special.erf, jnp.cumsum], total)
    return lax.while_loop(lambda v: v.sum() > 1, lambda v: v / 2, chosen)


def windows(x):
    image = x.reshape(1, 1, 4, 4)
    out = lax.conv_general_dilated(image, image[:, :, :2, :2], (2, 1), "SAME", None, (1, 2))
    pool = lambda v: lax.reduce_window(v, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME").sum()  # noqa: E731
    return out, jax.grad(pool)(x), jnp.dot(x, x, precision="highest")


def constants(x):
    flags = [np.arange(n) % 3 == 1 for n in (2, 8, 9, 100)] + [np.ones(n, bool) for n in (1, 3, 70)]
    kinds = [np.int8, np.uint16, np.int32, jnp.bfloat16, np.float16, np.complex64]
    return x, [jnp.asarray(v) for v in flags + [np.arange(-2, 70).astype(kind) for kind in kinds]]


def unusual(x):
    narrow = [x.astype(kind) for kind in (jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.int4)]
    return (
        narrow,
        jnp.fft.rfft(x),
        jnp.linalg.cholesky(x),
        lax.reduce_precision(x, 5, 3),
        lax.dot(x, x, precision="BF16_BF16_F32_X3"),
        lax.exp(x, accuracy=lax.Tolerance(atol=1e-5, ulps=2)),
        lax.composite(jnp.negative, "my.op", version=2)(x),
    )


def sharded(x):
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("a", "b"))
    x = lax.with_sharding_constraint(
        x, NamedSharding(mesh, PartitionSpec("a", PartitionSpec.UNCONSTRAINED))
    )
    total = lambda v: lax.psum(v, "b")  # noqa: E731
    specs = {"in_specs": PartitionSpec(("a", "b")), "out_specs": PartitionSpec("a")}
    return jax.shard_map(total, mesh=mesh, **specs)(x)


FUNCTIONS = {
    indexing: ({"w": MATRIX}, np.array([3, 0, 1, 1], np.int32)),
    **{f: (MATRIX,) for f in (control, windows, constants, unusual, sharded)},
}

# What JAX does not write: resources, as PyTorch has them, and attributes of every other kind.
RESOURCES = b"""
module @m attributes {my.flag, my.list = [1 : ui8, -2 : i16, 2.5 : f16, "a\\00b", @main, f32]} {
  func.func @main(%x: tensor<3xf32> {my.name = "x"} loc("x")) -> tensor<3xf32> {
    %w = stablehlo.constant dense_resource<weights> : tensor<3xf32> loc(fused<"m">["a":1:2, "b"])
    %y = stablehlo.multiply %x, %w {my.arrays = {a = array<i32: -1, 2>, "b c" = array<i1: true>},
        my.own = #my.thing<[1, 2]>, my.path = @a::@b} : tensor<3xf32> loc("f.py":1:2 to 3:4)
    return %y : tensor<3xf32>
  }
}
{-# dialect_resources: {builtin: {weights: "0x080000000000803F0000004000004040"}} #-}
"""

DIALECTS = b"""
sdy.mesh @mesh = <["a"=4, "b"=2], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>
sdy.mesh @first = <[], device_ids=[0]>
func.func @main(%x: tensor<8x8xf32>, %v: tensor<8xf32>, %n: tensor<1xi32>, %w: tensor<1x8x8xf32>,
                %bounded: tensor<?xf32, #stablehlo.bounds<4>>) {
  %0 = sdy.sharding_constraint %x <@mesh, [{"a":(1)2, ?}p1, {}], replicated={"b"}> : tensor<8x8xf32>
  %1 = sdy.reshard %0 <mesh<["c"=8]>, [{}, {?}], unreduced={"c"}> : tensor<8x8xf32>
  sdy.sharding_group %1 group_id=3 : tensor<8x8xf32>
  %2 = stablehlo.custom_call @f(%x) {sdy.sharding_rule = #sdy.op_sharding_rule<([ij, k])->([ij])
      {i=2, j=4, k=8} reduction={k}, custom>} : (tensor<8x8xf32>) -> tensor<8xf32>
  %3 = chlo.broadcast_compare %x, %v {broadcast_dimensions = array<i64: 1>, comparison_direction =
      #chlo<comparison_direction LT>} : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8x8xi1>
  %4 = "chlo.ragged_dot"(%x, %w, %n) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1],
      lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}
      : (tensor<8x8xf32>, tensor<1x8x8xf32>, tensor<1xi32>) -> tensor<8x8xf32>
  %5 = "chlo.scan"(%x, %v) <{dimension = 1, operandSegmentSizes = array<i32: 1, 1>,
                             resultSegmentSizes = array<i32: 0, 1>, is_reverse = true}> ({
  ^bb0(%item: tensor<8xf32>, %carry: tensor<8xf32>):
    %sum = chlo.broadcast_add %item, %carry : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    stablehlo.return %sum : tensor<8xf32>
  }) : (tensor<8x8xf32>, tensor<8xf32>) -> tensor<8xf32>
  return
}
"""


@functools.cache
def lower(function):
    lowered = jax.jit(function).lower(*FUNCTIONS[function])
    return parse(lowered.as_text(debug_info=True).encode())


@jax.custom_vjp
def clip_gradient(limit, x):
    return x


clip_gradient.defvjp(
    lambda limit, x: (x, limit), lambda limit, g: (None, jnp.clip(g, -limit, limit))
)


def with_rules(count, unused, limit, x):
    """Its value does not depend on `limit`, but its gradient does."""
    y = clip_gradient(limit, x) * lax.stop_gradient(x) * count
    return jnp.sum(y**2), jnp.argmax(y)


RULE_ARGUMENTS = (np.int32(3), np.float32(9), np.float32(0.5), MATRIX[1])


def serialized(function, *arguments, vjp_order=0, **options):
    return bytes(jax.export.export(jax.jit(function), **options)(*arguments).serialize(vjp_order))
