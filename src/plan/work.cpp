#include "plan/work.hpp"

#include "support/utility.hpp"

namespace ferrule::plan {

using namespace ir;

Shape Work::space() const {
  if (node && node->as<Scatter>()) return node->operands[1].shape();
  if (node && node->as<Routine>()) return {node->operands[0].extent(0)};
  return anchors.empty() ? results[0].shape() : anchors[0]->types[0].shape;
}

Values Work::written() const { return joined(results, terms); }

const Node& Work::main_node() const {
  if (node) return *node;
  return anchors.empty() ? *results.back().node : *anchors[0];
}

Value without_reshapes(Value value) {
  while (value.as<Reshape>() || (value.as<Bitcast>() && is_complex(value.element())))
    value = value.operand(0);
  return value;
}

Shape reduced_extents(const Node& node) {
  const Shape& shape = node.operands[0].shape();
  if (const auto* op = node.as<Dot>()) return pick(shape, op->left_contracted);
  return pick(shape, node.as<Reduce>() ? node.as<Reduce>()->axes : node.as<Fold>()->axes);
}

bool is_float_sum(const Node* anchor) {
  const auto* op = anchor->as<Reduce>();
  return is_float(anchor->types[0].element) && (op ? op->op == BinaryOp::Add : !anchor->as<Fold>());
}

bool is_empty(const Shape& shape) { return contains(shape, 0); }

}  // namespace ferrule::plan
