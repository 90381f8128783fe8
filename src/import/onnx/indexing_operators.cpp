// Operators that join, cut, pad and index along axes.
#include "import/onnx/operators.hpp"
#include "library/padding.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Axes;
using ir::Shape;
using ir::Size;
using ir::Value;

/// Beyond any extent. Exporters write INT64_MAX, or nearly, for "to the end", which arithmetic would
/// overflow.
constexpr int64_t kFar = int64_t{1} << 56;

/// A negative position counts from the end.
Size from_start(const Size& position, const Size& extent) {
  return position + extent * (1 - at_least(position, 0));
}

Value concatenate(Node& node) {
  return concat(node.inputs(), to_axis(node.integer("axis"), node.input(0).rank()));
}

ir::Values split(Node& node) {
  const Value x = node.input(0);
  const int axis = to_axis(node.integer("axis", 0), x.rank());
  Shape lengths = node.sizes_from("split", 1);
  const int64_t count = node.integer("num_outputs", node.output_count());
  if (count != node.output_count())
    fail("{} parts are asked for, but {} are named", count, node.output_count());
  if (lengths.empty() && count > 0) {
    const Size length = ceil_div(x.extent(axis), count);
    lengths.assign(count - 1, length);
    lengths.push_back(x.extent(axis) - length * (count - 1));
  }
  ir::Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice_axis(x, axis, start, length));
    start += length;
  }
  node.require(equals(start, x.extent(axis)), "the parts add up to {0}, but the axis has {1}",
               {start, x.extent(axis)});
  return parts;
}

Size slice_bound(const Size& position, const Size& extent, const Size& lowest, const Size& highest) {
  if (position.is_constant() && position.constant() >= kFar) return highest;
  if (position.is_constant() && position.constant() <= -kFar) return min(lowest, highest);
  return min(max(from_start(position, extent), lowest), highest);
}

Value slice_between(Value x, int axis, const Size& start, const Size& end, int64_t step) {
  if (step == 0) fail("a step is 0");
  step = std::clamp<int64_t>(step, -ir::kMaxSize, ir::kMaxSize);
  const Size& extent = x.extent(axis);
  const Size highest = step > 0 ? extent : extent - 1;
  const Size first = slice_bound(start, extent, 0, highest);
  const Size stop = slice_bound(end, extent, step > 0 ? 0 : -1, highest);
  const Size count = max(ceil_div(step > 0 ? stop - first : first - stop, std::abs(step)), 0);
  return slice_axis(x, axis, count == 0 ? 0 : first, count, step);
}

Value slice_axes(Node& node) {
  Value x = node.input(0);
  const Shape starts = node.sizes_from("starts", 1);
  const Shape ends = node.sizes_from("ends", 2);
  Axes axes = to_axes(node.integers_from("axes", 3), x.rank());
  if (axes.empty()) axes = ir::axis_range(0, std::min(static_cast<int>(starts.size()), x.rank()));
  const Dims steps = node.has_input(4) ? node.known_integers(4) : Dims(axes.size(), 1);
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }
  for (int k = 0; k < axes.size(); ++k) x = slice_between(x, axes[k], starts[k], ends[k], steps[k]);
  return x;
}

Value gather_along(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  if (!is_integer(indices.element())) fail("the indices are {}, not integers", to_string(indices.type()));
  const int axis = to_axis(node.integer("axis", 0), x.rank());
  const Size& extent = x.extent(axis);
  std::optional<Shape> known = node.try_sizes(1);
  if (!known) {
    const Value wide = convert(indices, ElementType::I64);
    const Value from_end = wide + size_value(node.graph(), extent);
    return take(x, axis, select(wide < 0, from_end, wide));
  }
  for (Size& index : *known) {
    node.require(at_least(index, -extent) * at_least(extent - 1, index),
                 "the index {0} is outside an axis of {1}", {index, extent});
    index = from_start(index, extent);
  }
  if (known->size() != 1) {
    return take(x, axis, size_tensor(node.graph(), *known, to_dims(indices.shape()), ElementType::I64));
  }
  return reshape(
      slice_axis(x, axis, known->front(), 1),
      joined(joined(subrange(x.shape(), 0, axis), indices.shape()), subrange(x.shape(), axis + 1)));
}

Value pad_axes(Node& node) {
  const Value x = node.input(0);
  const Shape pads = node.sizes_from("pads", 1);
  const Axes axes =
      node.has_input(3) ? to_axes(node.known_integers(3), x.rank()) : ir::axis_range(0, x.rank());
  if (pads.size() != 2 * axes.size()) fail("there are {} pads for {} axes", pads.size(), axes.size());
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  for (int k = 0; k < axes.size(); ++k) {
    low[axes[k]] = pads[k];
    high[axes[k]] = pads[axes.size() + k];
  }
  const double fill = node.number("value", 0);
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  if (mode == "edge") return library::extend(x, low, high, library::Extension::Edge);
  if (mode == "reflect") return library::extend(x, low, high, library::Extension::Reflect);
  if (mode == "wrap") return library::extend(x, low, high, library::Extension::Wrap);
  return pad(x, node.has_input(2) ? node.scalar_input(2) : scalar(node.graph(), x.element(), fill), low,
             high);
}

}  // namespace

OperatorTable indexing_operators() {
  return {
      {"Concat", 4, concatenate},  {"Split", 2, split},  {"Slice", 1, slice_axes},
      {"Gather", 1, gather_along}, {"Pad", 2, pad_axes},
  };
}

}  // namespace ferrule::import::onnx
