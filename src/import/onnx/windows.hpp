#pragma once

#include "import/onnx/node.hpp"
#include "library/sliding.hpp"

namespace ferrule::import::onnx {

/// A convolution with the node's attributes. `bias` may be null.
ir::Value convolve(Node& node, ir::Value x, ir::Value kernel, ir::Value bias);

}  // namespace ferrule::import::onnx
