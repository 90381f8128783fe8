#include "library/found_sizes.hpp"

#include "ir/routines.hpp"
#include "library/indexing.hpp"
#include "library/ranking.hpp"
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
  const Size room = at_bounds(length);
  const Node& node = graph.add(Routine{RoutineKind::TruePositions, Bool, room, 0, 0},
                               {reshape(with_length(mask, 0, room), {1, room})});
  return slice_axis(flattened(node.result(0)), 0, 0, found_size(reshape(node.result(1), {}), length));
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

}  // namespace ferrule::library
