// What came after StableHLO 1.17. The two files beside this are what jaxlib 0.12.2 makes of it, with
// as_artifact() and as_bytecode() of support/artifacts.py.
sdy.mesh @mesh = <["a"=1]>
func.func @main(%x: tensor<2xf32>) -> tensor<f32> {
  %0 = stablehlo.exp2 %x {result_accuracy = #stablehlo.result_accuracy<mode = #stablehlo.result_accuracy_mode<HIGHEST>>} : tensor<2xf32>
  %1 = stablehlo.log2 %x : tensor<2xf32>
  %2 = stablehlo.fma %0, %1, %x : tensor<2xf32>
  %3 = sdy.reshard %2 <@mesh, [{}], unreduced=max{"a"}> : tensor<2xf32>
  %root = stablehlo.constant dense<0> : tensor<1xi32>
  %4 = "stablehlo.collective_reduce"(%3, %root) <{has_dynamic_root, replica_groups = dense<0> : tensor<1x1xi64>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<2xf32>, tensor<1xi32>) -> tensor<2xf32>
  %5 = stablehlo.dot_general %4, %x, contracting_dims = [0] x [0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
  return %5 : tensor<f32>
}
