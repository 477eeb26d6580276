"""The scalar ops of MLIR's arith and math dialects, against Python's integers and NumPy."""

import io
import itertools
import operator
import unittest
from fractions import Fraction
from math import ceil, floor, trunc
from pathlib import Path

import numpy as np
from cli.harness import DEVICES, CommandTest
from jax.extend.mlir import ir
from jax.interpreters import mlir

BITS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64}
FLOATS = np.float32([np.nan, -np.inf, -2.5, 0.75, 0.75, 3])
QUOTIENTS = {"div": trunc, "ceildiv": ceil, "floordiv": floor}
SIGNED = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul},
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **{"maxsi": max, "minsi": min, "remsi": lambda x, y: x - y * trunc(Fraction(x, y))},
    **{f"{name}si": lambda x, y, f=f: f(Fraction(x, y)) for name, f in QUOTIENTS.items()},
}
UNSIGNED = {name[:-2] + "ui": f for name, f in SIGNED.items() if name.endswith("si")}
del UNSIGNED["floordivui"]
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def wrap(number, bits, signed=True):
    number %= 2**bits
    return number - 2**bits if signed and number >= 2 ** (bits - 1) else number


def integers(numbers, kind):
    bits = BITS[kind]
    return np.array([wrap(n, bits) for n in numbers], bool if bits == 1 else f"int{bits}")


def samples(kind):
    top = 2 ** (BITS[kind] - 1)
    return sorted({wrap(n, BITS[kind]) for n in (0, 1, -1, 2, 7, -7, -3, top - 1, top + 1)})


class ArithTest(CommandTest):
    def check(self, kind, x, y, cases):
        """Each case is an op on the vectors %x and %y, its result's type, and its result."""
        vector = f"tensor<{len(x)}x{{}}>".format
        types = ", ".join(vector(to) for _, to, _ in cases)
        lines = [f"func.func @main(%x: {vector(kind)}, %y: {vector(kind)}) -> ({types}) {{"]
        for i, (op, to, _) in enumerate(cases):
            cast = "" if "%y" in op or to == kind else f" to {vector(to)}"
            lines.append(f"%{i} = {op} : {vector(kind)}{cast}")
        lines.append(f"return {', '.join(f'%{i}' for i in range(len(cases)))} : {types} }}")
        text, bytecode = "\n".join(lines), io.BytesIO()
        Path("p.mlir").write_text(text)
        forms = [text.encode(), self.hilo("print", "p.mlir").stdout.encode()]
        if "math." not in text:  # JAX's context lacks that dialect
            with mlir.make_ir_context():
                ir.Module.parse(text).operation.write_bytecode(bytecode)
            forms.append(bytecode.getvalue())
        np.savez("in.npz", x, y)
        for form, device in zip(forms, itertools.cycle(DEVICES)):
            Path("p.mlir").write_bytes(form)
            results = self.results("in.npz", "--device", device)
            for (op, to, expected), result in zip(cases, results, strict=True):
                np.testing.assert_array_equal(result, expected, f"{op} of {kind} to {to}")

    def test_integers_are_signed_or_not_as_the_op_says(self):
        for kind, bits in BITS.items():
            pairs = [(x, y) for x in samples(kind) for y in samples(kind) if y]
            unsigned = [(wrap(x, bits, False), wrap(y, bits, False)) for x, y in pairs]
            cases = []
            for ops, operands, sign in (SIGNED, pairs, "s"), (UNSIGNED, unsigned, "u"):
                for name, f in ops.items():
                    expected = integers(itertools.starmap(f, operands), kind)
                    cases.append((f"arith.{name} %x, %y", kind, expected))
                for name, f in ORDERS.items():
                    predicate = name if name in ("eq", "ne") else sign + name
                    expected = list(itertools.starmap(f, operands))
                    cases.append((f"arith.cmpi {predicate}, %x, %y", "i1", expected))
            self.check(kind, *(integers(side, kind) for side in zip(*pairs, strict=True)), cases)

    def test_shifts(self):
        x, y = np.int8([-128, -7, 5, 127]), np.int8([7, 1, 0, 3])
        cases = [
            ("arith.shli %x, %y", "i8", x << y),
            ("arith.shrsi %x, %y", "i8", x >> y),
            ("arith.shrui %x, %y", "i8", (x.view("u1") >> y.view("u1")).view("i1")),
        ]
        self.check("i8", x, y, cases)

    def test_casts_of_integers(self):
        for kind, bits in BITS.items():
            x = samples(kind)
            cases = []
            for sign, numbers in ("s", x), ("u", [wrap(n, bits, False) for n in x]):
                cases.append((f"arith.{sign}itofp %x", "f64", list(map(float, numbers))))
                for to in BITS.keys() - {kind}:
                    name = "trunci" if BITS[to] < bits else f"ext{sign}i"
                    cases.append((f"arith.{name} %x", to, integers(numbers, to)))
            self.check(kind, integers(x, kind), integers(x, kind), cases)

    def test_casts_of_floats(self):
        x = np.float32([0, 1.9, 200.5, 255])
        cases = [
            ("arith.fptoui %x", "i8", [0, 1, -56, -1]),
            ("arith.fptosi %x", "i32", [0, 1, 200, 255]),
            ("arith.bitcast %x", "i32", x.view("i4")),
            ("arith.extf %x", "f64", x.astype("f8")),
            ("arith.truncf %x to_nearest_even", "f16", x.astype("f2")),
        ]
        self.check("f32", x, x, cases)

    @np.errstate(all="ignore")
    def test_floats(self):
        x, y = (side.ravel() for side in np.meshgrid(FLOATS, FLOATS))
        binary = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
        binary |= {"remf": np.fmod, "maximumf": np.maximum, "minimumf": np.minimum}
        binary |= {"maxnumf": np.fmax, "minnumf": np.fmin}
        cases = [(f"arith.{name} %x, %y", "f32", f(x, y)) for name, f in binary.items()]
        nan = np.isnan(x) | np.isnan(y)
        holds = {"false": nan & ~nan, "true": nan | ~nan, "ord": ~nan, "uno": nan}
        holds |= {f"o{name}": f(x, y) & ~nan for name, f in ORDERS.items()}
        holds |= {f"u{name}": f(x, y) | nan for name, f in ORDERS.items()}
        cases += [(f"arith.cmpf {name}, %x, %y", "i1", value) for name, value in holds.items()]
        self.check("f32", x, y, [*cases, ("arith.negf %x fastmath<arcp>", "f32", -x)])
        unary = {"absf": np.abs, "ceil": np.ceil, "floor": np.floor, "sqrt": np.sqrt}
        self.check("f32", x, y, [(f"math.{name} %x", "f32", f(x)) for name, f in unary.items()])

    def sized(self, body):
        """Writes a program whose result has %size elements; `body` computes that from %n and %k."""
        Path("p.mlir").write_text(
            f"""func.func @main(%x: tensor<?xf32>, %given: tensor<i64>) -> tensor<?xi32> {{
              %zero = arith.constant 0 : index
              %length = tensor.dim %x, %zero : tensor<?xf32>
              %n = arith.index_castui %length : index to i64
              %k = tensor.extract %given[] : tensor<i64>
              {body}
              %shape = tensor.from_elements %size : tensor<1xi64>
              %r = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi64>) -> tensor<?xi32>
              return %r : tensor<?xi32> }}"""
        )
        np.save("x.npy", np.zeros(7, "f4"))

    def test_a_size_may_not_divide_by_zero(self):
        for name, f in (SIGNED | UNSIGNED).items():
            if "div" in name or "rem" in name:
                self.sized(f"%size = arith.{name} %n, %k : i64")
                self.assertEqual(len(self.results("x.npy", 2)[0]), f(7, 2))
                self.refused(f"arith.{name} divides by zero", "x.npy", 0)

    def test_a_size_may_pass_through_floats_and_other_tensors(self):
        self.sized(
            """%scale = arith.constant 1.5 : f64
            %real = arith.sitofp %n : i64 to f64
            %pair = tensor.from_elements %real, %scale : tensor<2xf64>
            %first = tensor.extract %pair[%zero] : tensor<2xf64>
            %scaled = arith.mulf %first, %scale : f64
            %above = math.ceil %scaled : f64
            %whole = arith.fptosi %above : f64 to i64
            %empty = tensor.empty(%length) : tensor<2x?x3xf32>
            %rank = tensor.rank %empty : tensor<2x?x3xf32>
            %three = arith.index_cast %rank : index to i64
            %one = arith.divui %three, %three exact : i64
            %more = arith.addi %whole, %three overflow<nsw> : i64
            %size = arith.muli %more, %one : i64"""
        )
        self.assertEqual(len(self.results("x.npy", 0)[0]), ceil(7 * 1.5) + 3)

    def test_other_roundings_and_uneven_bitcasts_are_refused(self):
        self.sized(
            """%wide = arith.sitofp %n : i64 to f64
            %narrow = arith.truncf %wide downward : f64 to f32
            %size = arith.fptosi %narrow : f32 to i64"""
        )
        self.refused("arith.truncf can only round to_nearest_even", "x.npy", 0)
        self.sized("%half = arith.constant 1 : i32\n%size = arith.bitcast %half : i32 to i64")
        self.refused("arith.bitcast needs types of one width", "x.npy", 0)


if __name__ == "__main__":
    unittest.main()
