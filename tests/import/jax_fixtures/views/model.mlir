module @jit_views attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x3x4xf32>) -> (tensor<4x2x10xf32> {jax.result_info = "result[0]"}, tensor<2x2x4xf32> {jax.result_info = "result[1]"}, tensor<8x3xf32> {jax.result_info = "result[2]"}) {
    %cst = stablehlo.constant dense<[[0.000000e+00, 2.000000e+00, 4.000000e+00, 6.000000e+00], [1.000000e+00, 3.000000e+00, 5.000000e+00, 7.000000e+00]]> : tensor<2x4xf32>
    %cst_0 = stablehlo.constant dense<7.000000e+00> : tensor<f32>
    %0 = stablehlo.pad %arg0, %cst_0, low = [-1, 1, 0], high = [2, -2, 0], interior = [1, 0, 2] : (tensor<2x3x4xf32>, tensor<f32>) -> tensor<4x2x10xf32>
    %1 = stablehlo.slice %arg0 [1:2, 0:3:2, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x2x4xf32>
    %2 = stablehlo.reverse %1, dims = [2] : tensor<1x2x4xf32>
    %3 = stablehlo.slice %arg0 [0:1, 1:3, 0:4] : (tensor<2x3x4xf32>) -> tensor<1x2x4xf32>
    %4 = stablehlo.broadcast_in_dim %cst, dims = [1, 2] : (tensor<2x4xf32>) -> tensor<1x2x4xf32>
    %5 = stablehlo.add %3, %4 : tensor<1x2x4xf32>
    %6 = stablehlo.concatenate %2, %5, dim = 0 : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<2x2x4xf32>
    %7 = stablehlo.transpose %arg0, dims = [2, 0, 1] : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
    %8 = stablehlo.reshape %7 : (tensor<4x2x3xf32>) -> tensor<8x3xf32>
    %9 = stablehlo.iota dim = 0 : tensor<3xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [1] : (tensor<3xf32>) -> tensor<1x3xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<8x3xf32>
    %12 = stablehlo.add %8, %11 : tensor<8x3xf32>
    return %0, %6, %12 : tensor<4x2x10xf32>, tensor<2x2x4xf32>, tensor<8x3xf32>
  }
}
