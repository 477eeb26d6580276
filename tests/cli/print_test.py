"""`hilo print --after`: every row of every target's table, the plan and the loop IR."""

import re
import unittest

from harness import ROOT, CommandTest

# Each row of 512 numbers, less its maximum.
CENTERED = """func.func @main(%x: tensor<1024x512xf32>) -> tensor<1024x512xf32> {
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %top = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1]
      : (tensor<1024x512xf32>, tensor<f32>) -> tensor<1024xf32>
  %wide = stablehlo.broadcast_in_dim %top, dims = [0] : (tensor<1024xf32>) -> tensor<1024x512xf32>
  %y = stablehlo.subtract %x, %wide : tensor<1024x512xf32>
  return %y : tensor<1024x512xf32>
}"""
LU = """!M = tensor<40x40xf64>
func.func @main(%a: !M) -> !M {
  %r:3 = stablehlo.custom_call @lapack_dgetrf_ffi(%a) : (!M) -> (!M, tensor<40xi32>, tensor<i32>)
  return %r#0 : !M
}"""
# Tuples, random numbers, a branch, a sort, and a complex array that is updated.
MIXED = """!Z = tensor<100xcomplex<f32>>
!V = tensor<100xf32>
func.func @main(%t: tuple<!Z, tensor<i32>>, %one: tensor<1xcomplex<f32>>) -> (!Z, !V) {
  %z = stablehlo.get_tuple_element %t[0] : (tuple<!Z, tensor<i32>>) -> !Z
  %i = stablehlo.get_tuple_element %t[1] : (tuple<!Z, tensor<i32>>) -> tensor<i32>
  %w = stablehlo.dynamic_update_slice %z, %one, %i : (!Z, tensor<1xcomplex<f32>>, tensor<i32>) -> !Z
  %a = stablehlo.constant dense<0.0> : tensor<f32>
  %b = stablehlo.constant dense<1.0> : tensor<f32>
  %n = stablehlo.constant dense<100> : tensor<1xi64>
  %u = stablehlo.rng %a, %b, %n, distribution = UNIFORM
      : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> !V
  %v = "stablehlo.case"(%i) ({ stablehlo.return %u : !V }, {
    %s = "stablehlo.sort"(%u) ({ ^bb0(%p: tensor<f32>, %q: tensor<f32>):
      %less = stablehlo.compare LT, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }) {dimension = 0 : i64} : (!V) -> !V
    stablehlo.return %s : !V
  }) : (tensor<i32>) -> !V
  return %w, %v : !Z, !V
}"""
LOOP = (ROOT / "examples/demo/pendulum.mlir").read_text()

# How the rows whose product is not a module begin, or what they hold.
OTHER_FORMS = {
    "plan": r"\A@main, with \d+ bytes of workspace\n",
    "loops": r"\Afunction @hilo_entry ",
    "llvm": r"(?m)^define ",
    "asm": r"\.text",
    "ptx": r"\.entry kernel_0",
}


class PrintTest(CommandTest):
    def after(self, row, program, device="cpu", **options):
        return self.hilo("print", "-", "--device", device, "--after", row, input=program, **options)

    def rows(self, device):
        refusal = self.after("nothing", CENTERED, device, status=1).stderr
        return re.search(r"the passes are (.*)", refusal)[1].split(", ")

    def check_table(self, device, last):
        rows = self.rows(device)
        self.assertEqual((rows[0], rows[-1]), ("tuples", last))
        self.assertEqual(len(rows), len(set(rows)))
        for program in CENTERED, LU, MIXED, LOOP:
            for row in rows:
                with self.subTest(row=row, program=program[:40]):
                    printed = self.after(row, program, device).stdout
                    if row in OTHER_FORMS:
                        self.assertRegex(printed, OTHER_FORMS[row])
                    else:
                        self.assertEqual(self.hilo("print", "-", input=printed).stdout, printed)

    def test_cpu(self):
        self.check_table("cpu", "asm")

    def test_cuda_needs_no_gpu(self):
        self.check_table("cuda", "ptx")

    def test_reference(self):
        self.check_table("reference", "lapack")

    def test_pjrt(self):
        if "pjrt:cpu:0" not in self.hilo("devices").stdout:
            self.skipTest("xla-cpu-pjrt is not installed")
        self.check_table("pjrt:cpu", "export")
        self.assertNotIn("hilo.lapack", self.after("export", LU, "pjrt:cpu").stdout)

    def test_the_plan_shows_what_is_fused(self):
        plan = self.after("plan", CENTERED).stdout
        self.assertIn("line 3: reduce over 1024x512, subtract over 1024x512\n", plan)
        self.assertRegex(plan, r"1024 rows, \d+ in each task; \d+ bytes of scratch")
        lowered = self.after("lower", CENTERED).stdout
        top, wide, y = (
            re.search(rf"(%\d+) = stablehlo.{op}", lowered)[1]
            for op in ("reduce", "broadcast_in_dim", "subtract")
        )
        self.assertIn(f"writes {top} in scratch[0:", plan)
        self.assertIn(f"inlines {wide} broadcast_in_dim\n", plan)
        self.assertIn(f"writes {y} in result 0\n", plan)

    def test_the_loop_ir_defines_each_value_before_it_is_used(self):
        for program in CENTERED, MIXED, LOOP:
            for function in self.after("loops", program).stdout.split("function ")[1:]:
                numbers = [int(n) for n in re.findall(r"%(\d+)", function)]
                self.assertEqual(list(dict.fromkeys(numbers)), list(range(max(numbers) + 1)))
        self.assertRegex(self.after("loops", CENTERED).stdout, r": f32x\d+ = sub %\d+, %\d+\n")

    def test_a_call_of_lapack_is_readable_but_cannot_come_from_a_file(self):
        printed = self.after("lapack", LU).stdout
        self.assertIn('routine = "dgetrf_"', printed)
        self.assertIn("{bytes = 12800 : i64, operand = 0 : i64, result = 0 : i64}", printed)
        self.assertIn("hilo.lapack", self.after("asm", printed, status=1).stderr)


if __name__ == "__main__":
    unittest.main()
