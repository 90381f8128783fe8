#include "optimize/batch_rows.hpp"

#include <set>

#include "ir/axis_map.hpp"
#include "optimize/progressions.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

constexpr int kNone = -1;
constexpr int kSeveral = -2;

Value beneath_shapes(Value x) {
  return x.as<Broadcast>() || x.as<Reshape>() ? beneath_shapes(x.operand(0)) : x;
}

/// Whether two values of a loop's two regions are the same formula of its state.
class Likeness {
 public:
  explicit Likeness(const Node& loop) {
    for (size_t i = 0; i < loop.operands.size(); ++i)
      known_.insert({loop.regions[0]->parameters[i].node, loop.regions[1]->parameters[i].node});
  }

  bool operator()(Value a, Value b) {
    if (a == b || (a.index == b.index && known_.contains({a.node, b.node}))) return true;
    if (a.index != b.index || a.as<Parameter>() || !a.node->regions.empty() || a.node->op != b.node->op ||
        !std::ranges::equal(a.node->operands, b.node->operands, std::ref(*this)))
      return false;
    return known_.insert({a.node, b.node}).second;
  }

 private:
  std::set<std::pair<const Node*, const Node*>> known_;
};

}  // namespace

int BatchRows::axis_of(Value x) const {
  int found = kNone;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (families_.of(x, axis) == family_) found = found == kNone ? axis : kSeveral;
  }
  return found;
}

bool BatchRows::has_rows(Value x) const { return axis_of(x) != kNone; }

bool BatchRows::any_has_rows(const Values& values) const {
  return std::ranges::any_of(values, [&](Value x) { return has_rows(x); });
}

bool BatchRows::is_apart(const Node& node) const {
  if (std::ranges::any_of(joined(node.operands, node.results()),
                          [&](Value x) { return axis_of(x) == kSeveral; }))
    return false;
  if (is_control(node)) return is_apart_inside(node);
  if (!any_has_rows(node.operands)) return true;
  const int own = node.types.empty() ? kNone : axis_of(node.result());
  if (own == kNone || (node.as<Scatter>() && !has_rows(node.operands[1]))) return false;
  for (int i = 0; i < node.operands.size(); ++i) {
    const int axis = axis_of(node.operands[i]);
    if (axis != kNone && result_axis(node, i, axis) != own && counting_start(node) < 0) return false;
  }
  return !node.as<Scatter>() || counting_start(node) >= 0 || !any_has_rows(subrange(node.operands, 2));
}

int BatchRows::counting_start(const Node& node) const {
  if (!node.as<Gather>() && !node.as<Scatter>()) return -1;
  const Axes& axes = node.as<Gather>() ? node.as<Gather>()->axes : node.as<Scatter>()->axes;
  const int axis = axis_of(node.operands[0]);
  if (!contains(axes, axis)) return -1;
  const auto position =
      static_cast<int>(node.operands.size() - axes.size() + (std::ranges::find(axes, axis) - axes.begin()));
  const Value start = node.operands[position];
  const Size window =
      node.as<Gather>() ? node.as<Gather>()->window[axis] : node.operands[1].extent(start.rank() + axis);
  return window == 1 && has_rows(start) && counted_axis(start) == axis_of(start) ? position : -1;
}

bool BatchRows::is_apart_inside(const Node& node) const {
  if (may_fail(node) || (node.as<While>() && bounds_loops_ && !node.as<While>()->is_internal)) return false;
  const Node* any_row =
      node.as<While>() && waits_for_all_rows(node) ? node.regions[0]->results[0].node : nullptr;
  return std::ranges::all_of(node.regions, [&](const Region* region) {
    return std::ranges::all_of(region->nodes,
                               [&](const Node* inner) { return inner == any_row || is_apart(*inner); });
  });
}

/// A mapped While goes on while any row does, and leaves the others as they are. A row alone can just stop.
bool BatchRows::waits_for_all_rows(const Node& loop) const {
  const Value any = loop.regions[0]->results[0];
  const auto* op = any.as<Reduce>();
  if (!op || (op->op != BinaryOp::Or && op->op != BinaryOp::Max) || any.node->parent != loop.regions[0] ||
      any.operand(0).rank() != 1 || !has_rows(any.operand(0)))
    return false;
  Likeness are_alike(loop);
  const Region& body = *loop.regions[1];
  for (size_t i = 0; i < body.results.size(); ++i) {
    const Value next = body.results[i];
    if (!next.as<Select>() || next.operand(2) != body.parameters[i] || !has_rows(next)) return false;
    Value flags = next.operand(0);
    while ((flags.as<Broadcast>() || flags.as<Reshape>()) && has_rows(flags.operand(0)))
      flags = flags.operand(0);
    if (!are_alike(beneath_shapes(any.operand(0)), flags)) return false;
  }
  return true;
}

}  // namespace ferrule::optimize
