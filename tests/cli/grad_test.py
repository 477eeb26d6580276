"""`hilo grad`: choosing arguments, and what it refuses."""

import unittest
from pathlib import Path

import numpy as np
from harness import DEVICES, CommandTest

NAMED = """func.func @main(%w: tensor<f32> loc("params['w']"), %b: tensor<f32> loc("params['b']"),
    %x: tensor<f32> loc("params2"), %n: tensor<i32> loc("count")) -> (tensor<f32>, tensor<i32>) {
  %y = stablehlo.multiply %w, %x : tensor<f32>
  return %y, %n : tensor<f32>, tensor<i32>
}"""
# x + x + ... + x, while that is below the limit.
LONG = """func.func @main(%x: tensor<f64>, %limit: tensor<f64>) -> tensor<f64> {
  %y = stablehlo.while(%v = %x) : tensor<f64> cond {
    %more = stablehlo.compare LT, %v, %limit : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %square = stablehlo.multiply %v, %v : tensor<f64>
    %root = stablehlo.sqrt %square : tensor<f64>
    %next = stablehlo.add %root, %x : tensor<f64>
    stablehlo.return %next : tensor<f64>
  }
  return %y : tensor<f64>
}"""
OPAQUE = """func.func @main(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %a = stablehlo.custom_call @mystery(%y) : (tensor<f32>) -> tensor<f32>
  %z = stablehlo.multiply %x, %a : tensor<f32>
  return %z : tensor<f32>
}"""


class GradTest(CommandTest):
    def derive(self, text, *words, status=0):
        done = self.hilo("grad", "-", *words, input=text, status=status)
        Path("p.mlir").write_text(done.stdout)
        return done

    def test_arguments_are_chosen_by_position_name_or_path(self):
        for words, expected in {
            (): [10, 5],
            ("--wrt", "2,0"): [10, 2, 5],
            ("--wrt", "params"): [10, 5, 0],
            ("--wrt", "params2", "--wrt=params.b"): [10, 2, 0],
        }.items():
            self.derive(NAMED, *words)
            self.assert_same(self.results(2, 3, 5, 7), np.float32(expected))

    def test_gradients_are_named_after_their_arguments(self):
        self.derive(NAMED, "--wrt", "params")
        self.assertRegex(self.run_program(2, 3, 5, 7).stdout, r"\nw: .* 5.0\nb: .* 0.0\n")

    def test_a_loop_of_millions_of_trips_is_not_quadratic(self):
        self.derive(LONG)
        for device, trips in zip(DEVICES, (1000, 3_000_000), strict=True):
            self.assert_same(self.results(1, trips, "--device", device), np.float64([trips, trips]))

    def test_a_custom_call_cannot_pass_for_a_custom_rule(self):
        forged = OPAQUE.replace("mystery", "hilo.sealed")
        self.assertIn("cannot be named @hilo.sealed", self.derive(forged, status=1).stderr)

    def test_only_ops_on_the_path_need_a_derivative(self):
        self.assertIn("@mystery", self.derive(OPAQUE).stdout)
        error = self.derive(OPAQUE, "--wrt", "1", status=1).stderr
        self.assertRegex(error, ":2:.*the custom call @mystery has no derivative")

    def test_bad_choices_are_named(self):
        for wrt, message in {
            "count": "argument 3 (count) is tensor<i32>",
            "4": "'4' is not the position or the name of an argument",
            "param": "'param' is not",
            "0,": "'' is not",
            "params,0": "argument 0 is chosen twice",
        }.items():
            self.assertIn(message, self.derive(NAMED, "--wrt", wrt, status=1).stderr)

    def test_the_first_result_must_be_a_float_scalar(self):
        self.identity("3xf32")
        error = self.hilo("grad", "p.mlir", status=1).stderr
        self.assertIn("a float scalar as the first result, but that is tensor<3xf32>", error)

    def test_help_warns_of_lost_rules(self):
        self.assertRegex(self.hilo("grad", "--help").stdout, "(?s)stop_gradient.*vjp_order=1")


if __name__ == "__main__":
    unittest.main()
