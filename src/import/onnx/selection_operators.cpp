// Operators that pick elements by their values.
#include "import/onnx/operators.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "library/ranking.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;

ir::Values top_k(Node& node) {
  node.ignore({"sorted"});
  const auto [values, indices] =
      library::extremes(node.input(0), node.axis(-1), node.has("k") ? node.integer("k") : node.size(1),
                        node.flag("largest", true));
  return {values, indices};
}

/// With no axis, the input counts as a list.
std::pair<Value, int> input_and_axis(Node& node) {
  return node.has("axis") ? std::pair(node.input(0), node.axis(0))
                          : std::pair(library::flattened(node.input(0)), 0);
}

Value nonzero(Node& node, Value mask) { return library::nonzero(mask, node.context().known.constant(mask)); }

Value compress(Node& node) {
  const auto [x, axis] = input_and_axis(node);
  const Value condition = node.input_of_rank(1, 1);
  const Value indices = nonzero(node, slice_axis(condition, 0, 0, min(condition.extent(0), x.extent(axis))));
  return take(x, axis, squeeze(indices, {1}));
}

ir::Values unique(Node& node) {
  const auto [x, axis] = input_and_axis(node);
  const auto [values, first_positions, inverse, counts] = library::unique(x, axis, node.flag("sorted", true));
  return {values, first_positions, inverse, counts};
}

}  // namespace

OperatorTable selection_operators() {
  return {
      {"TopK", 1, top_k},
      {"NonZero", 9, [](Node& node) { return transpose(nonzero(node, node.input(0)), {1, 0}); }},
      {"Compress", 9, compress},
      {"Unique", 11, unique},
  };
}

}  // namespace ferrule::import::onnx
