func.func public @main(%arg0: tensor<?xi1>, %arg1: tensor<?x?xi8>, %arg2: tensor<1xui64>, %arg3: tensor<1xf16>, %arg4: tensor<1xcomplex<f64>>)
    -> (tensor<?xi1>, tensor<?x?xi8>, tensor<1xui64>, tensor<1xf16>, tensor<1xcomplex<f64>>) {
  return %arg0, %arg1, %arg2, %arg3, %arg4 : tensor<?xi1>, tensor<?x?xi8>, tensor<1xui64>, tensor<1xf16>, tensor<1xcomplex<f64>>
}
