module @jit_complex_numbers attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4xf32>) -> (tensor<4xcomplex<f32>> {jax.result_info = "result[0]"}, tensor<4xf32> {jax.result_info = "result[1]"}) {
    %cst = stablehlo.constant dense<[(1.000000e+00,2.000000e+00), (0.000000e+00,3.000000e+00), (-1.000000e+00,0.000000e+00), (2.000000e+00,0.000000e+00)]> : tensor<4xcomplex<f32>>
    %0 = stablehlo.reverse %arg0, dims = [0] : tensor<4xf32>
    %1 = stablehlo.complex %arg0, %0 : tensor<4xcomplex<f32>>
    %2 = stablehlo.exponential %1 : tensor<4xcomplex<f32>>
    %3 = stablehlo.divide %2, %1 : tensor<4xcomplex<f32>>
    %4 = stablehlo.multiply %3, %cst : tensor<4xcomplex<f32>>
    %5 = stablehlo.abs %1 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
    %6 = stablehlo.imag %1 : (tensor<4xcomplex<f32>>) -> tensor<4xf32>
    %7 = stablehlo.add %5, %6 : tensor<4xf32>
    return %4, %7 : tensor<4xcomplex<f32>>, tensor<4xf32>
  }
}
