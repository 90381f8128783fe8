// Operators that join, cut, pad and index along axes.
#include "import/onnx/operators.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "library/padding.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Axes;
using ir::Shape;
using ir::Size;
using ir::Value;
using library::from_start;
using library::positions_in;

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
  return library::split(x, axis, lengths);
}

Value slice_axes(Node& node) {
  Value x = node.input(0);
  const auto list = [&](std::string_view name, int position) {
    if (node.has_input(position)) return library::flattened(node.input(position));
    const Dims numbers = node.integers(name, {});
    return constant(node.graph(), Tensor::from_integers(ElementType::I64, {std::ssize(numbers)}, numbers));
  };
  const Value starts = list("starts", 1);
  const Value ends = list("ends", 2);
  if (!starts.extent(0).is_constant()) node.sizes(1);
  const int64_t count = starts.extent(0).constant();
  Axes axes = to_axes(node.integers_from("axes", 3), x.rank());
  if (axes.empty()) axes = ir::axis_range(0, static_cast<int>(std::min<int64_t>(count, x.rank())));
  const Dims steps = node.has_input(4) ? node.known_integers(4) : Dims(axes.size(), 1);
  if (count != axes.size() || ends.extent(0) != count || steps.size() != axes.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }
  for (int k = 0; k < axes.size(); ++k) {
    const auto bound = [&](Value all) {
      return node.context().finder.slice_bound(all, k, x.extent(axes[k]), steps[k]);
    };
    const Size start = bound(starts);
    x = library::slice_between(x, axes[k], start, bound(ends), steps[k]);
  }
  return x;
}

Value gather_along(Node& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const int axis = to_axis(node.integer("axis", 0), x.rank());
  const Size& extent = x.extent(axis);
  std::optional<Shape> known = node.try_sizes(1);
  if (!known || std::ranges::any_of(*known, library::depends_on_data))
    return take(x, axis, from_start(indices, extent));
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

std::optional<ir::BinaryOp> scatter_reduction(Node& node) {
  using enum ir::BinaryOp;
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (name == "none") return std::nullopt;
  return std::map<std::string_view, ir::BinaryOp>{{"add", Add}, {"mul", Multiply}, {"max", Max}, {"min", Min}}
      .at(name);
}

Value scatter_elements(Node& node) {
  return library::put_along(node.input(0), node.axis(0), node.input(1), node.input(2),
                            scatter_reduction(node));
}

/// One index for each leading axis of the data: those of the batch, then those along the last axis of
/// input 1.
ir::Values points(Node& node, int64_t batch_axes) {
  const Value indices = node.input(1);
  const int last = indices.rank() - 1;
  if (last < batch_axes || batch_axes < 0 || !provably_at_most(indices.extent(last), node.input(0).rank()) ||
      !indices.extent(last).is_constant() || indices.extent(last) == 0) {
    fail("{} cannot index {}", to_string(indices.type()), to_string(node.input(0).type()));
  }
  const ir::Values named = map_each(ir::axis_range(0, static_cast<int>(indices.extent(last).constant())),
                                    [&](int k) { return library::slice_at(indices, last, k); });
  return joined(map_each(ir::axis_range(0, static_cast<int>(batch_axes)),
                         [&](int k) { return positions_in(named[0], k); }),
                named);
}

Value write_to_cache(Node& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int axis = node.axis(-2);
  if (axis == 0 || update.rank() != cache.rank())
    fail("cannot write {} along axis {} of {}", to_string(update.type()), axis, to_string(cache.type()));
  const ir::Type type{ElementType::I64, subrange(update.shape(), 0, axis + 1)};
  ir::Values indices =
      map_each(ir::axis_range(0, axis + 1), [&](int k) { return iota(node.graph(), type, k); });
  if (node.has_input(2)) indices[axis] = indices[axis] + broadcast(node.input(2), type.shape, {0});
  if (node.choice("mode", {"linear", "circular"}) == "circular")
    indices[axis] = indices[axis] % size_value(node.graph(), cache.extent(axis));
  return library::put_points(cache, indices, update, std::nullopt);
}

Value reverse_sequences(Node& node) {
  const Value x = node.input(0);
  const int time_axis = to_axis(node.integer("time_axis", 0), x.rank());
  const Value lengths = library::along(node.input(1), x, {to_axis(node.integer("batch_axis", 1), x.rank())});
  const Value time = positions_in(x, time_axis);
  return library::take_along(x, time_axis, select(time < lengths, lengths - 1 - time, time));
}

Value crop_or_pad_centre(Node& node) {
  const Value x = node.input(0);
  const Axes axes = node.has("axes") ? to_axes(node.integers("axes"), x.rank()) : ir::axis_range(0, x.rank());
  const Shape extents = node.sizes(1);
  if (extents.size() != axes.size()) fail("there are {} extents for {} axes", extents.size(), axes.size());
  Shape low(x.rank(), 0);
  Shape high = low;
  for (int k = 0; k < axes.size(); ++k) {
    const Size growth = extents[k] - x.extent(axes[k]);
    low[axes[k]] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    high[axes[k]] = growth - low[axes[k]];
  }
  return pad(x, scalar(node.graph(), x.element(), 0), low, high);
}

Value triangle(Node& node) {
  const Value offset = node.has_input(1) ? node.scalar_input(1) : integer(node.graph(), ElementType::I32, 0);
  return library::triangle(node.input(0), offset, node.flag("upper", true));
}

Value one_hot(Node& node) {
  const Value indices = convert(node.input(0), ElementType::I64);
  const Size depth = is_integer(node.input(1).element())
                         ? node.size(1)
                         : std::clamp<int64_t>(node.known_integer(1), 0, ir::kMaxSize);
  const int axis = to_axis(node.integer("axis", -1), indices.rank() + 1);
  const Value choices = node.input_of_rank(2, 1);
  return select(library::one_hot(from_start(indices, depth), axis, depth), library::slice_at(choices, 0, 1),
                library::slice_at(choices, 0, 0));
}

}  // namespace

OperatorTable indexing_operators() {
  return {
      {"Concat", 4, concatenate},
      {"Split", 2, split},
      {"Slice", 1, slice_axes},
      {"Gather", 1, gather_along},
      {"GatherElements", 11,
       [](Node& node) { return library::take_along(node.input(0), node.axis(0), node.input(1)); }},
      {"GatherND", 11,
       [](Node& node) {
         return library::take_points(node.input(0), points(node, node.integer("batch_dims", 0)));
       }},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11,
       [](Node& node) {
         return library::put_points(node.input(0), points(node, 0), node.input(2), scatter_reduction(node));
       }},
      {"TensorScatter", 24, write_to_cache},
      {"ReverseSequence", 10, reverse_sequences},
      {"Pad", 2, pad_axes},
      {"CenterCropPad", 18, crop_or_pad_centre},
      {"Trilu", 14, triangle},
      {"OneHot", 9, one_hot},
  };
}

}  // namespace ferrule::import::onnx
