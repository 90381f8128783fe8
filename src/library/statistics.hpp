// Means, softmax, normalisation and arg-extrema along axes. 16-bit floats are computed in F32.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::library {

/// The axes disappear. A mean of integers rounds towards zero.
ir::Value mean(ir::Value x, const ir::Axes& axes);
ir::Value log_sum_exp(ir::Value x, const ir::Axes& axes);

ir::Value softmax(ir::Value x, const ir::Axes& axes);
ir::Value log_softmax(ir::Value x, const ir::Axes& axes);

struct Standardized {
  ir::Value value;              ///< `(x - mean) * inverse_deviation`
  ir::Value mean;               ///< Without the axes, and at least F32.
  ir::Value inverse_deviation;  ///< `1/sqrt(variance + epsilon)`, likewise.
};

/// The heart of layer, group and instance normalisation.
Standardized standardize(ir::Value x, const ir::Axes& axes, double epsilon);
/// `x / sqrt(mean(x*x) + epsilon)`
ir::Value rms_normalize(ir::Value x, const ir::Axes& axes, double epsilon);

enum class Tie : uint8_t { First, Last };

/// The I64 index of the Max or Min along `axis`. As in NumPy, NaN beats every number.
ir::Value arg_extreme(ir::BinaryOp extreme, ir::Value x, int axis, Tie tie);

}  // namespace ferrule::library
