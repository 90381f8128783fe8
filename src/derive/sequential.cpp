#include "derive/sequential.hpp"

#include "derive/batch.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

Values fold_in_loop(const Node& node, const Axes& axes) {
  const size_t count = node.types.size();
  const Shape shape = node.operands[0].shape();
  const Size steps = element_count(pick(shape, axes));
  const Size width = element_count(node.types[0].shape);
  const Axes order = joined(axes, other_axes(static_cast<int>(shape.size()), axes));
  const Values rows = map_each(subrange(node.operands, 0, count),
                               [&](Value x) { return reshape(transpose(x, order), {steps, width}); });
  Values state = map_each(subrange(node.operands, count), [&](Value x) { return broadcast(x, {width}, {}); });
  if (steps != 0) {
    state = repeat(*node.graph, steps, state, [&](Value step, const Values& totals) {
      const Values arguments = joined(totals, map_each(rows, [&](Value x) { return take(x, 0, step); }));
      const Batch batch{*node.graph, width};
      const auto results =
          batch.map(*node.regions[0], map_each(arguments, [](Value x) { return Batched{x, 0}; }));
      return map_each(results, [&](const Batched& result) { return batch.at(result, 0); });
    });
  }
  return map_each(state, [&](Value x) { return reshape(x, node.types[0].shape); });
}

Value cumulative_in_loop(Value x, const Cumulative& op) {
  Graph& graph = x.graph();
  const Size count = x.extent(op.axis);
  if (count == 0) return x;
  const Value rows = move_axis(op.reverse ? reverse(x, {op.axis}) : x, op.axis, 0);
  const Value start =
      broadcast(constant(graph, identity_of(op.op, x.element())), subrange(rows.shape(), 1), {});
  const Values last = repeat(graph, count, {start, full_like(rows, 0)}, [&](Value step, const Values& state) {
    const Value total = binary(op.op, state[0], take(rows, 0, step));
    return Values{total, put(state[1], 0, step, total)};
  });
  const Value result = move_axis(last[1], 0, op.axis);
  return op.reverse ? reverse(result, {op.axis}) : result;
}

Values scatter_in_loop(const Node& node, const Scatter& op) {
  const Shape window = window_of(node);
  const Value updates = node.operands[1];
  const Size count = element_count(subrange(updates.shape(), 0, updates.rank() - window.size()));
  if (count == 0) return {node.operands[0]};
  const Value rows = reshape(updates, joined({count}, window));
  const Values all_starts =
      map_each(subrange(node.operands, 2), [&](Value x) { return reshape(x, {count}); });
  return repeat(*node.graph, count, {node.operands[0]}, [&](Value step, const Values& state) {
    const Values starts = map_each(all_starts, [&](Value x) { return take(x, 0, step); });
    const Value old = gather(state[0], op.axes, starts, window);
    const Value combined = binary(*op.combine, old, take(rows, 0, step));
    return Values{scatter(state[0], op.axes, starts, combined, std::nullopt, op.out_of_range)};
  });
}

}  // namespace

bool needs_loop(const Node& node) {
  using enum BinaryOp;
  if (const auto* op = node.as<Cumulative>()) return op->op != Add;
  if (const auto* op = node.as<Scatter>())
    return op->combine && !contains(std::vector{Add, Subtract, Max, Min}, *op->combine);
  return node.as<Fold>() != nullptr;
}

const Region* as_loop(const Node& node) {
  return node.graph->make_region({}, [&](const Values& /*none*/) {
    if (const auto* op = node.as<Cumulative>()) return Values{cumulative_in_loop(node.operands[0], *op)};
    if (const auto* op = node.as<Scatter>()) return scatter_in_loop(node, *op);
    return fold_in_loop(node, node.as<Fold>()->axes);
  });
}

Shape window_of(const Node& scatter) {
  const Value updates = scatter.operands[1];
  return subrange(updates.shape(), updates.rank() - scatter.operands[0].rank());
}

Value shifted(Value x, int axis, int64_t distance, double fill) {
  Shape low(x.rank(), 0);
  Shape high = low;
  low[axis] = distance;
  high[axis] = -distance;
  return pad(x, scalar(x.graph(), x.element(), fill), low, high);
}

}  // namespace ferrule::derive
