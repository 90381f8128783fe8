// The executable definition of the IR: the oracle for tests, and the constant folder.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::interpreter {

/// Calls `function`. Fails if the inputs do not suit it or a constraint on sizes does not hold; as in
/// compiled code, a call whose outputs are all empty succeeds before any constraint is checked.
std::vector<Tensor> run(const ir::Function& function, const std::vector<Tensor>& inputs);

/// The results of one node, given a tensor for each of `ir::inputs_of(node)`.
std::vector<Tensor> evaluate(const ir::Node& node, std::vector<Tensor> inputs,
                             const ir::SizeBindings& sizes = {});

}  // namespace ferrule::interpreter
