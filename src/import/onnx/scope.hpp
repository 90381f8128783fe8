// Walks ONNX graphs, and hands each node to its operator's lowering or to the function that it calls.
#pragma once

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// Fails, naming them all, if the model needs operators that have no lowering.
void check_supported(const ModelProto& model);

/// Older files list their weights as inputs too.
std::vector<const ValueInfoProto*> true_inputs(const GraphProto& graph);

Items lower_main_graph(Context& context, const Items& inputs);

}  // namespace ferrule::import::onnx
