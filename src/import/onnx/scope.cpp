#include "import/onnx/scope.hpp"

#include <climits>

#include "import/onnx/node_order.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/stored.hpp"
#include "support/limits.hpp"
#include "support/names.hpp"

namespace ferrule::import::onnx {
namespace {

std::string full_name(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

std::string place_of(const NodeProto& node) {
  if (!node.name.empty() || node.outputs.empty())
    return fmt::format("node '{}' ({})", node.name, node.op_type);
  return fmt::format("the {} node that makes '{}'", node.op_type, node.outputs[0]);
}

int64_t opset_of(const NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found == opsets.end() ? 0 : found->second;
}

const Operator* operator_of(const NodeProto& node, const Opsets& opsets) {
  const auto rows = all_operators().find(full_name(node));
  if (rows == all_operators().end()) return nullptr;
  const Operator* newest = nullptr;
  for (const Operator& row : rows->second) {
    if (row.since <= opset_of(node, opsets)) newest = &row;
  }
  return newest;
}

const FunctionProto* function_of(const NodeProto& node, const ModelProto& model) {
  const auto found = std::ranges::find_if(model.functions, [&](const FunctionProto& function) {
    return function.call.op_type == node.op_type && function.call.domain == node.domain &&
           function.call.overload == node.overload;
  });
  return found == model.functions.end() ? nullptr : &*found;
}

std::string advice_for(const NodeProto& node) {
  if (const auto later = all_operators().find(full_name(node)); later != all_operators().end()) {
    if (node.domain == "com.microsoft") return "add its domain to the model's opset_import";
    return fmt::format("export with opset {} or later", later->second.front().since);
  }
  const auto is_any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return node.op_type.starts_with(start); });
  };
  if (is_any({"String", "Regex", "CategoryMapper", "DictVectorizer"}))
    return "strings are not supported; turn them into numbers before the call";
  if (is_any({"ImageDecoder"})) return "decode the image before the call, and pass its pixels";
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc" ||
      (node.domain == "com.microsoft" && is_any({"Nhwc", "QLinearConv"})))
    return "ONNX Runtime's optimiser chose this layout for one machine; save the model at "
           "ORT_ENABLE_EXTENDED";
  if (node.domain != "com.microsoft") return "";
  if (is_any({"QOrdered", "QMoE", "Quantize", "Dequantize", "DynamicQuant", "MatMulInteger", "MatMulNBits",
              "MatMulBnb4", "MatMulFpQ4"}))
    return "use the model as it was before it was quantised, or quantise it in the QDQ format or to "
           "MatMulNBits";
  return "this is an operator of ONNX Runtime's own; export the model with standard operators, and do not "
         "save it through ONNX Runtime's optimiser";
}

class Survey {
 public:
  explicit Survey(const ModelProto& model) : model_(model) {}

  void run() {
    visit(model_.graph, model_.opsets);
    for (size_t i = 0; i < called_.size(); ++i) visit(called_[i]->body, called_[i]->opsets);
    unsupported_.throw_if_any();
  }

 private:
  void visit(const GraphProto& graph, const Opsets& opsets) {
    if (graph.has_sparse_initializers) unsupported_.add("sparse initializer", "the graph", "make it dense");
    for (const NodeProto& node : graph.nodes) {
      if (const FunctionProto* function = function_of(node, model_)) {
        if (!contains(called_, function)) called_.push_back(function);
      } else if (operator_of(node, opsets) == nullptr) {
        unsupported_.add(full_name(node), place_of(node), advice_for(node));
      }
      for (const AttributeProto& attribute : node.attributes) {
        for (const GraphProto& subgraph : attribute.graphs) visit(subgraph, opsets);
      }
    }
  }

  const ModelProto& model_;
  std::vector<const FunctionProto*> called_;
  UnsupportedList unsupported_;
};

/// True if the node only moves numbers of four bits. Fails if it would treat them as numbers of eight.
bool passes_four_bits(const NodeProto& node, const Items& inputs) {
  if (has_word("QuantizeLinear DequantizeLinear GatherBlockQuantized Cast Shape Size", node.op_type))
    return false;
  const bool moves =
      has_word("Identity Reshape Flatten Squeeze Unsqueeze Transpose Pad Gather", node.op_type);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].has_four_bits && !moves && (i > 0 || node.op_type != "CastLike"))
      fail("its input '{}' has 4 bits, which it does not support; put a Cast to 8 bits before it",
           node.inputs[i]);
  }
  return moves && !inputs.empty() && inputs[0].has_four_bits;
}

/// The names of one graph.
struct Scope {
  Context& context;
  const Opsets& opsets;
  const std::vector<AttributeProto>& arguments;  ///< Of the function that the graph is in.
  const Scope* outer = nullptr;
  std::map<std::string_view, Item> items = {};

  Scope inner() const { return {context, opsets, arguments, this}; }

  Items lower(const GraphProto& graph, const Items& inputs) {
    const limits::NestingLevel level(context.depth);
    const std::vector<const ValueInfoProto*> declared = true_inputs(graph);
    if (declared.size() != inputs.size())
      fail("its graph takes {} input(s), but gets {}", declared.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) items[declared[i]->name] = inputs[i];
    add_initializers(graph);
    return lower_from(graph, 0);
  }

  void add_initializers(const GraphProto& graph) {
    if (graph.initializers.empty()) return;
    std::set<std::string_view> used;
    collect_used_names(graph, used);
    // A subgraph's names are not unique.
    const auto weights =
        &graph == &context.model.graph ? weight_names(context.model) : std::set<std::string_view>{};
    for (const TensorProto& proto : graph.initializers) {
      if (!used.contains(proto.name)) continue;
      items[proto.name] = stored_item(context, proto, weights.contains(proto.name));
    }
  }

  Item item_of(std::string_view name) const {
    if (name.empty()) return {};
    if (const auto known = items.find(name); known != items.end()) return known->second;
    if (outer == nullptr)
      fail("'{}' is used before anything defines it; check the model with onnx.checker", name);
    return outer->item_of(name);
  }

  void bind_outputs(const NodeProto& node, const Items& results) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) fail("it names {} outputs, but has {}", node.outputs.size(), results.size());
      items[node.outputs[i]] = results[i];
    }
  }

  /// With the function's arguments in place of references to them.
  NodeProto resolved(NodeProto node) const {
    std::vector<AttributeProto> attributes;
    for (const AttributeProto& attribute : node.attributes) {
      const auto given = std::ranges::find(arguments, attribute.reference, &AttributeProto::name);
      if (!attribute.reference.empty() && given == arguments.end()) continue;
      attributes.emplace_back(attribute.reference.empty() ? attribute : *given).name = attribute.name;
    }
    node.attributes = std::move(attributes);
    return node;
  }

  Results lower_node(const NodeProto& proto, const GraphProto& graph, size_t position) const {
    Items inputs = map_each(proto.inputs, [&](std::string_view name) { return item_of(name); });
    if (const FunctionProto* function = function_of(proto, context.model)) {
      inputs.resize(std::max(inputs.size(), function->body.inputs.size()));
      return Scope{context, function->opsets, joined(proto.attributes, function->call.attributes)}.lower(
          function->body, inputs);
    }
    const auto lower_subgraph = [&](const GraphProto& subgraph, const Items& given) {
      const Items outputs = inner().lower(subgraph, given);
      if (std::ranges::any_of(outputs, &Item::has_four_bits))
        fail("its graph gives a tensor of 4 bits, which is not supported; end that with a Cast to 8 bits");
      return outputs;
    };
    const auto lower_rest = [&](const Items& outputs) {
      Scope rest = inner();
      rest.bind_outputs(proto, outputs);
      return rest.lower_from(graph, position + 1);
    };
    const Operator* row = operator_of(proto, opsets);
    if (row == nullptr) fail("this operator is not supported in the opset of the function that runs it");
    const bool gives_four_bits = passes_four_bits(proto, inputs);
    Node node(context, proto, opset_of(proto, opsets), std::move(inputs),
              {graph, lower_subgraph, lower_rest});
    for (int i = row->input_count.value_or(INT_MAX); i < proto.inputs.size(); ++i)
      node.refuse_input(i, std::to_string(i));
    Results results = row->lower(node);
    node.check_attributes_were_read();
    if (gives_four_bits) results.items.at(0).has_four_bits = true;
    return results;
  }

  Items lower_from(const GraphProto& graph, size_t position) {
    for (; position < graph.nodes.size(); ++position) {
      const NodeProto& node = graph.nodes[position];
      context.function.graph->set_origin(place_of(node));
      try {
        limits::count_operation(context.operations);
        const bool refers = std::ranges::any_of(node.attributes,
                                                [](const AttributeProto& a) { return !a.reference.empty(); });
        const Results results =
            refers ? lower_node(resolved(node), graph, position) : lower_node(node, graph, position);
        if (results.ends_graph) return results.items;
        bind_outputs(node, results.items);
      } catch (Error& error) {
        add_place(error, place_of(node));
        throw;
      }
    }
    return map_each(graph.outputs, [&](const ValueInfoProto& output) { return item_of(output.name); });
  }
};

}  // namespace

void check_supported(const ModelProto& model) { Survey(model).run(); }

std::vector<const ValueInfoProto*> true_inputs(const GraphProto& graph) {
  std::set<std::string_view> stored;
  for (const TensorProto& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : graph.inputs) {
    if (!stored.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

Items lower_main_graph(Context& context, const Items& inputs) {
  return Scope{context, context.model.opsets, {}}.lower(context.model.graph, inputs);
}

}  // namespace ferrule::import::onnx
