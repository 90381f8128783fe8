#include "derive/forward.hpp"
#include "derive/sequential.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// For an op that is linear in all its inexact operands together.
Value same_op(const Node& node, Values tangents) {
  for (size_t i = 0; i < tangents.size(); ++i) {
    const Value operand = node.operands[i];
    tangents[i] = is_inexact(operand.element()) ? or_zeros(tangents[i], operand) : operand;
  }
  return node.graph->add(node.op, tangents).result();
}

Value count_of(Value flags, Value like) { return convert(flags, like.element()); }

/// Of equal extremes, pooling takes the first and other reductions share equally, as in JAX and PyTorch.
Value extreme_tangent(const Node& node, const Axes& axes, Value t) {
  const Value x = node.operands[0];
  const auto spread = [&](Value reduced) {
    return broadcast(reduced, x.shape(), other_axes(x.rank(), axes));
  };
  const Value wins = equal(x, spread(node.result())) | is_nan(x);
  if (!x.as<Windows>()) return sum(select(wins, t, 0), axes) / maximum(sum(count_of(wins, t), axes), 1);
  const Shape window = pick(x.shape(), axes);
  const Value line = iota(*node.graph, {ElementType::I32, {element_count(window)}}, 0);
  const Value position = broadcast(reshape(line, window), x.shape(), axes);
  const Value first = reduce(BinaryOp::Min, select(wins, position, INT32_MAX), axes);
  return sum(select(equal(position, spread(first)), t, 0), axes);
}

/// Each element's slope is the product of those before it and those after it, which holds with zeros too.
Value product_tangent(Value x, const Axes& axes, Value t) {
  const Axes kept = other_axes(x.rank(), axes);
  const int last = static_cast<int>(kept.size());
  const Shape shape = joined(pick(x.shape(), kept), {element_count(pick(x.shape(), axes))});
  const auto in_rows = [&](Value a) { return reshape(transpose(a, joined(kept, axes)), shape); };
  const Value before = shifted(cumulative(BinaryOp::Multiply, in_rows(x), last), last, 1, 1);
  const Value after = shifted(cumulative(BinaryOp::Multiply, in_rows(x), last, true), last, -1, 1);
  return sum(in_rows(t) * (before * after), {last});
}

/// Equal extremes share equally.
Value scattered_extreme_tangent(const Node& node, const Scatter& op, const Values& t) {
  const Value y = node.result();
  const Value updates = node.operands[1];
  const Values starts = subrange(node.operands, 2);
  const Value keeps = equal(node.operands[0], y);
  const Value wins = equal(updates, gather(y, op.axes, starts, window_of(node)));
  const auto total = [&](Value old, Value added) {
    const Value kept = select(keeps, old, 0);
    return scatter(kept, op.axes, starts, select(wins, added, 0), BinaryOp::Add, op.out_of_range);
  };
  const Value count = total(full_like(y, 1), full_like(updates, 1));
  const Value old = or_zeros(t[0], y);
  return total(old, or_zeros(t[1], updates)) / maximum(count, 1);
}

}  // namespace

Value array_tangent(const Node& node, const Values& t) {
  const Values& x = node.operands;
  if (const auto* op = node.as<Dot>()) {
    const Value left = t[0] ? node.graph->add(*op, {t[0], x[1]}).result() : Value{};
    return plus(left, t[1] ? node.graph->add(*op, {x[0], t[1]}).result() : Value{});
  }
  if (const auto* op = node.as<Reduce>(); op != nullptr && op->op != BinaryOp::Add) {
    return op->op == BinaryOp::Multiply ? product_tangent(x[0], op->axes, t[0])
                                        : extreme_tangent(node, op->axes, t[0]);
  }
  if (const auto* op = node.as<Scatter>();
      op && (op->combine == BinaryOp::Max || op->combine == BinaryOp::Min))
    return scattered_extreme_tangent(node, *op, t);
  if (const auto* op = node.as<Bitcast>(); op != nullptr && real_type(op->to) != real_type(x[0].element()))
    return missing_tangent(node.result(), t, "a float that is made of another type's bits");
  return same_op(node, t);
}

}  // namespace ferrule::derive
