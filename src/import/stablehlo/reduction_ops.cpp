// Reductions, over whole axes and over windows.
#include "import/stablehlo/regions.hpp"
#include "ir/verifier.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;

/// Sliding windows, with one entry of each list for every axis.
struct Window {
  Shape extents;
  Dims strides;
  Dims base_dilations;
  Dims dilations;
  Shape low;
  Shape high;

  void set_padding(const Shape& pairs) {
    for (size_t k = 0; k < pairs.size(); ++k) (k % 2 == 0 ? low : high).push_back(pairs[k]);
  }

  /// The axes along which windows are more than single elements, one after another.
  Axes sliding_axes() const {
    Axes axes = axis_range(0, static_cast<int>(extents.size()));
    std::erase_if(axes, [&](int k) { return extents[k] == 1 && strides[k] == 1; });
    return axes;
  }

  /// `x` with one more last axis for each sliding one.
  Value over(Value x, Value fill) const {
    const Axes axes = sliding_axes();
    x = pad(x, fill, low, high,
            map_each(base_dilations, [](int64_t dilation) { return (Size(dilation) - 1).constant(); }));
    return windows(x, axes, pick(extents, axes), pick(strides, axes), pick(dilations, axes));
  }
};

Window static_window(const Site& site, size_t rank) {
  Window window{to_shape(site.integers("window_dimensions", rank, 1)),
                site.integers("window_strides", rank, 1), site.integers("base_dilations", rank, 1),
                site.integers("window_dilations", rank, 1)};
  window.set_padding(to_shape(site.integers("padding", 2 * rank, 0)));
  return window;
}

Window dynamic_window(const Site& site, size_t first, size_t rank) {
  const auto fixed = [&](size_t position) {
    const Shape sizes = site.sizes(site.operand(first + position), rank);
    if (!is_static(sizes))
      fail("strides and dilations must not depend on symbolic sizes; export with those fixed");
    return to_dims(sizes);
  };
  Window window{site.sizes(site.operand(first), rank), fixed(1), fixed(2), fixed(3)};
  window.set_padding(site.sizes(site.operand(first + 4), 2 * rank));
  return window;
}

/// Running sums and the like are written as windows as long as their axis, which would take quadratic time.
Value as_cumulative(const Window& window, BinaryOp op, Value x) {
  const Axes axes = window.sliding_axes();
  const Dims ones(x.rank(), 1);
  if (axes.size() != 1 || window.strides != ones || window.base_dilations != ones || window.dilations != ones)
    return {};
  const int axis = axes[0];
  const Shape none(x.rank(), 0);
  Shape reach = none;
  reach[axis] = x.extent(axis) - 1;
  if (window.extents[axis] != x.extent(axis)) return {};
  if (window.low == reach && window.high == none) return cumulative(op, x, axis);
  return window.low == none && window.high == reach ? cumulative(op, x, axis, true) : Value{};
}

/// The first `count` operands are the inputs, and the next `count` their initial values.
Values reduce_windows(const Site& site, size_t count, const Window& window) {
  const ScalarFunction combine(site, 0);
  const Values initial = subrange(site.operands, count, 2 * count);
  if (const auto op = combine.as_binary(); op && is_reducer(*op) && is_identity(initial[0], *op)) {
    if (const Value running = as_cumulative(window, *op, combine.promoted({site.operand(0)})[0]))
      return {running};
  }
  Values all;
  for (size_t i = 0; i < count; ++i) all.push_back(window.over(site.operand(i), initial[i]));
  return combine.reduce(all, initial, axis_range(site.operand(0).rank(), all[0].rank()));
}

size_t input_count(const Site& site, size_t other_operands = 0) {
  const size_t count = site.result_types().size();
  if (count == 0 || site.operands.size() != 2 * count + other_operands)
    fail("it needs an input and an initial value for each result");
  return count;
}

Values lower_reduce(Site& site) {
  const size_t count = input_count(site);
  Axes axes = site.axes("dimensions", site.operand(0).rank());
  std::ranges::sort(axes);
  return ScalarFunction(site, 0).reduce(subrange(site.operands, 0, count), subrange(site.operands, count),
                                        axes);
}

Values lower_reduce_window(Site& site) {
  return reduce_windows(site, input_count(site), static_window(site, site.operand(0).rank()));
}

Values lower_dynamic_reduce_window(Site& site) {
  const size_t count = input_count(site, 5);
  return reduce_windows(site, count, dynamic_window(site, 2 * count, site.operand(0).rank()));
}

/// Finds the position of the element that each window selects, never one of the padding, and scatters to it.
Value lower_select_and_scatter(Site& site) {
  Graph& graph = site.graph();
  const Value x = site.operand(0);
  const Window window = static_window(site, x.rank());
  const Size count = element_count(x.shape());
  const Value nowhere = integer(graph, ElementType::I64, -1);
  const Value zero = scalar(graph, x.element(), 0);
  const Value values = window.over(x, zero);
  const Value positions =
      window.over(reshape(iota(graph, {ElementType::I64, {count}}, 0), x.shape()), nowhere);
  const ScalarFunction prefers_first(site, 0);
  const Values chosen =
      fold({values, positions}, {zero, nowhere}, axis_range(x.rank(), values.rank()), [&](const Values& v) {
        const Value is_preferred = prefers_first.map({v[0], v[2]})[0];
        const Value has_no_rival = v[3] < 0;
        const Value keeps = has_no_rival | (is_preferred & (v[1] >= 0));
        return Values{select(keeps, v[0], v[2]), select(keeps, v[1], v[3])};
      });
  if (!is_scalar_region(*chosen[0].node->regions[0]))
    fail("its selection must work on scalars, with no loop or branch");
  const Value start = broadcast(site.operand(2), {count}, {});
  const Value source = expand_axes(site.operand(1), {x.rank()});
  return reshape(scatter_with(ScalarFunction(site, 1), {start}, {0}, {chosen[1]}, {source})[0], x.shape());
}

}  // namespace

void add_reduction_ops(OpTable& table) {
  table.ops.insert({
      {"reduce", lower_reduce},
      {"reduce_window", lower_reduce_window},
      {"select_and_scatter", single(lower_select_and_scatter)},
  });
  table.custom_calls.insert({"stablehlo.dynamic_reduce_window", lower_dynamic_reduce_window});
}

}  // namespace ferrule::import::stablehlo
