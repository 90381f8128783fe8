#include "import/onnx/stored.hpp"

#include "library/indexing.hpp"
#include "library/quantization.hpp"
#include "support/names.hpp"

namespace ferrule::import::onnx {
namespace {

bool is_quantized(std::string_view op) {
  const auto has = [&](std::string_view part) { return op.find(part) != std::string_view::npos; };
  return has("uantize") || has("Integer") || has("QLinear") ||
         has_word("MatMulNBits QGemm QAttention QEmbedLayerNormalization", op);
}

struct Quantization {
  bool is_used = false;
  std::set<std::string_view> biases;  ///< The inputs of the operators that take steps of 32 bits.

  void visit(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      is_used = is_used || is_quantized(node.op_type);
      if (has_word("DequantizeLinear QLinearConv QGemm", node.op_type))
        biases.insert(node.inputs.begin(), node.inputs.end());
      for (const AttributeProto& attribute : node.attributes) {
        for (const GraphProto& subgraph : attribute.graphs) visit(subgraph);
      }
    }
  }
};

}  // namespace

std::set<std::string_view> weight_names(const ModelProto& model) {
  Quantization quantization;
  quantization.visit(model.graph);
  for (const FunctionProto& function : model.functions) quantization.visit(function.body);
  std::set<std::string_view> names;
  for (const TensorProto& tensor : model.graph.initializers) {
    const std::optional<ElementType> type = stored_type(tensor.data_type);
    if (!type) continue;
    // Steps may pass a Gather or a Transpose first, and no index is narrower than 32 bits.
    const bool is_steps = quantization.is_used && is_integer(*type) && byte_width(*type) < 4;
    if (is_float(real_type(*type)) || is_steps || quantization.biases.contains(tensor.name))
      names.insert(tensor.name);
  }
  return names;
}

Item stored_item(Context& context, const TensorProto& proto, bool is_weight) {
  ir::Graph& graph = *context.function.graph;
  const std::optional<ElementType> holder = holder_of_four_bits(proto.data_type);
  const Tensor tensor = holder ? context.tensors.read_packed(proto) : context.tensors.read(proto);
  const ir::Value stored =
      is_weight ? weight(graph, std::string(proto.name), tensor) : constant(graph, tensor);
  if (!holder) return {stored};
  const ir::Value numbers = library::unpack_nibbles(stored, *holder);
  const ir::Shape shape = ir::to_shape(proto.dims);
  if (numbers.shape() == shape) return {.tensor = numbers, .has_four_bits = true, .packed = stored};
  return {.tensor = reshape(slice_axis(numbers, 0, 0, element_count(shape)), shape), .has_four_bits = true};
}

}  // namespace ferrule::import::onnx
