// Lists of the places at which a condition holds, mostly of a length that is known beforehand.
#include "import/torch/operators.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::flattened;

/// For each axis of `mask`, the indices of its first `count` true elements; -1 where there are fewer.
Values first_indices(Value mask, const Size& count) {
  ir::Graph& graph = mask.graph();
  const Value flat = flattened(mask);
  const Value places =
      select(flat, cumulative(BinaryOp::Add, convert(flat, I64), 0) - 1, size_value(graph, count));
  return map_each(axis_range(0, mask.rank()), [&](int k) {
    const Value none = full(graph, {I64, {count}}, -1);
    return count == 0
               ? none
               : library::put_points(none, {places}, flattened(library::positions_in(mask, k)), std::nullopt);
  });
}

Value nonzero_of_size(Node& node) {
  const Size count = node.size("size");
  const Value fill = size_value(node.graph(), node.size("fill_value", -1));
  if (node.tensor(0).rank() == 0) return full(node.graph(), {I64, {count, 0}}, 0);
  const Value indices = stack(first_indices(cast(node.tensor(0), Bool), count), 1);
  return select(indices < 0, fill, indices);
}

Lowering triangle_indices(bool upper) {
  return [upper](Node& node) {
    const Size rows = node.size("row");
    const Size columns = node.size("col");
    const Size offset = clamp(node.size("offset", 0), -kMaxSize, kMaxSize);
    const Size edge = upper ? offset - 1 : offset;
    const auto triangular = [](const Size& side) { return floor_div(max(side, 0) * (max(side, 0) + 1), 2); };
    const Size lower = triangular(rows + edge) - triangular(edge) - triangular(rows + edge - columns) +
                       triangular(edge - columns);
    const Value mask = library::triangle(full(node.graph(), {Bool, {rows, columns}}, 1),
                                         size_value(node.graph(), offset), upper);
    return stack(first_indices(mask, max(upper ? rows * columns - lower : lower, 0)), 0);
  };
}

Value combinations(Node& node) {
  const Value x = node.tensor(0);
  const int64_t length = node.integer("r", 2);
  const bool repeats = node.flag("with_replacement");
  if (length < 0 || length > 16) fail("combinations of {} are not supported", length);
  if (length == 0) return slice_axis(x, 0, 0, 0);
  Value mask = full(node.graph(), {Bool, Shape(length, x.extent(0))}, 1);
  Size count = 1;
  for (int k = 0; k < length; ++k) {
    count = floor_div(count * (repeats ? x.extent(0) + k : max(x.extent(0) - k, 0)), k + 1);
    if (k > 0)
      mask =
          mask & (library::positions_in(mask, k) - library::positions_in(mask, k - 1) >= (repeats ? 0 : 1));
  }
  return library::take_points(x, {stack(first_indices(mask, count), 1)});
}

Values unique_consecutive(Node& node) {
  const Value x = node.has("dim") ? node.tensor(0) : flattened(node.tensor(0));
  const int axis = to_axis(node.integer("dim", 0), x.rank());
  const Value all = library::positions(node.graph(), x.extent(axis));
  const bool wants_inverse = node.flag("return_inverse");
  const bool wants_counts = node.flag("return_counts");
  if (x.extent(axis) == 0)
    return {x, wants_inverse && !node.has("dim") ? reshape(all, node.tensor(0).shape()) : all, all};
  const Value is_first = equal(all, 0) | reduce(BinaryOp::Or, not_equal(x, take(x, axis, all - 1)),
                                                other_axes(x.rank(), {axis}));
  const Value firsts = library::true_positions(is_first);
  const Value runs = cumulative(BinaryOp::Add, convert(is_first, I64), 0) - 1;
  const Value counts =
      library::put_points(full_like(all, 0), {runs}, integer(node.graph(), I64, 1), BinaryOp::Add);
  return {take(x, axis, firsts),
          !wants_inverse ? Value{} : (node.has("dim") ? runs : reshape(runs, node.tensor(0).shape())),
          wants_counts ? slice_axis(counts, 0, 0, firsts.extent(0)) : Value{}};
}

Value masked_scatter_gradient(Node& node) {
  const Value gradient = flattened(node.tensor(0));
  const Shape shape = node.sizes("sizes");
  const Value mask = flattened(broadcast_to(node.tensor(1), node.tensor(0).shape()));
  const Value places = first_indices(mask, element_count(shape))[0];
  return reshape(select(places < 0, 0, library::take_points(gradient, {places})), shape);
}

}  // namespace

OperatorTable listing_operators() {
  return {
      {"masked_scatter_backward", masked_scatter_gradient},
      {"nonzero_static", nonzero_of_size},
      {"tril_indices", triangle_indices(false)},
      {"triu_indices", triangle_indices(true)},
      {"combinations", combinations},
      {"unique_consecutive unique_dim_consecutive", unique_consecutive},
  };
}

}  // namespace ferrule::import::torch
