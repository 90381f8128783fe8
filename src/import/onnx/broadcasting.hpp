// NumPy's broadcasting, in which an extent that varies may be 1 in a call too.
#pragma once

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// To the shape that it has in common with `shape`.
ir::Value expanded(const Node& node, ir::Value x, const ir::Shape& shape);
/// The last axes line up.
ir::Value stretched(const Node& node, ir::Value x, const ir::Shape& shape);
ir::Values stretched_together(const Node& node, const ir::Values& values);
/// NumPy's `matmul`.
ir::Value multiply_matrices(const Node& node, ir::Value left, ir::Value right);

}  // namespace ferrule::import::onnx
