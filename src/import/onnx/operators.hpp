// The tables of ONNX operators, one for each family.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// What a lowering returns: one value, or several.
struct Results {
  Results(ir::Value value) : items{{value}} {}              // NOLINT(google-explicit-constructor)
  Results(const ir::Values& all) : items(to_items(all)) {}  // NOLINT(google-explicit-constructor)
  Results(Items all) : items(std::move(all)) {}             // NOLINT(google-explicit-constructor)

  Items items;
  bool ends_graph = false;  ///< They come from `lower_rest`, and are the outputs of the node's graph.
};

using Lowering = std::function<Results(Node& node)>;

/// An operator as it is from the opset `since` on, until a later row of the same name takes over.
struct Operator {
  std::string_view name;  ///< With its domain in front, unless that is the standard one.
  int since;
  Lowering lower;
  /// For ONNX Runtime's operators, which gain inputs without a new version: how many the lowering knows.
  std::optional<int> input_count;
};
using OperatorTable = std::vector<Operator>;

OperatorTable elementwise_operators();
OperatorTable network_operators();
OperatorTable reduction_operators();
OperatorTable shape_operators();
OperatorTable indexing_operators();
OperatorTable selection_operators();
OperatorTable window_operators();
OperatorTable image_operators();
OperatorTable detection_operators();
OperatorTable recurrent_operators();
OperatorTable attention_operators();
OperatorTable quantization_operators();
OperatorTable qlinear_operators();
OperatorTable quantized_weight_operators();
OperatorTable fused_operators();
OperatorTable fused_attention_operators();
OperatorTable signal_operators();
OperatorTable control_operators();
OperatorTable sequence_operators();
OperatorTable ml_operators();
OperatorTable tree_operators();
OperatorTable support_vector_operators();
OperatorTable random_operators();
OperatorTable training_operators();

/// The rows of each operator, oldest first.
const std::map<std::string_view, OperatorTable>& all_operators();

/// The first result of the newest form of the standard operator `name`, with the node's attributes. The node
/// then has these inputs in place of its own.
ir::Value lower_as(Node& node, std::string_view name, const ir::Values& inputs);

}  // namespace ferrule::import::onnx
