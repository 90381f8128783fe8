#include "import/onnx/operators.hpp"

namespace ferrule::import::onnx {

const std::map<std::string_view, OperatorTable>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string_view, OperatorTable> operators;
    for (const auto family :
         {elementwise_operators, network_operators,        reduction_operators, shape_operators,
          indexing_operators,    selection_operators,      window_operators,    image_operators,
          detection_operators,   recurrent_operators,      attention_operators, quantization_operators,
          signal_operators,      control_operators,        sequence_operators,  ml_operators,
          tree_operators,        support_vector_operators, random_operators,    training_operators}) {
      for (Operator& row : family()) operators[row.name].push_back(std::move(row));
    }
    return operators;
  }();
  return kOperators;
}

}  // namespace ferrule::import::onnx
