// The trapezoid rule and finite differences.
#include "import/torch/operators.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::slice_between;

/// Neighbouring integers are added and subtracted as such, which keeps all the digits of a step in time.
Value operand_or_integers(Node& node, Key key) {
  return is_integer(node.tensor(key).element()) ? node.tensor(key) : node.operand(key);
}

Lowering trapezoids(bool is_running) {
  return [is_running](Node& node) {
    const ElementType type = node.operand(0).element();
    const Value y = operand_or_integers(node, 0);
    const int axis = node.axis("dim", -1);
    const auto neighbours = [&](Value x, int k) {
      const Value later = slice_between(x, k, 1, INT64_MAX, 1);
      return Values{slice_axis(x, k, 0, later.extent(k)), later};
    };
    const Values sides = neighbours(y, axis);
    Value widths = node.has("dx") ? node.operand("dx") : scalar(node.graph(), type, 1);
    if (node.has("x")) {
      Value x = operand_or_integers(node, "x");
      x = expand_axes(x, x.rank() == 1 ? other_axes(y.rank(), {axis}) : axis_range(0, y.rank() - x.rank()));
      const Values ends = neighbours(x, axis);
      widths = ends[1] - ends[0];
    }
    const ElementType common = is_integer(widths.element()) && is_integer(y.element())
                                   ? promote(y.element(), widths.element())
                                   : type;
    const Values both = broadcast_together({convert(sides[0] + sides[1], common), convert(widths, common)});
    const Value areas = convert(both[0] * both[1], type);
    return (is_running ? cumulative(BinaryOp::Add, areas, axis) : sum(areas, {axis})) * 0.5;
  };
}

/// Central differences of the second order, for steps that may differ; at the ends, of the order asked for.
Value finite_differences(Value y, int axis, Value steps, bool has_curved_ends) {
  const Size count = y.extent(axis) - 1;
  const Value h = steps.rank() == 0 ? broadcast_to(steps, {count}) : steps;
  const auto part = [&](Value x, const Size& start, const Size& length) {
    return slice_axis(x, axis, start, length);
  };
  Shape shape = y.shape();
  shape[axis] = count;
  const Value widths = broadcast(h, shape, {axis});
  const Value slopes = convert(part(y, 1, count) - part(y, 0, count), h.element()) / widths;
  const Value before = part(widths, 0, count - 1);
  const Value after = part(widths, 1, count - 1);
  const Value middle =
      (part(slopes, 0, count - 1) * after + part(slopes, 1, count - 1) * before) / (before + after);
  // A parabola's slope at the ends of an interval has the interval's slope as its mean.
  const auto end = [&](const Size& interval, const Size& neighbour) {
    return has_curved_ends ? part(slopes, interval, 1) * 2 - part(middle, neighbour, 1)
                           : part(slopes, interval, 1);
  };
  return with_shape(concat({end(0, 0), middle, end(count - 1, count - 2)}, axis), y.shape());
}

/// A spacing is a step, or a list of coordinates.
Values gradient(Node& node) {
  const Value y = is_unsigned(node.tensor(0).element()) ? node.operand(0) : operand_or_integers(node, 0);
  const Axes axes = node.has("dim") ? to_axes(node.integers("dim"), y.rank()) : axis_range(0, y.rank());
  const Values spacings =
      node.has("spacing") ? node.tensors("spacing") : Values{scalar(node.graph(), F64, 1)};
  if (spacings.size() != 1 && spacings.size() != axes.size()) fail("the spacings and dims differ in number");
  const bool has_curved_ends = node.integer("edge_order", 1) == 2;
  return map_each(axis_range(0, static_cast<int>(axes.size())), [&](int k) {
    Value steps = spacings[spacings.size() == 1 ? 0 : k];
    if (steps.rank() > 0)
      steps = slice_between(steps, 0, 1, INT64_MAX, 1) - slice_between(steps, 0, 0, -1, 1);
    return finite_differences(y, axes[k], convert(steps, node.operand(0).element()), has_curved_ends);
  });
}

}  // namespace

OperatorTable calculus_operators() {
  return {
      {"trapezoid trapz", trapezoids(false)},
      {"cumulative_trapezoid", trapezoids(true)},
      {"gradient", gradient},
  };
}

}  // namespace ferrule::import::torch
