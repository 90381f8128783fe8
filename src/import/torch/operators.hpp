// The tables of PyTorch operators, one for each family.
#pragma once

#include "import/torch/node.hpp"

namespace ferrule::import::torch {

/// What a lowering returns: new tensors, or handles that may share a storage with others. A null result
/// may not be used.
struct Results {
  Results(ir::Value value) : handles{Handle(value)} {}  // NOLINT(google-explicit-constructor)
  Results(const ir::Values& all)                        // NOLINT(google-explicit-constructor)
      : handles(map_each(all, [](ir::Value value) { return Handle(value); })) {}
  Results(Handles all) : handles(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  Handles handles;
};

using Lowering = std::function<Results(Node& node)>;

/// A name is "add", for all the overloads of `aten::add` and of `aten::add_`, or "max.dim" for one; or the
/// full name of what is not in ATen.
struct Operator {
  std::string_view names;  ///< With spaces between them.
  Lowering lower;
};
using OperatorTable = std::vector<Operator>;

OperatorTable elementwise_operators();
OperatorTable special_operators();
OperatorTable activation_operators();
OperatorTable creation_operators();
OperatorTable view_operators();
OperatorTable arranging_operators();
OperatorTable indexing_operators();
OperatorTable listing_operators();
OperatorTable reduction_operators();
OperatorTable statistics_operators();
OperatorTable calculus_operators();
OperatorTable product_operators();
OperatorTable solving_operators();
OperatorTable spectral_operators();
OperatorTable window_operators();
OperatorTable image_operators();
OperatorTable detection_operators();
OperatorTable norm_operators();
OperatorTable layer_operators();
OperatorTable loss_operators();
OperatorTable margin_operators();
OperatorTable signal_operators();
OperatorTable gradient_operators();
OperatorTable control_operators();
OperatorTable counting_operators();
OperatorTable random_operators();
OperatorTable quantization_operators();

const std::map<std::string, Lowering>& all_operators();

/// Lowers a graph at the cursor, from its inputs to its outputs.
Handles lower_graph(Context& context, const Graph& graph, const Handles& inputs);
bool is_supported(const Call& call);
/// Fails, naming them all, if the program needs operators that have no lowering.
void check_supported(const Program& program);

/// Marks the results as views of the first argument.
Results as_views(Node& node, const Results& results);

}  // namespace ferrule::import::torch
