// Rules for Gather and Scatter: what is known about the starts leaves the data path.
#include "optimize/folder.hpp"
#include "optimize/progressions.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A start that counts through elements of its axis along an axis of the batch, on which no other depends.
/// That is how `x[1::2]` is often exported, and an index that is expanded over the features.
struct Range {
  int start;  ///< Its position among the starts.
  int batch_axis;
  Size first;
  Size count;
  int64_t step;

  Size last() const { return first + (count - 1) * step; }
};

std::optional<Range> range_at(Folder& folder, Value x, const Axes& axes, const Values& starts,
                              const Shape& window, int k) {
  if (window[axes[k]] != 1) return std::nullopt;
  const std::optional<Progression> indices = progression_of(folder, starts[k]);
  if (!indices || !indices->step.is_constant() || indices->step == 0) return std::nullopt;
  for (int other = 0; other < starts.size(); ++other) {
    if (other != k && !is_uniform_along(starts[other], indices->axis)) return std::nullopt;
  }
  const Range range{k, indices->axis, indices->first, starts[k].extent(indices->axis),
                    indices->step.constant()};
  const Size& extent = x.extent(axes[k]);
  const bool rises = range.step > 0;
  const bool fits_type = starts[k].element() == ElementType::I64 || provably_at_most(extent, INT32_MAX);
  if (!fits_type || !provably_at_most(0, rises ? range.first : range.last()) ||
      !provably_at_most((rises ? range.last() : range.first) + 1, extent))
    return std::nullopt;
  return range;
}

/// The transpose that exchanges two axes.
Transpose exchange(int rank, int a, int b) {
  Axes order = axis_range(0, rank);
  std::swap(order[a], order[b]);
  return {order};
}

Shape with_extent(Shape shape, int axis, const Size& extent) {
  shape[axis] = extent;
  return shape;
}

Value gather_from_slice(Folder& folder, const Node& node, Gather op, const Range& range) {
  const Value x = node.operands[0];
  const Shape& shape = node.types[0].shape;
  const int axis = op.axes[range.start];
  const int batch_rank = node.types[0].rank() - x.rank() - 1;  // Without the range's axis.
  const int rank = batch_rank + x.rank();
  op.window[axis] = range.count;
  const Axes others = other_axes(static_cast<int>(op.axes.size()), {range.start});
  Slice slice{with_extent(Shape(x.rank(), 0), axis, range.first),
              others.empty() ? op.window : with_extent(x.shape(), axis, range.count), Dims(x.rank(), 1)};
  slice.strides[axis] = range.step;
  Value taken = folder.make(slice, {x});
  if (others.empty()) {
    const Shape batch = pick(shape, other_axes(batch_rank + 1, {range.batch_axis}));
    taken = folder.broadcast(taken, joined(batch, op.window), axis_range(batch_rank, rank));
  } else {
    op.axes = pick(op.axes, others);
    taken = folder.make(op, joined({taken}, map_each(others, [&](int k) {
                                     return first_along(folder, node.operands[1 + k], range.batch_axis);
                                   })));
  }
  Axes order = other_axes(rank, {batch_rank + axis});
  order.insert(order.begin() + range.batch_axis, batch_rank + axis);
  return folder.reshape(folder.make(Transpose{order}, {taken}), shape);
}

/// Updates that lie a step apart fill one column of the axis, once that is cut into rows of a step.
Value scatter_in_windows(Folder& folder, const Node& node, Scatter op, Range range) {
  const Value x = node.operands[0];
  const int axis = op.axes[range.start];
  const int64_t step = std::abs(range.step);
  if (floor_mod(x.extent(axis), step) != 0) return {};
  Value updates = node.operands[1];
  if (range.step < 0) {
    Slice reversed{with_extent(Shape(updates.rank(), 0), range.batch_axis, range.count - 1), updates.shape(),
                   Dims(updates.rank(), 1)};
    reversed.strides[range.batch_axis] = -1;
    updates = folder.make(reversed, {updates});
    range.first = range.last();
  }
  const int batch_rank = updates.rank() - x.rank();
  updates = folder.make(exchange(updates.rank(), range.batch_axis, batch_rank + axis), {updates});
  const Shape batch = pick(updates.shape(), other_axes(batch_rank, {range.batch_axis}));
  Shape window = subrange(updates.shape(), batch_rank);
  const auto everywhere = [&](const Size& start) {
    return folder.broadcast(folder.make(SizeValue{start}), batch);
  };
  Values starts;
  for (int k = 0; k < op.axes.size(); ++k) {
    starts.push_back(k == range.start ? everywhere(floor_div(range.first, step))
                                      : first_along(folder, node.operands[2 + k], range.batch_axis));
  }
  Shape rows = x.shape();
  if (step > 1) {
    rows[axis] = floor_div(rows[axis], step);
    rows.insert(rows.begin() + axis + 1, step);
    window.insert(window.begin() + axis + 1, 1);
    op.axes = joined(map_each(op.axes, [&](int k) { return k > axis ? k + 1 : k; }), {axis + 1});
    starts.push_back(everywhere(floor_mod(range.first, step)));
  }
  return folder.make(
      op, joined({folder.reshape(x, rows), folder.reshape(updates, joined(batch, window))}, starts));
}

Value as_slice(Folder& folder, const Node& node, const Gather& op) {
  const Value x = node.operands[0];
  Shape starts(x.rank(), 0);
  for (int k = 0; k < op.axes.size(); ++k) {
    const Size last = x.extent(op.axes[k]) - op.window[op.axes[k]];
    if (last == 0) continue;
    const auto start = folder.sizes(node.operands[1 + k]);
    if (!start) return {};
    starts[op.axes[k]] = min(max(start->front(), 0), last);
  }
  return folder.make(Slice{starts, op.window, Dims(x.rank(), 1)}, {x});
}

bool is_zero(Value start) { return splat_of(start) != nullptr && splat_of(start)->integer_at(0) == 0; }

/// Drops the starts that are as good as 0, as long as one is left to give the batch its shape.
template <class Indexing>
Value without_idle_starts(Folder& folder, const Node& node, Indexing op, const Shape& window, bool clamps) {
  const size_t first = node.operands.size() - op.axes.size();
  std::vector<int> kept = axis_range(0, static_cast<int>(op.axes.size()));
  std::erase_if(kept, [&](int k) {
    return is_zero(node.operands[first + k]) ||
           (clamps && window[op.axes[k]] == node.operands[0].extent(op.axes[k]));
  });
  if (kept.empty() || kept.size() == op.axes.size()) return {};
  op.axes = pick(op.axes, kept);
  return folder.make(op,
                     joined(subrange(node.operands, 0, first), pick(subrange(node.operands, first), kept)));
}

Value simplify_gather(Folder& folder, const Node& node, const Gather& op) {
  const Value x = node.operands[0];
  const Type& type = node.types[0];
  if (x.as<Broadcast>() && x.operand(0).rank() == 0) return folder.broadcast(x.operand(0), type.shape);
  if (const Value fewer = without_idle_starts(folder, node, op, op.window, true)) return fewer;
  if (element_count(subrange(type.shape, 0, type.rank() - x.rank())) == 1) return as_slice(folder, node, op);
  for (int k = 0; k < op.axes.size(); ++k) {
    if (const auto range = range_at(folder, x, op.axes, subrange(node.operands, 1), op.window, k))
      return gather_from_slice(folder, node, op, *range);
  }
  return {};
}

Value simplify_scatter(Folder& folder, const Node& node, const Scatter& op) {
  const Value x = node.operands[0];
  const Value updates = node.operands[1];
  const bool clamps = op.out_of_range == OutOfRange::Clamp;
  if (contains(updates.shape(), 0)) return x;
  const Values starts = subrange(node.operands, 2);
  if (updates.type() == x.type() && (clamps || std::ranges::all_of(starts, is_zero)))
    return op.combine ? folder.binary(*op.combine, x, updates) : updates;
  const Shape window = subrange(updates.shape(), updates.rank() - x.rank());
  if (const Value fewer = without_idle_starts(folder, node, op, window, clamps)) return fewer;
  // Only the last axis along which the updates move: windows along an earlier one would be columns.
  int last = -1;
  for (int k = 0; k < op.axes.size(); ++k) {
    const bool moves = !starts[k].as<Broadcast>() || starts[k].operand(0).rank() > 0;
    if (moves && (last < 0 || op.axes[k] > op.axes[last])) last = k;
  }
  const auto range = last < 0 ? std::nullopt : range_at(folder, x, op.axes, starts, window, last);
  return range ? scatter_in_windows(folder, node, op, *range) : Value{};
}

}  // namespace

Value simplify_indexing(Folder& folder, const Node& node) {
  if (const auto* op = node.as<Gather>()) return simplify_gather(folder, node, *op);
  return node.as<Scatter>() ? simplify_scatter(folder, node, *node.as<Scatter>()) : Value{};
}

}  // namespace ferrule::optimize
