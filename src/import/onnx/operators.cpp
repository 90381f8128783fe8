#include "import/onnx/operators.hpp"

namespace ferrule::import::onnx {

const std::map<std::string_view, OperatorTable>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string_view, OperatorTable> operators;
    for (const auto family : {elementwise_operators, network_operators,
                              reduction_operators,   shape_operators,
                              indexing_operators,    selection_operators,
                              window_operators,      image_operators,
                              detection_operators,   recurrent_operators,
                              attention_operators,   quantization_operators,
                              signal_operators,      control_operators,
                              sequence_operators,    ml_operators,
                              tree_operators,        support_vector_operators,
                              random_operators,      training_operators,
                              qlinear_operators,     quantized_weight_operators,
                              fused_operators,       fused_attention_operators}) {
      for (Operator& row : family()) operators[row.name].push_back(std::move(row));
    }
    return operators;
  }();
  return kOperators;
}

ir::Value lower_as(Node& node, std::string_view name, const ir::Values& inputs) {
  node.replace_inputs(to_items(inputs));
  return all_operators().at(name).back().lower(node).items.at(0).tensor;
}

}  // namespace ferrule::import::onnx
