#include "library/found_sizes.hpp"

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/ranking.hpp"
#include "library/statistics.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

/// No model's own size has such a name, since those are identifiers.
constexpr std::string_view kPrefix = "#found";
constexpr std::string_view kMarker = "found_size";

bool is_found(const std::string& name) { return name.starts_with(kPrefix); }

Size upper_bound(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::Variable: return atom.second;
    case Atom::Kind::Min: return min(at_bounds(atom.first), at_bounds(atom.second));
    case Atom::Kind::Max: return max(at_bounds(atom.first), at_bounds(atom.second));
    case Atom::Kind::FloorDiv: break;
  }
  if (!provably_at_most(0, atom.second)) fail("a size that depends on data has a divisor of unknown sign");
  return depends_on_data(atom.second) ? max(at_bounds(atom.first), 0)
                                      : floor_div(at_bounds(atom.first), atom.second);
}

Tensor nonzero_indices(const Tensor& x) {
  std::vector<int64_t> indices;
  int64_t count = 0;
  for (int64_t i = 0; i < x.count(); ++i) {
    if (x.complex_at(i) == 0.0) continue;
    indices.resize(++count * x.rank());
    for (int64_t k = x.rank() - 1, rest = i; k >= 0; rest /= x.dims()[k--])
      indices[(count - 1) * x.rank() + k] = rest % x.dims()[k];
  }
  return Tensor::from_integers(I64, {count, x.rank()}, indices);
}

/// The overlap over the union of each of `boxes`, [batch, classes, n, 4], with one of them.
Value overlaps(Value boxes, Value chosen) {
  const Value one = take_along(boxes, 2, broadcast(chosen, {boxes.extent(0), boxes.extent(1), 1, 4}, {0, 1}));
  const Value other = broadcast_to(one, boxes.shape());
  Value shared;
  Value own_area;
  Value other_area;
  for (int k = 0; k < 2; ++k) {
    const auto side = [&](Value x, BinaryOp op) {
      return binary(op, slice_at(x, 3, k), slice_at(x, 3, k + 2));
    };
    const Value low = side(boxes, BinaryOp::Min);
    const Value high = side(boxes, BinaryOp::Max);
    const Value other_low = side(other, BinaryOp::Min);
    const Value other_high = side(other, BinaryOp::Max);
    const auto times = [&](Value& area, Value length) { area = area ? area * length : length; };
    times(shared, maximum(minimum(high, other_high) - maximum(low, other_low), 0));
    times(own_area, high - low);
    times(other_area, other_high - other_low);
  }
  return select(shared > 0, shared / (own_area + other_area - shared), 0);
}

}  // namespace

Size found_size(Value count, const Size& bound) {
  if (at_bounds(bound) == 0) return 0;
  const Size variable =
      Size::variable(fmt::format("{}{}", kPrefix, count.graph().node_count()), 0, at_bounds(bound));
  composite(std::string(kMarker), {}, {convert(count, I64)},
            [&](const Values&) { return Values{size_value(count.graph(), variable)}; });
  return variable;
}

bool depends_on_data(const Size& size) {
  return !size.is_constant() && std::ranges::any_of(size.variables(), [](const Size& variable) {
    return is_found(variable.name());
  });
}

Size at_bounds(const Size& size) {
  if (!depends_on_data(size)) return size;
  const Size plain = size.substitute(
      [](const Atom& atom) { return is_found(atom.name) ? std::optional(atom.second) : std::nullopt; });
  if (provably_at_most(size, plain)) return plain;
  // Such a size as `n - found` is not largest at the bound.
  Size total = size.constant_term();
  for (const Term& term : size.terms()) {
    Size product = term.coefficient;
    for (const auto& atom : term.factors) {
      const bool varies = depends_on_data(Size::of(atom));
      if (atom->bounds.low < (term.factors.size() > 1 ? 0 : -kMaxSize) &&
          depends_on_data(Size::sum(0, {term}))) {
        fail("the size {}, which depends on data, has no known bound", to_string(size));
      }
      product *= !varies ? Size::of(atom) : (term.coefficient > 0 ? upper_bound(*atom) : atom->bounds.low);
    }
    total += product;
  }
  return total;
}

std::optional<Size> size_found_by(const Node& node) {
  if (!node.as<Composite>() || node.as<Composite>()->name != kMarker) return std::nullopt;
  return node.regions[0]->results[0].as<SizeValue>()->size;
}

bool finds(const Region& region, const Size& variable) {
  return std::ranges::any_of(region.nodes,
                             [&](const Node* node) { return size_found_by(*node) == variable; });
}

void require_of_data(Value condition, std::string message) {
  require(condition.graph(), found_size(condition, 1), std::move(message));
}

Value true_positions(Value mask) {
  Graph& graph = mask.graph();
  const Size length = mask.extent(0);
  if (length == 0) return positions(graph, 0);
  const Value ones = convert(mask, I64);
  const Value places = select(mask, cumulative(BinaryOp::Add, ones, 0) - 1, -1);
  const Value packed = scatter(full(graph, {I64, {at_bounds(length)}}, 0), {0}, {places},
                               expand_axes(positions(graph, length), {1}), std::nullopt, OutOfRange::Drop);
  return slice_axis(packed, 0, 0, found_size(sum(ones, {0}), length));
}

Value nonzero(Value x, const std::optional<Tensor>& known) {
  if (known) return constant(x.graph(), nonzero_indices(*known));
  Value rest = true_positions(flattened(convert(x, Bool)));
  if (x.rank() == 0) return full(x.graph(), {I64, {rest.extent(0), 0}}, 0);
  Values indices(x.rank());
  for (int k = x.rank() - 1; k > 0; --k) {
    const Value extent = size_value(x.graph(), x.extent(k));
    indices[k] = rest % extent;
    rest = rest / extent;
  }
  indices[0] = rest;
  return stack(indices, 1);
}

Uniques unique(Value x, int axis, bool sorted) {
  Graph& graph = x.graph();
  const Size length = x.extent(axis);
  const Value all = positions(graph, length);
  if (length == 0) return {x, all, all, all};
  const Size width = element_count(pick(x.shape(), other_axes(x.rank(), {axis})));
  const Value keys = order_keys(reshape(move_axis(x, axis, 0), {length, width}));
  // Stable sorts from the last column to the first put the rows in order.
  const Value order = repeat(graph, width, {all}, [&](Value step, const Values& state) {
    const Value column = take(take(keys, 1, size_value(graph, width - 1) - step), 0, state[0]);
    return Values{take(state[0], 0, sort_with_indices(column, 0, false).indices)};
  })[0];
  const Value rows = take(keys, 0, order);
  const Value is_first = equal(all, 0) | reduce(BinaryOp::Or, not_equal(rows, take(rows, 0, all - 1)), {1});
  const Value run = cumulative(BinaryOp::Max, select(is_first, all, 0), 0);
  // For each slice, the position of its first twin; each result follows from that and from the leaders'
  // order.
  const Value leader = put_points(all, {order}, take(order, 0, run), std::nullopt);
  const Value leaders =
      sorted ? take(order, 0, true_positions(is_first)) : true_positions(equal(leader, all));
  const Value places = put_points(all, {leaders}, positions(graph, leaders.extent(0)), std::nullopt);
  const Value counts = put_points(full_like(all, 0), {leader}, integer(graph, I64, 1), BinaryOp::Add);
  return {take(x, axis, leaders), leaders, take(places, 0, leader), take(counts, 0, leaders)};
}

Value suppress_overlaps(Value boxes, Value scores, Value most, const Size& most_bound,
                        Value overlap_threshold, Value score_threshold) {
  if (boxes.rank() != 3 || scores.rank() != 3)
    fail("the boxes {} and the scores {} must have three axes", to_string(boxes.type()),
         to_string(scores.type()));
  Graph& graph = boxes.graph();
  const Size rounds = at_bounds(min(max(most_bound, 0), scores.extent(2)));
  if (rounds == 0) return full(graph, {I64, {0, 3}}, 0);
  boxes = broadcast(boxes, joined(scores.shape(), {4}), {0, 2, 3});
  // Where there are no boxes there is no round, but the search must still have an element to look at.
  const Size padded = max(scores.extent(2), 1);
  const Value eligible =
      with_length(score_threshold ? scores > score_threshold : equal(scores, scores), 2, padded);
  boxes = with_length(boxes, 2, padded);
  scores = with_length(scores, 2, padded);
  const Value none = full(graph, {I64, {scores.extent(0), scores.extent(1), max(rounds, 1)}}, -1);
  const auto goes_on = [&](const Values& state) {
    return (state[0] < most) & reduce(BinaryOp::Or, state[1], {0, 1, 2});
  };
  Value chosen = while_loop({integer(graph, I64, 0), eligible, none}, goes_on, [&](const Values& state) {
    const Value left = state[1];
    const Value peak = reduce(BinaryOp::Max, select(left, scores, -kInfinity), {2});
    const Value best = arg_extreme(
        BinaryOp::Max, convert(left & equal(scores, along(peak, scores, {0, 1})), U8), 2, Tie::First);
    const Value stays = ~(overlaps(boxes, best) > overlap_threshold) &
                        not_equal(positions_in(left, 2), along(best, left, {0, 1}));
    return Values{state[0] + 1, left & stays,
                  put(state[2], 2, state[0], select(reduce(BinaryOp::Or, left, {2}), best, -1))};
  })[2];
  chosen = slice_axis(chosen, 2, 0, rounds);
  const Value rows = stack({positions_in(chosen, 0), positions_in(chosen, 1), chosen}, 3);
  return take(regroup(rows, 0, 3, {element_count(chosen.shape())}), 0,
              true_positions(flattened(chosen >= 0)));
}

}  // namespace ferrule::library
