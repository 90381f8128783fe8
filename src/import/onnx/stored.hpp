// The tensors that a model stores, as values.
#pragma once

#include <set>

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// The initializers that are weights: all floats, and a quantised model's steps, zero points and biases.
/// Other integers are shapes and indices, which are part of the program.
std::set<std::string_view> weight_names(const ModelProto& model);

/// A weight of the tensor's name, or a constant. Numbers of four bits are stored as their bytes.
Item stored_item(Context& context, const TensorProto& proto, bool is_weight);

}  // namespace ferrule::import::onnx
