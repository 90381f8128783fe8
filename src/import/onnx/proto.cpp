// The field numbers are those of onnx.proto.
#include "import/onnx/proto.hpp"

#include <protozero/pbf_reader.hpp>

#include "support/error.hpp"
#include "support/limits.hpp"

namespace ferrule::import::onnx {
namespace {

using Message = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// A field of the wrong wire type matches no case, and is skipped like an unknown one.
constexpr uint32_t varint(int field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t bytes(int field) { return protozero::tag_and_type(field, Wire::length_delimited); }
constexpr uint32_t fixed32(int field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t fixed64(int field) { return protozero::tag_and_type(field, Wire::fixed64); }

std::string_view text(Message& message) {
  const protozero::data_view view = message.get_view();
  return {view.data(), view.size()};
}

std::string_view domain(Message& message) {
  const std::string_view name = text(message);
  return name == "ai.onnx" ? "" : name;
}

void append_integers(Message& message, std::vector<int64_t>& values) {
  if (message.wire_type() == Wire::varint) {
    values.push_back(message.get_int64());
  } else {
    for (const int64_t value : message.get_packed_int64()) values.push_back(value);
  }
}

template <class Bits>
void append_bits(Bits bits, std::string& to) {
  to.append(reinterpret_cast<const char*>(&bits), sizeof bits);
}

std::pair<std::string_view, std::string_view> parse_entry(Message message) {
  std::pair<std::string_view, std::string_view> entry;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): entry.first = text(message); break;
      case bytes(2): entry.second = text(message); break;
      default: message.skip();
    }
  }
  return entry;
}

TensorProto parse_tensor(Message message) {
  TensorProto tensor;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1):
      case bytes(1): append_integers(message, tensor.dims); break;
      case varint(2): tensor.data_type = message.get_int32(); break;
      case fixed32(4): append_bits(message.get_fixed32(), tensor.float_bytes); break;
      case fixed64(10): append_bits(message.get_fixed64(), tensor.float_bytes); break;
      case bytes(4):
      case bytes(10): tensor.float_bytes += text(message); break;
      case varint(5):
      case bytes(5):
      case varint(7):
      case bytes(7):
      case varint(11):
      case bytes(11): append_integers(message, tensor.integers); break;
      case bytes(8): tensor.name = text(message); break;
      case bytes(9): tensor.raw_data = text(message); break;
      case bytes(13): tensor.external_data.insert(parse_entry(message.get_message())); break;
      case varint(14): tensor.is_external = message.get_enum() == 1; break;
      default: message.skip();
    }
  }
  return tensor;
}

GraphProto parse_graph(Message message, int depth);

AttributeProto parse_attribute(Message message, int depth) {
  AttributeProto attribute;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): attribute.name = text(message); break;
      case bytes(21): attribute.reference = text(message); break;
      case fixed32(2):
      case fixed32(7): attribute.floats.push_back(message.get_float()); break;
      case bytes(7):
        for (const float value : message.get_packed_float()) attribute.floats.push_back(value);
        break;
      case varint(3):
      case varint(8):
      case bytes(8): append_integers(message, attribute.integers); break;
      case bytes(4):
      case bytes(9): attribute.strings.push_back(text(message)); break;
      case bytes(5):
      case bytes(10): attribute.tensors.push_back(parse_tensor(message.get_message())); break;
      case bytes(6):
      case bytes(11): attribute.graphs.push_back(parse_graph(message.get_message(), depth)); break;
      default: message.skip();
    }
  }
  return attribute;
}

NodeProto parse_node(Message message, int depth) {
  NodeProto node;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): node.inputs.push_back(text(message)); break;
      case bytes(2): node.outputs.push_back(text(message)); break;
      case bytes(3): node.name = text(message); break;
      case bytes(4): node.op_type = text(message); break;
      case bytes(5): node.attributes.push_back(parse_attribute(message.get_message(), depth)); break;
      case bytes(7): node.domain = domain(message); break;
      case bytes(8): node.overload = text(message); break;
      default: message.skip();
    }
  }
  return node;
}

Dimension parse_dimension(Message message) {
  Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dimension.value = message.get_int64(); break;
      case bytes(2): dimension.name = text(message); break;
      default: message.skip();
    }
  }
  return dimension;
}

void parse_tensor_type(Message message, ValueInfoProto& info) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): info.data_type = message.get_int32(); break;
      case bytes(2): {
        std::vector<Dimension>& dimensions = info.shape.emplace();
        for (Message shape = message.get_message(); shape.next(1, Wire::length_delimited);) {
          dimensions.push_back(parse_dimension(shape.get_message()));
        }
        break;
      }
      default: message.skip();
    }
  }
}

ValueInfoProto parse_value_info(Message message) {
  ValueInfoProto info;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): info.name = text(message); break;
      case bytes(2):
        if (Message type = message.get_message(); type.next(1, Wire::length_delimited)) {
          parse_tensor_type(type.get_message(), info);
        }
        break;
      default: message.skip();
    }
  }
  return info;
}

GraphProto parse_graph(Message message, int depth) {
  const limits::NestingLevel level(depth);
  GraphProto graph;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): graph.nodes.push_back(parse_node(message.get_message(), depth)); break;
      case bytes(5): graph.initializers.push_back(parse_tensor(message.get_message())); break;
      case bytes(11): graph.inputs.push_back(parse_value_info(message.get_message())); break;
      case bytes(12): graph.outputs.push_back(parse_value_info(message.get_message())); break;
      case bytes(15): graph.has_sparse_initializers = true; [[fallthrough]];
      default: message.skip();
    }
  }
  return graph;
}

/// Of a domain that is imported twice, the highest version holds.
void add_opset(Message message, Opsets& opsets) {
  std::pair<std::string_view, int64_t> opset;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): opset.first = domain(message); break;
      case varint(2): opset.second = message.get_int64(); break;
      default: message.skip();
    }
  }
  opsets[opset.first] = std::max(opsets[opset.first], opset.second);
}

FunctionProto parse_function(Message message) {
  FunctionProto function;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): function.call.op_type = text(message); break;
      case bytes(4): function.body.inputs.push_back({text(message)}); break;
      case bytes(5): function.body.outputs.push_back({text(message)}); break;
      case bytes(7): function.body.nodes.push_back(parse_node(message.get_message(), 0)); break;
      case bytes(9): add_opset(message.get_message(), function.opsets); break;
      case bytes(10): function.call.domain = domain(message); break;
      case bytes(11): function.call.attributes.push_back(parse_attribute(message.get_message(), 0)); break;
      case bytes(13): function.call.overload = text(message); break;
      default: message.skip();
    }
  }
  return function;
}

}  // namespace

ModelProto parse_model(std::string_view file) {
  constexpr std::string_view kDamaged = "the ONNX file is truncated or damaged; download or export it again";
  ModelProto model;
  try {
    for (Message message(file.data(), file.size()); message.next();) {
      switch (message.tag_and_type()) {
        case bytes(7): model.graph = parse_graph(message.get_message(), 0); break;
        case bytes(8): add_opset(message.get_message(), model.opsets); break;
        case bytes(25): model.functions.push_back(parse_function(message.get_message())); break;
        default: message.skip();
      }
    }
  } catch (const protozero::exception&) {
    fail("{}", kDamaged);
  }
  // A file that was cut between two fields still parses.
  if (model.graph.outputs.empty() || model.opsets.empty()) fail("{}", kDamaged);
  return model;
}

}  // namespace ferrule::import::onnx
