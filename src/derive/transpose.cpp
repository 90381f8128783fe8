#include "derive/library_rules.hpp"
#include "derive/stored_rule.hpp"
#include "derive/transposer.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

std::string place_of(const Node& node) { return node.origin ? *node.origin + ": " : ""; }

/// The cotangent of each operand of a Composite, of which the null ones are linear.
Values transposed_composite(const Node& node, const Values& operands, const Values& cotangents) {
  if (is_stored_tangent(node)) return transposed_stored_tangent(node, operands, cotangents);
  const LibraryRule* rule = find_rule(node);
  if (rule == nullptr || !rule->transposed)
    return transpose(*node.graph, *node.regions[0], operands, cotangents).derivatives;
  const Values others = subrange(operands, 0, operands.size() - 1);
  if (contains(others, Value{})) refuse_nonlinear(node);
  return joined(Values(others.size()), {rule->transposed(node, others, cotangents[0])});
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

void Transposer::add_all(const Values& values, const Values& cotangents, Cotangents& sums) const {
  for (const int i : is_linear.linear_in(values)) sums.add(values[i], cotangents.at(i));
}

void Transposer::backward(const Nodes& nodes, Cotangents& sums) {
  for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
    const Node& node = **next;
    graph.set_origin(node.origin);
    const Values cotangents = sums.take(node.results());
    if (!any_present(cotangents)) continue;
    if (node.as<While>()) {
      throw NotTransposable(place_of(node) +
                            "reverse mode cannot go through this loop, since no bound on its turns is known; "
                            "jvp and jacobian work. "
                            "For the others, give the loop a fixed or a largest number of turns, or give it "
                            "a rule in JAX and export "
                            "with serialize(vjp_order=1)");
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
void Transposer::backward_branch(const Node& node, const Values& cotangents, Cotangents& sums) {
  if (is_linear(node.operands[0])) refuse_nonlinear(node);
  const Values captured = captured_values(node);
  const Values targets = pick(captured, is_linear.linear_in(captured));
  const auto regions = map_each(node.regions, [&](const Region* region) {
    return graph.make_region({}, [&](const Values& /*none*/) {
      forward(region->nodes);
      Cotangents inner;
      add_all(region->results, cotangents, inner);
      backward(region->nodes, inner);
      return or_zeros(inner.take(targets), targets);
    });
  });
  add_all(targets, graph.add(node.op, known(node.operands), regions).results(), sums);
}

void refuse_nonlinear(const Node& node) {
  throw NotTransposable(
      fmt::format("{}{} is not linear, so it has no transpose", place_of(node), name_of(node.op)));
}

Derived transpose(Graph& graph, const Region& region, const Values& arguments, const Values& cotangents) {
  const std::vector<int> linear = positions_where(arguments, [](Value x) { return !x; });
  Transposer transposer(graph, region, pick(region.parameters, linear));
  transposer.known.set(region.parameters, arguments);
  transposer.forward(region.nodes);
  Cotangents sums;
  transposer.add_all(region.results, cotangents, sums);
  transposer.backward(region.nodes, sums);
  return {map_each(region.results,
                   [&](Value x) { return transposer.is_linear(x) ? Value{} : transposer.known(x); }),
          sums.take(region.parameters)};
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
