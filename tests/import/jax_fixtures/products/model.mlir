module @jit_products attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<2x5x6x4xf32>, %arg1: tensor<2x3x2x4xf32>) -> (tensor<6x2x6xf32> {jax.result_info = "result[0]"}, tensor<6x2xi32> {jax.result_info = "result[1]"}, tensor<2x3x6x4xf32> {jax.result_info = "result[2]"}, tensor<1x11x3x4xf32> {jax.result_info = "result[3]"}, tensor<2x5x1x5xf32> {jax.result_info = "result[4]"}) {
    %0 = stablehlo.dot_general %arg0, %arg0, batching_dims = [0] x [0], contracting_dims = [3, 1] x [3, 1], precision = [DEFAULT, DEFAULT] : (tensor<2x5x6x4xf32>, tensor<2x5x6x4xf32>) -> tensor<2x6x6xf32>
    %1 = stablehlo.transpose %0, dims = [1, 0, 2] : (tensor<2x6x6xf32>) -> tensor<6x2x6xf32>
    %2 = stablehlo.slice %arg0 [0:1, 0:1, 0:6, 0:4] : (tensor<2x5x6x4xf32>) -> tensor<1x1x6x4xf32>
    %3 = stablehlo.reshape %2 : (tensor<1x1x6x4xf32>) -> tensor<6x4xf32>
    %cst = stablehlo.constant dense<9.000000e+00> : tensor<f32>
    %4 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<6x4xf32>
    %5 = stablehlo.multiply %3, %4 : tensor<6x4xf32>
    %6 = stablehlo.convert %5 : (tensor<6x4xf32>) -> tensor<6x4xi8>
    %7 = stablehlo.slice %arg1 [0:1, 0:1, 0:2, 0:4] : (tensor<2x3x2x4xf32>) -> tensor<1x1x2x4xf32>
    %8 = stablehlo.reshape %7 : (tensor<1x1x2x4xf32>) -> tensor<2x4xf32>
    %9 = stablehlo.transpose %8, dims = [1, 0] : (tensor<2x4xf32>) -> tensor<4x2xf32>
    %cst_0 = stablehlo.constant dense<9.000000e+00> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x2xf32>
    %11 = stablehlo.multiply %9, %10 : tensor<4x2xf32>
    %12 = stablehlo.convert %11 : (tensor<4x2xf32>) -> tensor<4x2xi8>
    %13 = stablehlo.dot_general %6, %12, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<6x4xi8>, tensor<4x2xi8>) -> tensor<6x2xi32>
    %14 = stablehlo.convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 1], pad = [[0, 1], [2, 2]], lhs_dilate = [1, 1], rhs_dilate = [1, 2], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<2x5x6x4xf32>, tensor<2x3x2x4xf32>) -> tensor<2x3x6x4xf32>
    %15 = stablehlo.slice %arg0 [0:2, 0:5, 0:6, 0:2] : (tensor<2x5x6x4xf32>) -> tensor<2x5x6x2xf32>
    %16 = stablehlo.convolution(%15, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [1, 1], pad = [[1, 2], [-1, 0]], lhs_dilate = [2, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 2 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<2x5x6x2xf32>, tensor<2x3x2x4xf32>) -> tensor<1x11x3x4xf32>
    %17 = stablehlo.slice %arg1 [0:2, 0:2, 0:2, 0:4] : (tensor<2x3x2x4xf32>) -> tensor<2x2x2x4xf32>
    %18 = stablehlo.convolution(%arg0, %17) dim_numbers = [1, b, 0, f]x[0, o, 1, i]->[f, 0, 1, b], window = {stride = [1, 2], pad = [[0, 0], [0, 0]], lhs_dilate = [1, 1], rhs_dilate = [1, 1], reverse = [false, false]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64, precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]} : (tensor<2x5x6x4xf32>, tensor<2x2x2x4xf32>) -> tensor<2x5x1x5xf32>
    return %1, %13, %14, %16, %18 : tensor<6x2x6xf32>, tensor<6x2xi32>, tensor<2x3x6x4xf32>, tensor<1x11x3x4xf32>, tensor<2x5x1x5xf32>
  }
}
