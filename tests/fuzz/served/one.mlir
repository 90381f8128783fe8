func.func public @main(%arg0: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = stablehlo.add %arg0, %arg0 : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}
