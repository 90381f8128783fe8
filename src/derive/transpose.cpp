#include "derive/library_rules.hpp"
#include "derive/stored_rule.hpp"
#include "derive/transposer.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

std::string place_of(const Node& node) { return node.origin ? *node.origin + ": " : ""; }

std::vector<Cotangent> everywhere(const Values& values) {
  return map_each(values, [](Value value) { return Cotangent{value}; });
}

Values values_of(const std::vector<Cotangent>& cotangents) {
  return map_each(cotangents, std::mem_fn(&Cotangent::value));
}

/// Like `transpose`: the known results, and the parameters' cotangents.
std::pair<Values, std::vector<Cotangent>> sweep(Graph& graph, const Region& region, const Values& arguments,
                                                const std::vector<Cotangent>& cotangents) {
  const std::vector<int> linear = positions_where(arguments, [](Value x) { return !x; });
  Transposer transposer(graph, region, pick(region.parameters, linear));
  transposer.known.set(region.parameters, arguments);
  transposer.forward(region.nodes);
  Cotangents sums;
  transposer.add_all(region.results, cotangents, sums);
  transposer.backward(region.nodes, sums);
  const auto known = [&](Value x) { return transposer.is_linear(x) ? Value{} : transposer.known(x); };
  return {map_each(region.results, known), sums.take(region.parameters)};
}

/// The axes along which a linear library function mixes the elements of its last operand.
Axes mixed_axes(const Node& node, LibraryRule::Form form) {
  const int rank = node.types[0].rank();
  if (form == LibraryRule::Form::Elementwise) return {};
  if (form == LibraryRule::Form::Columns) return {rank - 2};
  return axis_range(rank - static_cast<int>(attribute<int64_t>(node, "axis_count")), rank);
}

/// The cotangent of each operand of a Composite, of which the null ones are linear.
std::vector<Cotangent> transposed_composite(const Node& node, const Values& operands,
                                            const std::vector<Cotangent>& cotangents) {
  if (is_stored_tangent(node))
    return everywhere(transposed_stored_tangent(node, operands, values_of(cotangents)));
  const LibraryRule* rule = find_rule(node);
  if (rule == nullptr || !rule->transposed)
    return sweep(*node.graph, *node.regions[0], operands, cotangents).second;
  const Values others = subrange(operands, 0, operands.size() - 1);
  if (contains(others, Value{})) refuse_nonlinear(node);
  const Value value = rule->transposed(node, others, cotangents[0].value);
  const Reach reach = cotangents[0].reach.mixed(mixed_axes(node, rule->form), value.shape());
  return joined(std::vector<Cotangent>(others.size()), {{others.empty() ? value : reach.cut(value), reach}});
}

}  // namespace

Linearity::Linearity(const Region& region, const Values& linear_parameters) {
  mark(linear_parameters);
  propagate(region);
}

bool Linearity::operator()(const Node& node) const { return !linear_in(node.results()).empty(); }

std::vector<int> Linearity::linear_in(const Values& values) const {
  return positions_where(values, [&](Value value) { return linear_.contains(value); });
}

std::vector<int> Linearity::known_in(const Values& values) const {
  return other_axes(static_cast<int>(values.size()), linear_in(values));
}

void Linearity::follow(const Values& from, const Values& to) { mark(pick(to, linear_in(from))); }

void Linearity::propagate(const Region& region) {
  for (const Node* node : region.nodes) {
    if (linear_in(inputs_of(*node)).empty()) continue;
    if (node->as<While>() || node->as<Repeat>()) {
      propagate_loop(*node);
    } else if (node->as<Branch>() && !linear_.contains(node->operands[0])) {
      for (const Region* inner : node->regions) {
        propagate(*inner);
        follow(inner->results, node->results());
      }
    } else {
      mark(node->results());
    }
  }
}

void Linearity::propagate_loop(const Node& loop) {
  follow(loop.operands, loop.results());
  for (size_t before = SIZE_MAX; before != linear_.size();) {
    before = linear_.size();
    for (const Region* region : loop.regions) {
      follow(loop.results(), subrange(region->parameters, loop.as<Repeat>() ? 1 : 0));
      propagate(*region);
    }
    follow(loop.regions.back()->results, loop.results());
    if (loop.as<While>() && linear_.contains(loop.regions[0]->results[0])) mark(loop.results());
  }
}

void Transposer::forward(const Nodes& nodes) {
  for (const Node* node : nodes) forward(*node);
}

void Transposer::forward(const Node& node) {
  graph.set_origin(node.origin);
  if (is_linear.linear_in(inputs_of(node)).empty()) {
    known.copy(node);
  } else if (node.as<Repeat>()) {
    reversals_[&node] = record_loop(*this, node);
  } else if ((node.as<While>() || node.as<Branch>()) && !is_linear.known_in(node.results()).empty()) {
    forward_known_part(node);
  }
}

void Transposer::forward_known_part(const Node& node) {
  const std::vector<int> kept = is_linear.known_in(node.results());
  const auto regions = map_each(node.regions, [&](const Region* region) {
    const Values parameters = node.as<While>() ? pick(region->parameters, kept) : Values{};
    return graph.make_region(types_of(parameters), [&](const Values& arguments) {
      known.set(parameters, arguments);
      forward(region->nodes);
      const bool is_condition = node.as<While>() && region == node.regions[0];
      return known(is_condition ? region->results : pick(region->results, kept));
    });
  });
  const Values operands = known(node.as<While>() ? pick(node.operands, kept) : node.operands);
  known.set(pick(node.results(), kept), graph.add(node.op, operands, regions).results());
}

void Transposer::add_all(const Values& values, const std::vector<Cotangent>& cotangents,
                         Cotangents& sums) const {
  for (const int i : is_linear.linear_in(values)) sums.add(values[i], cotangents.at(i));
}

void Transposer::backward(const Nodes& nodes, Cotangents& sums) {
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Node& node = **next;
    graph.set_origin(node.origin);
    const std::vector<Cotangent> cotangents = sums.take(node.results());
    if (!any_present(values_of(cotangents))) continue;
    if (node.as<While>()) {
      throw NotTransposable(place_of(node) +
                            "reverse mode cannot go through this loop, since no bound on its turns is known; "
                            "jvp and jacobian work. For the others, compile with --max-iterations N "
                            "(max_iterations=N in Python), or give the loop a fixed or a largest number of "
                            "turns; in JAX, a rule that serialize(vjp_order=1) stores will do too");
    }
    if (node.as<Repeat>()) {
      reversals_.at (&node)(cotangents, sums);
    } else if (node.as<Branch>()) {
      backward_branch(node, cotangents, sums);
    } else if (node.as<Composite>()) {
      const Values operands =
          map_each(node.operands, [&](Value x) { return is_linear(x) ? Value{} : known(x); });
      add_all(node.operands, transposed_composite(node, operands, cotangents), sums);
    } else {
      transpose_primitive(*this, node, cotangents[0], sums);
    }
  }
}

/// The case that was taken is computed again, so nothing is stored for those that were not.
void Transposer::backward_branch(const Node& node, const std::vector<Cotangent>& cotangents,
                                 Cotangents& sums) {
  if (is_linear(node.operands[0])) refuse_nonlinear(node);
  const Values captured = captured_values(node);
  const Values targets = pick(captured, is_linear.linear_in(captured));
  std::vector<Reach::Form> forms(targets.size(), Reach::Form::Everywhere);
  const auto regions = map_each(node.regions, [&](const Region* region) {
    return graph.make_region({}, [&](const Values& /*none*/) {
      forward(region->nodes);
      Cotangents inner;
      add_all(region->results, cotangents, inner);
      backward(region->nodes, inner);
      const std::vector<Cotangent> found = inner.take(targets);
      for (size_t i = 0; i < found.size(); ++i) forms[i] = std::max(forms[i], found[i].form());
      return packed(found, targets);
    });
  });
  add_all(targets, unpacked(graph.add(node.op, known(node.operands), regions).results(), forms), sums);
}

void refuse_nonlinear(const Node& node) {
  throw NotTransposable(
      fmt::format("{}{} is not linear, so it has no transpose", place_of(node), name_of(node.op)));
}

Derived transpose(Graph& graph, const Region& region, const Values& arguments, const Values& cotangents) {
  const auto [results, found] = sweep(graph, region, arguments, everywhere(cotangents));
  return {results, values_of(found)};
}

Derived pull_back(Graph& graph, const Region& region, const Values& arguments, const std::vector<int>& wrt,
                  const Values& cotangents) {
  const Region* linear = graph.make_region(types_of(pick(arguments, wrt)), [&](const Values& tangents) {
    const Derived derived =
        push_forward(graph, region, arguments, spread_out(tangents, wrt, arguments.size()));
    return joined(derived.results, or_zeros(derived.derivatives, derived.results));
  });
  const size_t count = region.results.size();
  const Derived transposed = transpose(graph, *linear, Values(wrt.size()), joined(Values(count), cotangents));
  return {subrange(transposed.results, 0, count), transposed.derivatives};
}

}  // namespace ferrule::derive
