"""JAX's own custom calls and newer ops: derivatives, batches and dynamic shapes. What only JAX
0.12 writes is given as text, so that any JAX will do."""

import unittest
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from cli.harness import DEVICES, CommandTest, type_of
from jax.experimental import sparse
from jax.scipy import special

jax.config.update("jax_enable_x64", True)
RANDOM = np.random.default_rng(0)
SUM = "stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions"

# The calls name their results' shapes, as in an export with symbolic sizes.
FUNCTIONS = f"""
!v = tensor<?xf64>
func.func @main(%x: !v) -> tensor<f64> {{
  %n = stablehlo.get_dimension_size %x, dim = 0 : (!v) -> tensor<i32>
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %a = stablehlo.custom_call @cpu_lgamma_ffi(%x, %shape)
      {{indices_of_shape_operands = dense<1> : tensor<1xi64>}} : (!v, tensor<1xi32>) -> !v
  %b = stablehlo.custom_call @cpu_digamma_ffi(%x, %shape)
      {{indices_of_shape_operands = dense<1> : tensor<1xi64>}} : (!v, tensor<1xi32>) -> !v
  stablehlo.custom_call @dce_sink(%b) {{has_side_effect = true}} : (!v) -> ()
  %c = stablehlo.log2 %x : !v
  %d = stablehlo.fma %a, %b, %c : !v
  %y = stablehlo.exp2 %d : !v
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %sum = {SUM} = [0] : (!v, tensor<f64>) -> tensor<f64>
  return %sum : tensor<f64>
}}"""


def functions(x):
    return (2 ** (special.gammaln(x) * special.digamma(x)) * x).sum()


def solver(bands, sides, summed=False):
    v, m = f"tensor<{type_of(bands[0])}>", f"tensor<{type_of(sides)}>"
    result = "tensor<f64>" if summed else m
    total = f"""%zero = stablehlo.constant dense<0.0> : tensor<f64>
      %sum = {SUM} = {list(range(sides.ndim))} : ({m}, tensor<f64>) -> tensor<f64>"""
    return f"""func.func @main(%l: {v}, %d: {v}, %u: {v}, %b: {m}) -> {result} {{
      %y = stablehlo.custom_call @tridiagonal_solve_perturbed_ffi(%l, %d, %u, %b)
          : ({v}, {v}, {v}, {m}) -> {m}
      {total * summed}
      return {"%sum" if summed else "%y"} : {result}
    }}"""


def dense(lower, middle, upper):
    n = middle.shape[-1]
    return sum(x[..., None] * np.eye(n, k=k) for k, x in enumerate((lower, middle, upper), -1))


def normal(shape, dtype=np.float64):
    re, im = RANDOM.normal(size=(2, *shape))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


class JaxOpsTest(CommandTest):
    def outputs(self, text, *inputs, wrt=None):
        Path("p.mlir").write_text(text)
        if wrt:
            Path("p.mlir").write_text(self.hilo("grad", "p.mlir", "--wrt", wrt).stdout)
        np.savez("in.npz", *inputs)
        for device in DEVICES:
            self.hilo("run", "p.mlir", "in.npz", "--device", device, "-o", "out.npz")
            with np.load("out.npz") as archive:
                yield [archive[key] for key in archive.files]

    def test_functions_of_dynamic_shape_and_their_gradient(self):
        x = RANDOM.uniform(0.5, 4, 37)
        value, slope = jax.value_and_grad(functions)(x)
        for got in self.outputs(FUNCTIONS, x, wrt="0"):
            np.testing.assert_allclose(got[0], value, rtol=1e-13)
            np.testing.assert_allclose(got[1], slope, rtol=1e-12)

    def test_perturbed_solves_of_regular_matrices(self):
        for shape, dtype in [((1,), "f8"), ((2, 3, 7), "f8"), ((2, 20), "c16"), ((0, 3), "f8")]:
            bands, sides = normal((3, *shape), dtype), normal((*shape, 2), dtype)
            for (got,) in self.outputs(solver(bands, sides), *bands, sides):
                np.testing.assert_allclose(got, np.linalg.solve(dense(*bands), sides), rtol=1e-10)

    def test_perturbed_solves_of_singular_matrices_are_finite(self):
        for dtype in ("f4", "f8", "c8"):
            bands = np.zeros((3, 2, 5), dtype)
            bands[1, 1] = [1, 2, 0, 3, np.finfo(dtype).tiny]
            sides = np.full((2, 5, 1), 100, dtype)
            for (got,) in self.outputs(solver(bands, sides), *bands, sides):
                self.assertTrue(np.isfinite(got).all(), got)
                np.testing.assert_allclose(got[1, [0, 1, 3], 0], [100, 50, 100 / 3], rtol=1e-6)
                self.assertGreater(abs(got[1, [2, 4]]).min(), 1e7)

    def test_the_gradient_of_a_perturbed_solve(self):
        inputs = *normal((3, 2, 6)), normal((2, 6, 3))
        total = lambda x: jnp.linalg.solve(dense(*x[:3]), x[3]).sum()  # noqa: E731
        for got in self.outputs(solver(inputs, inputs[3], summed=True), *inputs, wrt="0,1,2,3"):
            for ours, theirs in zip(got[1:], jax.grad(total)(inputs), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)

    def test_sparse_products_with_empty_rows_and_padding(self):
        matrix = normal((9, 7)) * (RANDOM.random((9, 7)) < 0.4)
        matrix[[0, 4, 5, 8]] = 0
        m = sparse.BCSR.fromdense(matrix, nse=40)
        for x in (normal((7,)), normal((7, 3))):
            text = jax.jit(lambda m, x: m @ x).lower(m, x).as_text()
            self.assertIn("cpu_csr_sparse_dense_ffi", text)
            for (got,) in self.outputs(text, *jax.tree.leaves(m), x):
                np.testing.assert_allclose(got, matrix @ x, atol=1e-14)

    def test_ill_formed_ops_are_refused(self):
        call = "%y = stablehlo.custom_call"
        dot = "contracting_dims = [0] x [0] : (!v, !v, !i) -> tensor<f32>"
        for op, cause in [
            ('%y = "stablehlo.fma"(%x, %x) : (!v, !v) -> !v', "must have 3 operands"),
            ('%y = "stablehlo.fma"(%x, %x, %i) : (!v, !v, !i) -> !v', "the same type"),
            ("%y = stablehlo.log2 %i : !i", "not defined for i32"),
            (f"%y = stablehlo.dot_general %x, %x, [%i], {dot}", "block scaling or sparsity"),
            (f"{call} @cpu_lgamma_ffi(%i) : (!i) -> !i", "not defined for i32"),
            (f"{call} @dce_sink(%x) : (!v) -> !v", "no results"),
            (f"{call} @tridiagonal_solve_perturbed_ffi(%x) : (!v) -> !v", "three diagonals"),
        ]:
            types = "!v = tensor<2xf32> !i = tensor<2xi32>"
            Path("p.mlir").write_text(f"{types} func.func @f(%x: !v, %i: !i) {{ {op} return }}")
            self.refused(cause, "[1, 2]", "[1, 2]")


if __name__ == "__main__":
    unittest.main()
