// Activation functions, each a Composite of its own name. They overflow only where their value does, keep
// NaN, and compute 16-bit floats in F32.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::library {

ir::Value relu(ir::Value x);
ir::Value leaky_relu(ir::Value x, double slope);
/// `x`, or `alpha*expm1(x)` below zero.
ir::Value elu(ir::Value x, double alpha);
/// `x`, or `alpha*expm1(x/alpha)` below zero.
ir::Value celu(ir::Value x, double alpha);
ir::Value softplus(ir::Value x);
/// `log(exp(a) + exp(b))`, for operands of one shape.
ir::Value log_add_exp(ir::Value a, ir::Value b);
ir::Value softsign(ir::Value x);
/// `x*logistic(beta*x)`
ir::Value swish(ir::Value x, double beta = 1);
ir::Value mish(ir::Value x);
ir::Value gelu(ir::Value x);
/// GELU's approximation by tanh.
ir::Value gelu_tanh(ir::Value x);
/// `slope*x + offset`, clamped to [0, 1].
ir::Value hard_sigmoid(ir::Value x, double slope, double offset);
ir::Value hard_swish(ir::Value x);

}  // namespace ferrule::library
