#include "library/sliding.hpp"

#include "library/convolution.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

Axes last_axes(Value x, int count) { return axis_range(x.rank() - count, x.rank()); }
Value lowest_like(Value x) {
  return constant(x.graph(), identity_of(for_type(BinaryOp::Max, x.element()), x.element()));
}

/// The high padding that lets the last window fit.
Size reach(const Sliding& form, int k, const Size& extent) {
  if (!form.ceil_mode) return form.high[k];
  const int64_t stride = form.strides[k];
  const Size last = min(ceil_div(extent + form.low[k] + form.high[k] - form.span(k), stride),
                        floor_div(extent + form.low[k] - 1, stride));
  return max(last * stride + form.span(k) - extent - form.low[k], min(form.high[k], 0));
}

/// How many elements of each window along spatial axis `k` lie from `begin` up to `end`.
Value count_inside(Graph& graph, const Sliding& form, int k, const Size& windows, const Size& begin,
                   const Size& end) {
  const Type type{ElementType::I64, {windows, form.window[k]}};
  const Value at = iota(graph, type, 0) * static_cast<double>(form.strides[k]) +
                   iota(graph, type, 1) * static_cast<double>(form.dilations[k]);
  return sum(
      convert((at >= size_value(graph, begin + form.low[k])) & (at < size_value(graph, end + form.low[k])),
              ElementType::I32),
      {1});
}

/// Where each window's first maximum is, given the windows of the values and of their places.
Value place_of_maximum(Value values, Value places, int count) {
  const Axes inner = last_axes(values, count);
  Value wins = equal(values, along(reduce(BinaryOp::Max, values, inner), values, axis_range(0, inner[0])));
  if (is_float(values.element())) wins = wins | is_nan(values);
  const Value beyond = integer(values.graph(), ElementType::I64, INT64_MAX);
  return reduce(BinaryOp::Min, select(wins, broadcast_to(places, values.shape()), beyond), inner);
}

Value spatial_places(Value x, int count) {
  const Shape extents = subrange(x.shape(), x.rank() - count);
  return reshape(positions(x.graph(), element_count(extents)), extents);
}

/// Windows of uneven length along one axis, as [count, longest]. A short one repeats its last element.
struct UnevenWindows {
  UnevenWindows(Graph& graph, const Size& extent, const Size& count) {
    const Value i = positions(graph, count);
    const Value n = size_value(graph, extent);
    const Value m = size_value(graph, count);
    const Value first = i * n / m;
    lengths = ((i + 1) * n + m - 1) / m - first;
    const Value offset =
        iota(graph, {ElementType::I64, {count, min(ceil_div(extent, count) + 1, extent)}}, 1);
    is_inside = offset < along(lengths, offset, {0});
    indices = along(first, offset, {0}) + minimum(offset, along(lengths - 1, offset, {0}));
  }

  Value lengths;
  Value is_inside;
  Value indices;
};

/// As `patches`.
Value adaptive_patches(Value x, const Shape& extents) {
  const int first = x.rank() - static_cast<int>(extents.size());
  for (int k = 0; k < extents.size(); ++k) {
    x = take(x, first + k, UnevenWindows(x.graph(), x.extent(first + k), extents[k]).indices);
    x = move_axis(x, first + k + 1, x.rank() - 1);
  }
  return x;
}

void check_adaptive(Value x, const Shape& extents) {
  if (extents.empty() || extents.size() > x.rank())
    fail("cannot pool {} to {}", to_string(x.type()), to_string(extents));
}

Value convolve_as(Convolution form, Value x, Value kernel, Value bias) {
  form.input = form.kernel = form.output = ConvolutionAxes::features_first(x.rank());
  Value y = convolution(widened(x), widened(kernel), form);
  if (bias) y = y + along(widened(bias), y, {1});
  return convert(y, x.element());
}

void check_kernel(Value x, Value kernel, const Sliding& form, int64_t groups) {
  form.check(x);
  if (kernel.rank() != x.rank() || x.rank() != form.count() + 2 || groups < 1) {
    fail("cannot convolve {} with {} in {} group(s)", to_string(x.type()), to_string(kernel.type()), groups);
  }
}

}  // namespace

void Sliding::check(Value x) const {
  const size_t n = window.size();
  if (n == 0 || n > x.rank() || strides.size() != n || dilations.size() != n || low.size() != n ||
      high.size() != n) {
    fail("the window {}, its strides, dilations and padding must each suit the last axes of {}",
         to_string(window), to_string(x.type()));
  }
  if (std::ranges::min(joined(strides, dilations)) < 1) fail("strides and dilations must be at least 1");
}

Value patches(Value x, const Sliding& form, Value fill) {
  form.check(x);
  const Axes axes = last_axes(x, form.count());
  Shape low(x.rank(), 0);
  Shape high = low;
  for (int k = 0; k < form.count(); ++k) {
    low[axes[k]] = form.low[k];
    high[axes[k]] = reach(form, k, x.extent(axes[k]));
  }
  return windows(pad(x, fill, low, high), axes, form.window, form.strides, form.dilations);
}

Value sum_patches(Value all, const Sliding& form, const Shape& extents) {
  Graph& graph = all.graph();
  const Size count = element_count(extents);
  const Value places =
      patches(reshape(positions(graph, count), extents), form, integer(graph, ElementType::I64, -1));
  const Shape outer = subrange(all.shape(), 0, all.rank() - places.rank());
  const Size rows = element_count(outer);
  const Value columns = transpose(
      reshape(with_shape(all, joined(outer, places.shape())), {rows, element_count(places.shape())}), {1, 0});
  const Value image = scatter(full(graph, {all.element(), {count, rows}}, 0), {0}, {flattened(places)},
                              expand_axes(columns, {1}), BinaryOp::Add, OutOfRange::Drop);
  return reshape(transpose(image, {1, 0}), joined(outer, extents));
}

Value columns_to_image(Value columns, const Sliding& form, const Shape& extents) {
  Graph& graph = columns.graph();
  const int rank = columns.rank();
  if (rank < 2) fail("{} has no columns", to_string(columns.type()));
  const Shape layout =
      patches(full(graph, {ElementType::Bool, extents}, 0), form, scalar(graph, ElementType::Bool, 0))
          .shape();
  const Value by_window =
      move_axis(regroup(columns, rank - 2, rank - 1, {-1, element_count(form.window)}), rank, rank - 1);
  return sum_patches(regroup(by_window, rank - 1, rank + 1, layout), form, extents);
}

Value max_pool(Value x, const Sliding& form) {
  const Value all = patches(x, form, lowest_like(x));
  return reduce(BinaryOp::Max, all, last_axes(all, form.count()));
}

Value max_pool_indices(Value x, const Sliding& form) {
  const Value values = patches(x, form, lowest_like(x));
  const Value beyond = integer(x.graph(), ElementType::I64, INT64_MAX);
  return place_of_maximum(values, patches(spatial_places(x, form.count()), form, beyond), form.count());
}

Value sum_pool(Value x, const Sliding& form) {
  const Value all = patches(x, form, scalar(x.graph(), x.element(), 0));
  return sum(all, last_axes(all, form.count()));
}

Value average_pool(Value x, const Sliding& form, bool counts_padding) {
  Graph& graph = x.graph();
  const Value total = sum_pool(widened(x), form);
  const Shape counts = subrange(total.shape(), total.rank() - form.count());
  Value divisor = integer(graph, ElementType::I32, 1);
  for (int k = 0; k < form.count(); ++k) {
    const Size& extent = x.extent(x.rank() - form.count() + k);
    const Size begin = counts_padding ? -form.low[k] : 0;
    const Size end = counts_padding ? extent + form.high[k] : extent;
    const bool all_count = begin == -form.low[k] && provably_at_most(extent + reach(form, k, extent), end);
    divisor =
        divisor * (all_count ? size_value(graph, form.window[k], ElementType::I32)
                             : broadcast(count_inside(graph, form, k, counts[k], begin, end), counts, {k}));
  }
  return convert(total / broadcast_to(convert(divisor, total.element()), total.shape()), x.element());
}

Value adaptive_average_pool(Value x, const Shape& extents) {
  check_adaptive(x, extents);
  const int count = static_cast<int>(extents.size());
  if (extents == Shape(count, 1)) return expand_axes(mean(x, last_axes(x, count)), last_axes(x, count));
  Value y = widened(x);
  for (int k = 0; k < count; ++k) {
    const int axis = x.rank() - count + k;
    if (floor_mod(x.extent(axis), extents[k]) == 0) {
      y = mean(regroup(y, axis, axis + 1, {extents[k], floor_div(x.extent(axis), extents[k])}), {axis + 1});
      continue;
    }
    const UnevenWindows uneven(x.graph(), x.extent(axis), extents[k]);
    const Value taken = take(y, axis, uneven.indices);
    y = sum(select(along(uneven.is_inside, taken, {axis, axis + 1}), taken, 0), {axis + 1});
    y = y / along(convert(uneven.lengths, y.element()), y, {axis});
  }
  return convert(y, x.element());
}

Values adaptive_max_pool(Value x, const Shape& extents) {
  check_adaptive(x, extents);
  const int count = static_cast<int>(extents.size());
  const Value values = adaptive_patches(x, extents);
  const Value places = place_of_maximum(values, adaptive_patches(spatial_places(x, count), extents), count);
  const int first = x.rank() - count;
  const auto flat = [&](Value a) {
    return regroup(a, first, x.rank(), {element_count(subrange(a.shape(), first))});
  };
  const Value chosen = reshape(take_along(flat(x), first, flat(places)), places.shape());
  return {with_slope_of(reduce(BinaryOp::Max, values, last_axes(values, count)), chosen), places};
}

Value convolve(Value x, Value kernel, Value bias, const Sliding& form, int64_t groups) {
  check_kernel(x, kernel, form, groups);
  return convolve_as({.strides = form.strides,
                      .low = form.low,
                      .high = form.high,
                      .kernel_dilations = form.dilations,
                      .feature_groups = groups},
                     x, kernel, bias);
}

Value convolve_transposed(Value x, Value kernel, Value bias, const Sliding& form, int64_t groups) {
  check_kernel(x, kernel, form, groups);
  const Size inputs = floor_div(kernel.extent(0), groups);
  const Value swapped = move_axis(regroup(kernel, 0, 1, {groups, inputs}), 1, 2);
  const Value turned = reverse(regroup(swapped, 0, 2, {kernel.extent(1) * groups}), axis_range(2, x.rank()));
  Convolution spread{
      .input_dilations = form.strides, .kernel_dilations = form.dilations, .feature_groups = groups};
  for (int k = 0; k < form.count(); ++k) {
    spread.low.push_back(form.span(k) - 1 - form.low[k]);
    spread.high.push_back(form.span(k) - 1 - form.high[k]);
  }
  return convolve_as(spread, x, turned, bias);
}

}  // namespace ferrule::library
