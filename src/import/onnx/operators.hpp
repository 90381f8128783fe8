// The tables of ONNX operators, one for each family.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/node.hpp"

namespace ferrule::import::onnx {

/// What a lowering returns: one value, or several.
struct Results {
  Results(ir::Value value) : values{value} {}          // NOLINT(google-explicit-constructor)
  Results(ir::Values all) : values(std::move(all)) {}  // NOLINT(google-explicit-constructor)
  ir::Values values;
};

using Lowering = std::function<Results(Node& node)>;

/// An operator as it is from the opset `since` on, until a later row of the same name takes over.
struct Operator {
  std::string_view name;  ///< With its domain in front, unless that is the standard one.
  int since;
  Lowering lower;
};
using OperatorTable = std::vector<Operator>;

OperatorTable elementwise_operators();
OperatorTable network_operators();
OperatorTable reduction_operators();
OperatorTable shape_operators();
OperatorTable indexing_operators();

}  // namespace ferrule::import::onnx
