#include "derive/forward.hpp"

#include <unordered_set>

#include "derive/library_rules.hpp"
#include "derive/quantized.hpp"
#include "derive/sequential.hpp"
#include "derive/stored_rule.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

class Forward {
 public:
  Forward(Graph& graph, const Region& region, const Values& tangents)
      : graph_(graph),
        first_tangents_(tangents),
        dequantizations_(find_dequantizations(region, pick(region.parameters, present_in(tangents)))) {}

  Derived run(const Region& region, const Values& arguments, const Values& tangents) {
    define(region.parameters, {arguments, tangents});
    for (const Node* node : region.nodes) visit(*node);
    return {primals_(region.results), tangents_of(region.results)};
  }

 private:
  Values tangents_of(const Values& values) const {
    return map_each(values, [&](Value value) {
      const auto found = tangents_.find(value);
      return found == tangents_.end() ? Value{} : found->second;
    });
  }

  void define(const Values& values, const Derived& derived) {
    primals_.set(values, derived.results);
    for (size_t i = 0; i < values.size(); ++i) {
      const Value tangent = is_inexact(values[i].element()) ? derived.derivatives.at(i) : Value{};
      FERRULE_CHECK(!tangent || tangent.element() == values[i].element());
      tangents_[values[i]] = tangent ? cast(tangent, values[i].shape()) : Value{};
    }
  }

  void visit(const Node& node) {
    graph_.set_origin(node.origin);
    const bool has_tangent =
        std::ranges::any_of(node.types, [](const Type& t) { return is_inexact(t.element); });
    const bool dequantizes = dequantizations_.contains(&node);
    if (dequantizes && node.regions.empty()) return refuse_dequantization(node);
    if (has_tangent && (dequantizes || any_present(tangents_of(inputs_of(node)))))
      return define(node.results(), derive(node));
    const Values results = primals_.copy(node).results();
    Values tangents(results.size());
    if (const Value source = has_tangent && node.as<Bitcast>() ? edited_float(node.operands[0]) : Value{}) {
      tangents[0] = missing_tangent(results[0], {source}, "a float that is made by editing another's bits");
    }
    define(node.results(), {results, tangents});
  }

  void refuse_dequantization(const Node& node) {
    const Value result = primals_.copy(node).result();
    graph_.set_origin(dequantizations_.at(&node)->origin);
    define(node.results(),
           {{result}, {missing_tangent(result, first_tangents_, std::string(kQuantizedValue))}});
  }

  /// The tangent of a float from whose bits these integers are computed, if there is one.
  Value edited_float(Value bits) const {
    std::unordered_set<Value> seen;
    for (Values pending{bits}; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (!is_integer(value.element()) || !seen.insert(value).second) continue;
      if (const Value tangent = value.as<Bitcast>() ? tangents_of({value.operand(0)})[0] : Value{})
        return tangent;
      pending =
          joined(std::move(pending), value.as<Gather>() ? Values{value.operand(0)} : value.node->operands);
    }
    return {};
  }

  Derived derive(const Node& node) {
    if (node.as<While>() || node.as<Repeat>()) return derive_loop(node);
    if (node.as<Branch>()) return derive_branch(node);
    const Values tangents = tangents_of(node.operands);
    const LibraryRule* rule = find_rule(node);
    const bool has_rule = (rule != nullptr && rule->tangents) || library::has_stored_vjp(node);
    if (node.as<Composite>() && !has_rule) return run(*node.regions[0], primals_(node.operands), tangents);
    const Node& built = primals_.copy(node);
    if (needs_loop(node)) return {built.results(), run(*as_loop(node), {}, {}).derivatives};
    if (library::has_stored_vjp(node)) return {built.results(), stored_tangents(built, tangents)};
    if (node.as<Composite>()) return {built.results(), rule->tangents(built, tangents)};
    if (node.as<Routine>()) return {built.results(), routine_tangents(built, tangents)};
    return {built.results(), {(is_elementwise(node) ? elementwise_tangent : array_tangent)(built, tangents)}};
  }

  /// The results, then the tangents of the `active` ones.
  static Values flattened(const Derived& derived, const std::vector<int>& active) {
    return joined(derived.results,
                  or_zeros(pick(derived.derivatives, active), pick(derived.results, active)));
  }

  static Derived unflattened(const Values& values, const std::vector<int>& active) {
    const size_t count = values.size() - active.size();
    return {subrange(values, 0, count), spread_out(subrange(values, count), active, count)};
  }

  Derived derive_loop(const Node& node) {
    const Derived initial{primals_(node.operands), tangents_of(node.operands)};
    const std::vector<Type> index(node.as<Repeat>() ? 1 : 0, {ElementType::I64, {}});
    GrowingSet& active = active_[&node];
    active.add(present_in(initial.derivatives));
    const auto regions = active.until_stable([&](const std::vector<int>& carried) {
      const std::vector<Type> types = joined(index, joined(node.types, pick(node.types, carried)));
      return map_each(node.regions, [&](const Region* region) {
        return graph_.make_region(types, [&](const Values& parameters) {
          const Derived state = unflattened(subrange(parameters, index.size()), carried);
          if (region != node.regions.back()) return call_on_primals(*region, state.results);
          const Derived next = run(*region, joined(subrange(parameters, 0, index.size()), state.results),
                                   joined(Values(index.size()), state.derivatives));
          active.add(present_in(next.derivatives));
          return flattened(next, carried);
        });
      });
    });
    const Values operands = flattened(initial, active.members());
    return unflattened(graph_.add(node.op, operands, regions).results(), active.members());
  }

  Values call_on_primals(const Region& region, const Values& arguments) {
    primals_.set(region.parameters, arguments);
    for (const Node* node : region.nodes) primals_.copy(*node);
    return primals_(region.results);
  }

  Derived derive_branch(const Node& node) {
    GrowingSet& active = active_[&node];
    const auto regions = active.until_stable([&](const std::vector<int>& given) {
      return map_each(node.regions, [&](const Region* region) {
        return graph_.make_region({}, [&](const Values& /*none*/) {
          const Derived derived = run(*region, {}, {});
          active.add(present_in(derived.derivatives));
          return flattened(derived, given);
        });
      });
    });
    return unflattened(graph_.add(node.op, primals_(node.operands), regions).results(), active.members());
  }

  Graph& graph_;
  Values
      first_tangents_;  ///< Visible everywhere, unlike that of a float which was quantised in another region.
  std::unordered_map<const Node*, const Node*> dequantizations_;
  Substitution primals_;
  std::unordered_map<Value, Value> tangents_;
  /// Kept between the trials of an outer loop, so that their number does not multiply with depth.
  std::unordered_map<const Node*, GrowingSet> active_;
};

}  // namespace

Derived push_forward(Graph& graph, const Region& region, const Values& arguments, const Values& tangents) {
  return Forward(graph, region, tangents).run(region, arguments, tangents);
}

Value missing_tangent(Value result, const Values& tangents, const std::string& complaint) {
  if (!any_present(tangents) || !is_inexact(result.element())) return {};
  Value total;
  for (const Value tangent : pick(tangents, present_in(tangents)))
    total = plus(total, convert(sum(tangent, axis_range(0, tangent.rank())), result.element()));
  return library::mark_missing(broadcast(total, result.shape(), {}), complaint);
}

void check_no_tangent_is_missing(const Region& region) {
  const Node* node = find_node(region, is_missing);
  if (node == nullptr) return;
  const auto& complaint = attribute<std::string>(*node, "of");
  fail("{}{} has no derivative; leave the inputs that reach it out of --wrt{}",
       node->origin ? *node->origin + ": " : "", complaint,
       complaint == kQuantizedValue ? ", or differentiate the model as it was before it was quantised, or "
                                      "with only its weights quantised"
                                    : ". In JAX, a rule that serialize(vjp_order=1) stores will do too");
}

}  // namespace ferrule::derive
