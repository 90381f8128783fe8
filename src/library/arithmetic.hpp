// Scalar arithmetic with Python's rules, determinants and losses, which ONNX and PyTorch share.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// The remainder that has the divisor's sign.
ir::Value floored_remainder(ir::Value a, ir::Value b);
/// The quotient, rounded down, that goes with it.
ir::Value floored_quotient(ir::Value a, ir::Value b);
ir::Value determinant(ir::Value matrices);

enum class LossReduction : uint8_t { None, Mean, Sum };

/// `-log_probabilities[n, target[n, ...], ...]` by the weight of that class, if there are `weights`. A mean
/// divides by the sum of the weights.
ir::Value negative_log_likelihood(ir::Value log_probabilities, ir::Value target, ir::Value weights,
                                  std::optional<int64_t> ignored, LossReduction reduction);

}  // namespace ferrule::library
