// TensorFlow's types, shapes and constants. The numbers are those of types.proto, tensor_shape.proto and
// tensor.proto.
#pragma once

#include "import/message.hpp"
#include "ir/graph.hpp"

namespace ferrule::import::saved_model {

ElementType element_of(int64_t data_type);
/// An unknown extent is -1.
Dims dims_of(const Message& shape);
/// One that lists only its first elements is not written out.
ir::Value constant_of(ir::Graph& graph, const Message& proto);

/// A protobuf map with texts as its keys.
std::map<std::string, std::string_view> entries_of(const Message& message, int field);

[[noreturn]] void fail_damaged();

}  // namespace ferrule::import::saved_model
