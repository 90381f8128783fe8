#pragma once

#include "interpreter/known_values.hpp"

namespace ferrule::import::onnx {

/// The sizes in a short list that KnownValues cannot follow: exporters divide and scale sizes as floats, and
/// count the elements of a mask by summing it.
std::optional<ir::Shape> derived_sizes(interpreter::KnownValues& known, ir::Value value);

}  // namespace ferrule::import::onnx
