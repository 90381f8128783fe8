#include "library/indexing.hpp"

#include "library/matrices.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

/// Beyond any extent. Exporters write INT64_MAX, or nearly, for "to the end", which arithmetic would
/// overflow.
constexpr int64_t kFar = int64_t{1} << 56;

/// The extent that makes `known` hold as many elements as `whole`.
Size missing_extent(Shape whole, const Shape& known) {
  // Equal extents cancel first, so that the result is plain, and right for an empty batch too.
  Size divisor = 1;
  for (const Size& extent : known) {
    if (const auto same = std::ranges::find(whole, extent); same != whole.end()) {
      whole.erase(same);
    } else {
      divisor *= extent;
    }
  }
  if (divisor == 0) fail("an extent of -1 cannot be worked out beside one of 0");
  return floor_div(element_count(whole), divisor);
}

Size slice_bound(const Size& position, const Size& extent, const Size& lowest, const Size& highest) {
  if (position.is_constant() && position.constant() >= kFar) return highest;
  if (position.is_constant() && position.constant() <= -kFar) return min(lowest, highest);
  return min(max(from_start(position, extent), lowest), highest);
}

Values point_starts(Value x, const Values& indices) {
  if (indices.empty() || indices.size() > x.rank())
    fail("{} cannot take {} indices", to_string(x.type()), indices.size());
  Values starts;
  for (const Value index : indices)
    starts.push_back(from_start(index, x.extent(static_cast<int>(starts.size()))));
  return broadcast_together(starts);
}

Values indices_along(Value x, int axis, Value indices) {
  if (indices.rank() != x.rank()) {
    fail("the indices {} must have as many axes as {}", to_string(indices.type()), to_string(x.type()));
  }
  return map_each(axis_range(0, x.rank()),
                  [&](int k) { return k == axis ? indices : positions_in(indices, k); });
}

void check_image(Value x, int64_t block) {
  if (x.rank() != 4 || block < 1) fail("{} cannot be rearranged in blocks of {}", to_string(x.type()), block);
}

}  // namespace

Value regroup(Value x, int begin, int end, const Shape& extents) {
  return reshape_with_rest(x,
                           joined(joined(subrange(x.shape(), 0, begin), extents), subrange(x.shape(), end)));
}

Value reshape_with_rest(Value x, Shape shape) {
  if (const auto open = std::ranges::find(shape, Size(-1)); open != shape.end()) {
    const Shape known =
        pick(shape, other_axes(static_cast<int>(shape.size()), {static_cast<int>(open - shape.begin())}));
    *open = missing_extent(x.shape(), known);
  }
  return reshape(x, shape);
}

Value tile(Value x, const Shape& repeats) {
  if (repeats.size() != x.rank()) fail("there are {} repeats for {}", repeats.size(), to_string(x.type()));
  Shape paired;
  Shape merged;
  Axes kept;
  for (int k = 0; k < x.rank(); ++k) {
    if (repeats[k] != 1) paired.push_back(repeats[k]);
    kept.push_back(static_cast<int>(paired.size()));
    paired.push_back(x.extent(k));
    merged.push_back(repeats[k] * x.extent(k));
  }
  return reshape(broadcast(x, paired, kept), merged);
}

Value repeat_each(Value x, int axis, const Size& count) {
  if (count == 1) return x;
  Shape paired = x.shape();
  paired.insert(paired.begin() + axis + 1, count);
  return regroup(broadcast(x, paired, other_axes(x.rank() + 1, {axis + 1})), axis, axis + 2,
                 {x.extent(axis) * count});
}

Value with_length(Value x, int axis, const Size& length) {
  if (provably_at_most(length, x.extent(axis))) return slice_axis(x, axis, 0, length);
  Shape high(x.rank(), 0);
  high[axis] = length - x.extent(axis);
  return pad(x, scalar(x.graph(), x.element(), 0), Shape(x.rank(), 0), high);
}

Size from_start(const Size& position, const Size& extent) {
  return position + extent * (1 - at_least(position, 0));
}

Value from_start(Value indices, const Size& extent) {
  if (!is_integer(indices.element())) fail("the indices are {}, not integers", to_string(indices.type()));
  const Value wide = convert(indices, ElementType::I64);
  if (wide.as<Iota>()) return wide;
  const Value from_end = wide + size_value(indices.graph(), extent);
  return select(wide < 0, from_end, wide);
}

Value slice_between(Value x, int axis, const Size& start, const Size& end, int64_t step) {
  if (step == 0) fail("a step is 0");
  step = std::clamp<int64_t>(step, -kMaxSize, kMaxSize);
  const Size& extent = x.extent(axis);
  const Size highest = step > 0 ? extent : extent - 1;
  const Size first = slice_bound(start, extent, 0, highest);
  const Size stop = slice_bound(end, extent, step > 0 ? 0 : -1, highest);
  Size count = max(ceil_div(step > 0 ? stop - first : first - stop, std::abs(step)), 0);
  // That it broadcasts may be too hard to prove.
  if (!count.is_constant() && provably_at_most(start, kMaxSize) && start + 1 == end) count = min(count, 1);
  return slice_axis(x, axis, count == 0 ? 0 : first, count, step);
}

Value slice_at(Value x, int axis, const Size& index) {
  return squeeze(slice_axis(x, axis, from_start(index, x.extent(axis)), 1), {axis});
}

Values split(Value x, int axis, const Shape& lengths) {
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice_axis(x, axis, start, length));
    start += length;
  }
  const Size fills = equals(start, x.extent(axis));
  if (fills == 0)
    fail("the parts add up to {}, but the axis has {}", to_string(start), to_string(x.extent(axis)));
  require(x.graph(), fills, "the parts add up to {0}, but the axis has {1}", {start, x.extent(axis)});
  return parts;
}

Shape equal_lengths(const Size& extent, const Size& length) {
  const Size count = ceil_div(extent, length);
  if (!provably_at_most(1, length) || !count.is_constant()) {
    fail("cannot tell how many parts of {} an axis of {} has; export the model with that size fixed",
         to_string(length), to_string(extent));
  }
  if (count.constant() > limits::kMostSplitParts)
    fail("a split into {} parts passes the limit of {}; reshape the tensor instead", count.constant(),
         limits::kMostSplitParts);
  Shape lengths(count.constant(), length);
  if (!lengths.empty()) lengths.back() = extent - length * (count - 1);
  return lengths;
}

Value replace_slice(Value x, Value update, const Shape& starts, const Dims& strides) {
  Graph& graph = x.graph();
  Axes axes;
  Shape window = update.shape();
  Values firsts;
  for (int k = 0; k < x.rank(); ++k) {
    if (strides[k] != 1 || update.extent(k) != x.extent(k)) axes.push_back(k);
  }
  if (axes.empty()) return update;
  // Each element along a strided axis is a window of its own.
  Axes strided = axes;
  std::erase_if(strided, [&](int k) { return strides[k] == 1; });
  const Shape batch = pick(window, strided);
  for (const int k : axes) {
    Value first = size_value(graph, starts[k]);
    if (const auto place = std::ranges::find(strided, k); place != strided.end()) {
      first = first + iota(graph, {ElementType::I64, batch}, static_cast<int>(place - strided.begin())) *
                          integer(graph, ElementType::I64, strides[k]);
      window[k] = 1;
    }
    firsts.push_back(first);
  }
  update = reshape(transpose(update, joined(strided, other_axes(x.rank(), strided))), joined(batch, window));
  return scatter(x, axes, firsts, update, std::nullopt, OutOfRange::Clamp);
}

Value take_points(Value x, const Values& indices) {
  const Values starts = point_starts(x, indices);
  const Shape rest = subrange(x.shape(), starts.size());
  if (contains(starts[0].shape(), 0))
    return full(x.graph(), {x.element(), joined(starts[0].shape(), rest)}, 0);
  const Value taken = gather(x, axis_range(0, static_cast<int>(starts.size())), starts,
                             joined(Shape(starts.size(), 1), rest));
  return reshape(taken, joined(starts[0].shape(), rest));
}

Value put_points(Value x, const Values& indices, Value updates, std::optional<BinaryOp> combine) {
  const Values starts = point_starts(x, indices);
  const Shape rest = subrange(x.shape(), starts.size());
  const Shape& batch = starts[0].shape();
  if (contains(batch, 0) || contains(x.shape(), 0)) return x;
  updates = reshape(broadcast_to(updates, joined(batch, rest)),
                    joined(joined(batch, Shape(starts.size(), 1)), rest));
  return scatter(x, axis_range(0, static_cast<int>(starts.size())), starts, updates, combine,
                 OutOfRange::Drop);
}

Value take_along(Value x, int axis, Value indices) {
  if (contains(indices.shape(), 0)) return full(x.graph(), {x.element(), indices.shape()}, 0);
  return take_points(x, indices_along(x, axis, indices));
}

Value put_along(Value x, int axis, Value indices, Value updates, std::optional<BinaryOp> combine) {
  if (contains(indices.shape(), 0)) return x;
  if (updates.rank() > 0) updates = slice(updates, Shape(indices.rank(), 0), indices.shape());
  return put_points(x, indices_along(x, axis, indices), updates, combine);
}

Value triangle(Value x, Value offset, bool upper) {
  if (x.rank() < 2) fail("expected matrices, but found {}", to_string(x.type()));
  const Value height = -convert(depth_below_diagonal(x), offset.element());
  return select(upper ? height >= offset : height <= offset, x, 0);
}

Value one_hot(Value indices, int axis, const Size& depth) {
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  const Value wanted =
      broadcast(convert(indices, ElementType::I64), shape, other_axes(indices.rank() + 1, {axis}));
  return equal(wanted, positions_in(wanted, axis));
}

Value depth_to_space(Value x, int64_t block, bool blocks_first) {
  check_image(x, block);
  const Size features = floor_div(x.extent(1), Size(block) * block);
  const Value spread = blocks_first
                           ? transpose(regroup(x, 1, 2, {block, block, features}), {0, 3, 4, 1, 5, 2})
                           : transpose(regroup(x, 1, 2, {features, block, block}), {0, 1, 4, 2, 5, 3});
  return regroup(spread, 2, 6, {x.extent(2) * block, x.extent(3) * block});
}

Value space_to_depth(Value x, int64_t block, bool blocks_first) {
  check_image(x, block);
  const Value blocks =
      regroup(x, 2, 4, {floor_div(x.extent(2), block), block, floor_div(x.extent(3), block), block});
  return regroup(transpose(blocks, blocks_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4}), 1, 4,
                 {x.extent(1) * block * block});
}

}  // namespace ferrule::library
