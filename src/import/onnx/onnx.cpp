// Walks an ONNX graph and hands each node to its operator's lowering.
#include "import/onnx/onnx.hpp"

#include "import/onnx/operators.hpp"
#include "support/names.hpp"

namespace ferrule::import::onnx {
namespace {

/// The rows of each operator, oldest first.
const std::map<std::string_view, OperatorTable>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string_view, OperatorTable> operators;
    for (const auto family : {elementwise_operators, network_operators, reduction_operators, shape_operators,
                              indexing_operators}) {
      for (Operator& row : family()) operators[row.name].push_back(std::move(row));
    }
    return operators;
  }();
  return kOperators;
}

std::string full_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

std::string place_of(const NodeProto& node) {
  if (!node.name.empty() || node.outputs.empty())
    return fmt::format("node '{}' ({})", node.name, node.op_type);
  return fmt::format("the {} node that makes '{}'", node.op_type, node.outputs[0]);
}

class Reader {
 public:
  Reader(const MappedFile& file, const Options& options)
      : model_(parse_model(file.bytes())), options_(options), context_(function_, file) {}

  Model read() {
    UnsupportedList unsupported;
    list_unsupported(model_.graph, unsupported);
    unsupported.throw_if_any();
    for (const TensorProto& tensor : model_.graph.initializers) initializers_[tensor.name] = &tensor;
    add_inputs();
    for (const NodeProto& node : model_.graph.nodes) add_node(node);
    for (const ValueInfoProto& output : model_.graph.outputs) {
      function_.add_output(std::string(output.name), value_of(output.name));
    }
    Model model{fmt::format("ONNX (opset {})", opset_of(""))};
    model.functions.push_back(std::move(function_));
    return model;
  }

 private:
  int64_t opset_of(std::string_view domain) const {
    const auto found = model_.opsets.find(domain);
    return found == model_.opsets.end() ? 0 : found->second;
  }

  const Operator* operator_of(const NodeProto& node) const {
    const auto rows = all_operators().find(full_name(node));
    if (rows == all_operators().end()) return nullptr;
    const Operator* newest = nullptr;
    for (const Operator& row : rows->second) {
      if (row.since <= opset_of(node.domain)) newest = &row;
    }
    return newest;
  }

  void list_unsupported(const GraphProto& graph, UnsupportedList& unsupported) const {
    if (graph.has_sparse_initializers) unsupported.add("sparse initializer", "the graph", "make it dense");
    for (const NodeProto& node : graph.nodes) {
      if (operator_of(node) == nullptr) {
        const auto later = all_operators().find(full_name(node));
        unsupported.add(full_name(node), place_of(node),
                        later == all_operators().end()
                            ? ""
                            : fmt::format("export with opset {} or later", later->second.front().since));
      }
      for (const AttributeProto& attribute : node.attributes) {
        for (const GraphProto& subgraph : attribute.graphs) list_unsupported(subgraph, unsupported);
      }
    }
  }

  /// Sizes of one name are one variable; each unnamed size is a variable of its own.
  ir::Size extent_of(const ValueInfoProto& input, const Dimension& dimension, size_t axis) {
    if (dimension.value >= 0) return dimension.value;
    if (dimension.name.empty() || dimension.name == "?") {
      return ir::Size::variable(
          size_names_.claim(fmt::format("{}_dim{}", to_identifier(input.name, "input"), axis)));
    }
    const auto [named, is_new] = named_sizes_.try_emplace(dimension.name);
    if (is_new) named->second = ir::Size::variable(size_names_.claim(to_identifier(dimension.name, "size")));
    return named->second;
  }

  ir::Type type_of(const ValueInfoProto& input) {
    try {
      if (input.data_type == 0) fail("only tensors are supported, not sequences, maps or optionals");
      if (!input.shape) fail("its rank is not given; export the model with a shape for each input");
      ir::Type type{element_type(input.data_type)};
      for (const Dimension& dimension : *input.shape) {
        type.shape.push_back(extent_of(input, dimension, type.shape.size()));
      }
      return type;
    } catch (Error& error) {
      add_place(error, fmt::format("input '{}'", input.name));
      throw;
    }
  }

  void add_inputs() {
    int position = 0;
    for (const ValueInfoProto& input : model_.graph.inputs) {
      if (initializers_.contains(input.name)) continue;  // Older files list their weights as inputs too.
      values_[input.name] =
          add_input(function_, position++, {std::string(input.name), type_of(input)}, options_);
    }
  }

  ir::Value value_of(std::string_view name) {
    if (const auto known = values_.find(name); known != values_.end()) return known->second;
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) {
      fail("'{}' is used before anything defines it; check the model with onnx.checker", name);
    }
    const Tensor tensor = context_.tensors.read(*initializer->second);
    // Integers are shapes and indices, which are part of the program.
    const bool is_weight = is_float(real_type(tensor.type()));
    return values_[name] = is_weight ? weight(*function_.graph, std::string(name), tensor)
                                     : constant(*function_.graph, tensor);
  }

  void add_node(const NodeProto& proto) {
    function_.graph->set_origin(place_of(proto));
    try {
      const auto input = [&](std::string_view name) { return name.empty() ? ir::Value{} : value_of(name); };
      Node node(context_, proto, opset_of(proto.domain), map_each(proto.inputs, input));
      const ir::Values results = operator_of(proto)->lower(node).values;
      node.check_attributes_were_read();
      for (int i = 0; i < node.output_count(); ++i) {
        if (!node.has_output(i)) continue;
        if (i >= results.size()) fail("it names {} outputs, but has {}", node.output_count(), results.size());
        values_[proto.outputs[i]] = results[i];
      }
    } catch (Error& error) {
      add_place(error, place_of(proto));
      throw;
    }
  }

  ModelProto model_;
  const Options& options_;
  ir::Function function_;
  Context context_;
  std::map<std::string_view, const TensorProto*> initializers_;
  std::map<std::string_view, ir::Value> values_;
  std::map<std::string_view, ir::Size> named_sizes_;
  UniqueNames size_names_;
};

}  // namespace

bool recognises(std::string_view bytes) {
  // Protobuf has no magic number, but writes fields in order: `ir_version`, then another of ModelProto's.
  // Version 1 is left out, because a TensorFlow SavedModel begins that way.
  constexpr std::string_view kSecondKeys = "\x12\x1a\x22\x28\x32\x3a\x42";
  return bytes.size() >= 3 && bytes[0] == '\x08' && bytes[1] > 1 && bytes[1] < 64 &&
         contains(kSecondKeys, bytes[2]);
}

Model read(const MappedFile& file, const Options& options) { return Reader(file, options).read(); }

}  // namespace ferrule::import::onnx
