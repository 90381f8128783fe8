module @jit_control attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4x3xf32>, %arg1: tensor<2xi32>) -> (tensor<3xf32> {jax.result_info = "result[0]"}, tensor<f32> {jax.result_info = "result[1]"}, tensor<4xf32> {jax.result_info = "result[2]"}, tensor<i64> {jax.result_info = "result[3]"}) {
    %0 = stablehlo.slice %arg0 [0:1, 0:3] : (tensor<4x3xf32>) -> tensor<1x3xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x3xf32>) -> tensor<3xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4xf32>
    %c = stablehlo.constant dense<0> : tensor<i64>
    %3:4 = stablehlo.while(%iterArg = %arg0, %iterArg_5 = %c, %iterArg_6 = %1, %iterArg_7 = %2) : tensor<4x3xf32>, tensor<i64>, tensor<3xf32>, tensor<4xf32>
    cond {
      %c_8 = stablehlo.constant dense<4> : tensor<i64>
      %18 = stablehlo.compare LT, %iterArg_5, %c_8, SIGNED : (tensor<i64>, tensor<i64>) -> tensor<i1>
      stablehlo.return %18 : tensor<i1>
    } do {
      %c_8 = stablehlo.constant dense<4> : tensor<i64>
      %18 = stablehlo.subtract %c_8, %iterArg_5 : tensor<i64>
      %c_9 = stablehlo.constant dense<1> : tensor<i64>
      %19 = stablehlo.subtract %18, %c_9 : tensor<i64>
      %20 = func.call @dynamic_index_in_dim(%iterArg, %19) : (tensor<4x3xf32>, tensor<i64>) -> tensor<3xf32>
      %21:2 = func.call @closed_call(%iterArg_6, %20) : (tensor<3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<f32>)
      %22 = func.call @dynamic_update_index_in_dim(%iterArg_7, %21#1, %19) : (tensor<4xf32>, tensor<f32>, tensor<i64>) -> tensor<4xf32>
      %c_10 = stablehlo.constant dense<1> : tensor<i64>
      %23 = stablehlo.add %iterArg_5, %c_10 : tensor<i64>
      stablehlo.return %iterArg, %23, %21#0, %22 : tensor<4x3xf32>, tensor<i64>, tensor<3xf32>, tensor<4xf32>
    }
    %4 = stablehlo.slice %arg0 [0:1, 0:1] : (tensor<4x3xf32>) -> tensor<1x1xf32>
    %5 = stablehlo.reshape %4 : (tensor<1x1xf32>) -> tensor<f32>
    %6 = stablehlo.multiply %5, %5 : tensor<f32>
    %cst_0 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %7 = stablehlo.add %cst_0, %6 : tensor<f32>
    %c_1 = stablehlo.constant dense<0> : tensor<i64>
    %8:2 = stablehlo.while(%iterArg = %c_1, %iterArg_5 = %7) : tensor<i64>, tensor<f32>
    cond {
      %cst_6 = stablehlo.constant dense<1.001000e+00> : tensor<f32>
      %18 = stablehlo.compare GT, %iterArg_5, %cst_6, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %18 : tensor<i1>
    } do {
      %c_6 = stablehlo.constant dense<1> : tensor<i64>
      %18 = stablehlo.add %iterArg, %c_6 : tensor<i64>
      %19 = stablehlo.sqrt %iterArg_5 : tensor<f32>
      stablehlo.return %18, %19 : tensor<i64>, tensor<f32>
    }
    %9 = stablehlo.slice %arg1 [0:1] : (tensor<2xi32>) -> tensor<1xi32>
    %10 = stablehlo.reshape %9 : (tensor<1xi32>) -> tensor<i32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %c_3 = stablehlo.constant dense<2> : tensor<i32>
    %11 = stablehlo.clamp %c_2, %10, %c_3 : tensor<i32>
    %12 = "stablehlo.case"(%11) ({
      %18 = stablehlo.sine %3#2 : tensor<3xf32>
      stablehlo.return %18 : tensor<3xf32>
    }, {
      %18 = stablehlo.cosine %3#2 : tensor<3xf32>
      stablehlo.return %18 : tensor<3xf32>
    }, {
      %18 = stablehlo.abs %3#2 : tensor<3xf32>
      stablehlo.return %18 : tensor<3xf32>
    }) : (tensor<i32>) -> tensor<3xf32>
    %13 = stablehlo.slice %arg1 [1:2] : (tensor<2xi32>) -> tensor<1xi32>
    %14 = stablehlo.reshape %13 : (tensor<1xi32>) -> tensor<i32>
    %c_4 = stablehlo.constant dense<0> : tensor<i32>
    %15 = stablehlo.compare GT, %14, %c_4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %16 = stablehlo.convert %15 : (tensor<i1>) -> tensor<i32>
    %17 = "stablehlo.case"(%16) ({
      %18 = stablehlo.cosine %8#1 : tensor<f32>
      stablehlo.return %18 : tensor<f32>
    }, {
      %18 = stablehlo.sine %8#1 : tensor<f32>
      stablehlo.return %18 : tensor<f32>
    }) : (tensor<i32>) -> tensor<f32>
    return %12, %17, %3#3, %8#0 : tensor<3xf32>, tensor<f32>, tensor<4xf32>, tensor<i64>
  }
  func.func private @dynamic_index_in_dim(%arg0: tensor<4x3xf32>, %arg1: tensor<i64>) -> tensor<3xf32> {
    %c = stablehlo.constant dense<0> : tensor<i64>
    %0 = stablehlo.dynamic_slice %arg0, %arg1, %c, sizes = [1, 3] : (tensor<4x3xf32>, tensor<i64>, tensor<i64>) -> tensor<1x3xf32>
    %1 = stablehlo.reshape %0 : (tensor<1x3xf32>) -> tensor<3xf32>
    return %1 : tensor<3xf32>
  }
  func.func private @closed_call(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> (tensor<3xf32>, tensor<f32>) {
    %cst = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %1 = stablehlo.multiply %arg0, %0 : tensor<3xf32>
    %2 = stablehlo.add %1, %arg1 : tensor<3xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%arg0 init: %cst_0) applies stablehlo.add across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
    return %2, %3 : tensor<3xf32>, tensor<f32>
  }
  func.func private @dynamic_update_index_in_dim(%arg0: tensor<4xf32>, %arg1: tensor<f32>, %arg2: tensor<i64>) -> tensor<4xf32> {
    %0 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %1 = stablehlo.dynamic_update_slice %arg0, %0, %arg2 : (tensor<4xf32>, tensor<1xf32>, tensor<i64>) -> tensor<4xf32>
    return %1 : tensor<4xf32>
  }
}
