#pragma once

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

Items lower_loop(Node& node);

}  // namespace ferrule::import::onnx
