#pragma once

#include "import/onnx/operators.hpp"

namespace ferrule::import::onnx {

/// `If`. A condition that is known is folded, and a branch that cannot hold fails only the calls that take
/// it.
Results lower_if(Node& node);

}  // namespace ferrule::import::onnx
