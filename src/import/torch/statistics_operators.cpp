// Medians, quantiles, histograms and sums over segments.
#include "import/torch/arguments.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/ranking.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

/// The subject in increasing order along "dim", which becomes the last axis; with no "dim", as one list.
struct Sorted {
  explicit Sorted(Node& node) : axes(reduced_axes(node)) {
    const Value x = node.subject();
    const Value rows = node.has("dim") ? move_axis(x, node.axis("dim"), x.rank() - 1) : flattened(x);
    last = rows.rank() - 1;
    ranking = sort_with_indices(rows, last, false);
    length = size_value(node.graph(), rows.extent(last));
    numbers = sum(convert(~is_nan(rows), I64), {last});
  }

  /// The value and the index at one position in each row.
  Values at(Node& node, Value position) const {
    return map_each(Values{ranking.values, ranking.indices}, [&](Value all) {
      return kept(node, squeeze(take_along(all, last, expand_axes(position, {last})), {last}), axes);
    });
  }

  Axes axes;
  int last;
  Ranking ranking;
  Value length;
  Value numbers;  ///< How many of each row are not NaN. They come first.
};

/// The lower of two middle elements.
Lowering median(bool skips_nan) {
  return [skips_nan](Node& node) -> Values {
    if (!node.has("dim") && element_count(node.tensor(0).shape()) == 0)
      return {scalar(node.graph(), F32, kNaN)};
    const Sorted sorted(node);
    const Value middle = (select(sorted.numbers > 0, sorted.numbers, sorted.length) - 1) / 2;
    Values results =
        sorted.at(node, skips_nan ? middle : select(sorted.numbers < sorted.length, sorted.numbers, middle));
    if (node.has("dim") || !is_float(results[0].element())) return results;
    // With no index to name one of equal elements, they share the slope.
    const Value x = library::widened(flattened(node.subject()));
    const Value is_median = equal(x, convert(reshape(results[0], {}), x.element()));
    const Value mean =
        sum(select(is_median, x, 0), {0}) / maximum(sum(convert(is_median, x.element()), {0}), 1);
    return {
        library::with_slope_of(results[0], reshape(convert(mean, results[0].element()), results[0].shape()))};
  };
}

/// The smallest of the most frequent elements, where it last stands.
Values most_frequent(Node& node) {
  const int axis = node.axis("dim", -1);
  const auto [values, indices] = sort_with_indices(node.subject(), axis, false);
  const Value places = positions_in(values, axis);
  const Value is_first = not_equal(values, take_along(values, axis, maximum(places - 1, 0)));
  const Value runs = places - cumulative(BinaryOp::Max, select(is_first, places, 0), axis);
  const Value best = expand_axes(arg_extreme(BinaryOp::Max, runs, axis, Tie::First), {axis});
  return map_each(Values{values, indices}, [&](Value all) {
    return kept(node, squeeze(take_along(all, axis, best), {axis}), {axis});
  });
}

Lowering quantile(bool skips_nan) {
  return [skips_nan](Node& node) {
    const Sorted sorted(node);
    const Value q = node.operand("q");
    const Shape shape = joined(sorted.numbers.shape(), {element_count(q.shape())});
    const Value numbers = broadcast(sorted.numbers, shape, axis_range(0, sorted.last));
    Value rank = broadcast_to(flattened(q), shape) * convert(maximum(numbers - 1, 0), q.element());
    if (!skips_nan) rank = select(numbers < sorted.length, convert(sorted.length - 1, q.element()), rank);
    const auto at = [&](Value place) {
      return convert(take_along(sorted.ranking.values, sorted.last, convert(place, I64)), q.element());
    };
    const std::string_view way =
        node.choice("interpolation", {"linear", "lower", "higher", "midpoint", "nearest"});
    Value y =
        at(way == "higher" ? ceil(rank) : (way == "nearest" ? unary(UnaryOp::RoundEven, rank) : floor(rank)));
    if (way == "linear" || way == "midpoint") {
      const Value above = at(ceil(rank));
      const Value weight = way == "linear" ? rank - floor(rank) : full_like(rank, 0.5);
      y = select(weight < 0.5, y + weight * (above - y), above - (above - y) * (1 - weight));
    }
    const Shape rest = subrange(kept(node, sorted.numbers, sorted.axes).shape(), 0, node.tensor(0).rank());
    return reshape(move_axis(y, sorted.last, 0), joined(q.shape(), rest));
  };
}

/// The ends that are given, or else those of the data. An empty range is widened by `margin` each way.
Values range_of(Value x, const std::optional<std::array<double, 2>>& given, double margin) {
  ir::Graph& graph = x.graph();
  const auto end = [&](int k) {
    if (given) return scalar(graph, x.element(), (*given)[k]);
    return select(size_value(graph, x.extent(0)) > 0, reduce(k == 0 ? BinaryOp::Min : BinaryOp::Max, x, {0}),
                  k);
  };
  const Value low = end(0);
  const Value high = end(1);
  return {select(equal(low, high), low - margin, low), select(equal(low, high), high + margin, high)};
}

Value counted(Value places, Value is_inside, Value weights, const Size& count) {
  return put_points(full(places.graph(), {weights.element(), {count}}, 0),
                    {select(is_inside, places, size_value(places.graph(), count))}, weights, BinaryOp::Add);
}

Value even_histogram(Node& node) {
  const Value x = flattened(node.operand(0));
  const Size bins = node.size("bins", 100);
  const std::array given{node.number("min", 0), node.number("max", 0)};
  const Values ends = range_of(x, given[0] == given[1] ? std::nullopt : std::optional(given), 1);
  const Value places =
      convert((x - ends[0]) * size_value(node.graph(), bins, x.element()) / (ends[1] - ends[0]), I64);
  return counted(minimum(places, size_value(node.graph(), bins - 1)), (x >= ends[0]) & (x <= ends[1]),
                 integer(node.graph(), I64, 1), bins);
}

/// Of the bins along coordinate `k`, which `x` holds.
Value edges_of(Node& node, Value x, int k) {
  const Argument bins =
      node.has("bins") ? node.argument("bins") : Argument{.kind = Argument::Kind::Int, .integer = 100};
  const bool is_list = bins.kind == Argument::Kind::List;
  if (is_list && k >= bins.items.size()) fail("it has bins for only {} coordinate(s)", bins.items.size());
  const Argument& own = is_list ? bins.items[k] : bins;
  std::optional<std::array<double, 2>> given;
  if (node.has("range") && node.argument("range").items.size() > 2 * k + 1)
    given = {node.argument("range").items[2 * k].number, node.argument("range").items[2 * k + 1].number};
  if (own.kind == Argument::Kind::Tensor) return flattened(node.scope().handle_of(own).read());
  const Size count = is_list ? node.sizes("bins")[k] : node.size("bins", 100);
  const Values ends = range_of(x, given, 0.5);
  const Value i = positions(node.graph(), count + 1, x.element());
  const Value whole = size_value(node.graph(), count, x.element());
  const Value step = (ends[1] - ends[0]) / whole;
  return select(i * 2 < whole, ends[0] + i * step, ends[1] - (whole - i) * step);
}

/// Of [points, coordinates]: the counts, and the edges along each coordinate. The last bin has both its
/// edges.
Values histogram(Node& node, Value points) {
  ir::Graph& graph = node.graph();
  if (!points.extent(1).is_constant())
    fail("the number of coordinates varies; export the model with it fixed");
  Value places = full(graph, {I64, {points.extent(0)}}, 0);
  Value is_inside = equal(places, 0);
  Values edges;
  Shape shape;
  for (int k = 0; k < points.extent(1).constant(); ++k) {
    const Value x = slice_at(points, 1, k);
    const Value own = edges.emplace_back(edges_of(node, x, k));
    const Value bins = size_value(graph, shape.emplace_back(own.extent(0) - 1));
    is_inside = is_inside & (x >= slice_at(own, 0, 0)) & (x <= slice_at(own, 0, -1));
    places = places * bins + minimum(count_below(own, x, true), bins) - 1;
  }
  const Value weights = node.has("weight") ? flattened(node.tensor("weight")) : scalar(graph, F64, 1);
  Value counts =
      convert(reshape(counted(places, is_inside, weights, element_count(shape)), shape), points.element());
  if (node.flag("density")) {
    counts = counts / sum(counts, axis_range(0, counts.rank()));
    for (int k = 0; k < counts.rank(); ++k)
      counts = counts / along(slice_axis(edges[k], 0, 1, shape[k]) - slice_axis(edges[k], 0, 0, shape[k]),
                              counts, {k});
  }
  return joined({counts}, edges);
}

Values joint_histogram(Node& node) {
  const Value x = node.tensor(0);
  const int last = to_axis(-1, x.rank());
  return histogram(node, regroup(x, 0, last, {element_count(subrange(x.shape(), 0, last))}));
}

Value reduce_segments(Node& node) {
  node.ignore({"unsafe"});
  const Value x = node.operand(0);
  const int axis = node.axis("axis");
  const std::string_view name = node.choice("reduce", {"sum", "mean", "prod", "max", "amax", "min", "amin"});
  using enum BinaryOp;
  const BinaryOp op =
      name.ends_with("max") ? Max : (name.ends_with("min") ? Min : (name == "prod" ? Multiply : Add));
  Value offsets = convert(node.tensor(node.has("offsets") ? "offsets" : "lengths"), I64);
  if (offsets.rank() != axis + 1)
    fail("the segments {} do not suit axis {}", to_string(offsets.type()), axis);
  if (!node.has("offsets"))
    offsets = pad(cumulative(Add, offsets, axis), integer(node.graph(), I64, 0), joined(Shape(axis, 0), {1}),
                  Shape(axis + 1, 0));
  Shape shape = x.shape();
  shape[axis] = offsets.extent(axis) - 1;
  const Axes outer = axis_range(0, axis + 1);
  const Value passed = count_below(offsets, iota(node.graph(), {I64, pick(x.shape(), outer)}, axis), true);
  const Value segments = select(passed > 0, passed - 1, size_value(node.graph(), shape[axis]));
  const Value start =
      node.has("initial") ? node.operand("initial") : constant(node.graph(), identity_of(op, x.element()));
  const Value total = put_along(broadcast_to(start, shape), axis, along(segments, x, outer), x, op);
  if (name != "mean") return total;
  const Value counts = along(
      slice_axis(offsets, axis, 1, shape[axis]) - slice_axis(offsets, axis, 0, shape[axis]), total, outer);
  return total / convert(node.has("initial") ? maximum(counts, 1) : counts, x.element());
}

}  // namespace

OperatorTable statistics_operators() {
  return {
      {"median", median(false)},
      {"nanmedian", median(true)},
      {"mode", most_frequent},
      {"quantile", quantile(false)},
      {"nanquantile", quantile(true)},
      {"histc", even_histogram},
      {"histogram", [](Node& node) { return histogram(node, expand_axes(flattened(node.tensor(0)), {1})); }},
      {"histogramdd _histogramdd_from_bin_cts _histogramdd_from_bin_tensors", joint_histogram},
      {"_histogramdd_bin_edges", [](Node& node) { return subrange(joint_histogram(node), 1); }},
      {"segment_reduce", reduce_segments},
  };
}

}  // namespace ferrule::import::torch
