// The parts of ONNX's protobuf messages that bear on a model's meaning. Text and bytes point into the file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::import::onnx {

struct TensorProto {
  std::string_view name;
  int data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  std::string float_bytes;        ///< `float_data` or `double_data`.
  std::vector<int64_t> integers;  ///< `int32_data`, `int64_data` or `uint64_data`.
  bool is_external = false;
  std::map<std::string_view, std::string_view> external_data;
};

struct GraphProto;

struct AttributeProto {
  std::string_view name;
  std::string_view reference;  ///< In a function: the attribute of the call that gives the value.
  // A single value is a list of one.
  std::vector<float> floats;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::vector<TensorProto> tensors;
  std::vector<GraphProto> graphs;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for the standard one.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct Dimension {
  int64_t value = -1;  ///< Negative if it is not fixed.
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  int data_type = 0;  ///< 0 for a sequence, map or optional.
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
};

using Opsets = std::map<std::string_view, int64_t>;  ///< By domain.

struct FunctionProto {
  NodeProto call;  ///< What a call looks like, with the attributes' defaults.
  GraphProto body;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
};

ModelProto parse_model(std::string_view bytes);

}  // namespace ferrule::import::onnx
