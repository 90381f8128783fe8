#include "optimize/preparation.hpp"

#include <set>

#include "ir/builder.hpp"
#include "ir/residents.hpp"
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "optimize/widened_weights.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

Value beneath_broadcasts(Value x) { return x.as<Broadcast>() ? beneath_broadcasts(x.operand(0)) : x; }

/// By the rule of Folder::fold_constants, so that a call is left the same work as with embedded weights.
bool is_worth_preparing(const Node& node, const Values& operands) {
  if (node.types.size() != 1 || !node.regions.empty() || node.as<Broadcast>()) return false;
  std::vector<Type> types = joined(types_of(operands), node.types);
  const auto is_plain = [](const Type& type) { return is_static(type.shape) && !is_complex(type.element); };
  if (!std::ranges::all_of(types, is_plain) || !has_fixed_sizes(node.op)) return false;
  if (widens_weights(node.op, operands, node.types[0])) return false;
  int64_t stored = 0;
  bool has_weight = false;
  for (const Value source : map_each(operands, beneath_broadcasts)) {
    if (source.as<Iota>()) continue;
    if (!is_known_beforehand(source) && !is_widened_weight(source)) return false;
    has_weight |= sources_of(source)->has_weight;
    stored += element_count(source.shape()).constant();
  }
  return has_weight && is_modest_to_fold(stored, types_of(operands), node.types);
}

void collect_weights(const Region& region, std::set<std::string>& seen, std::vector<Weight>& weights) {
  for (const Node* node : region.nodes) {
    const auto* stored = node->as<Weight>();
    if (stored != nullptr && seen.insert(stored->name).second) weights.push_back(*stored);
    for (const Region* inner : node->regions) collect_weights(*inner, seen, weights);
  }
}

}  // namespace

class Preparation::Hoister : public Rewriter {
 public:
  explicit Hoister(Preparation& preparation) : owner_(preparation) {}

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (node.as<Weight>()) return {stand_in(prepared(node.result()))};
    if (!is_worth_preparing(node, operands)) return copy(node, operands);
    return {stand_in(prepared(node.op, operands))};
  }

  Value prepared(const Op& op, const Values& operands) {
    const Values sources = map_each(operands, [&](Value operand) { return prepared(operand); });
    // It goes by the name of the first weight that it is made from.
    const auto named =
        std::ranges::find_if(sources, [](Value source) { return source.node->origin != nullptr; });
    owner_.function_.graph->set_origin(named != sources.end() ? named->node->origin : nullptr);
    return owner_.folder_.make(op, sources);
  }

  Value prepared(Value x) {
    if (!x.as<Weight>()) return prepared(x.node->op, x.node->operands);
    Value& known = owner_.values_[x.as<Weight>()->name];
    owner_.function_.graph->set_origin(origin_of(*x.as<Weight>()));
    if (!known) known = owner_.function_.add_input(x.as<Weight>()->name, x.type());
    FERRULE_CHECK(known.type() == x.type());
    return known;
  }

  Value stand_in(Value value) {
    // No model's names begin with a control character.
    const std::string name = fmt::format("\x01prepared{}", value.node->id);
    owner_.values_[name] = value;
    graph().set_origin(value.node->origin);
    return weight(graph(), name, Tensor(value.element(), to_dims(value.shape()), nullptr));
  }

  Preparation& owner_;
};

Function Preparation::hoist_from(const Function& function) {
  return remove_dead_code(Hoister(*this).run(function));
}

Function Preparation::finish(const std::vector<Function>& functions) {
  std::set<std::string> seen;
  std::vector<Weight> used;
  for (const Function& function : functions) collect_weights(function.body(), seen, used);
  for (const Weight& each : used) function_.add_output(each.name, values_.at(each.name));
  return arrange(simplify(function_));
}

std::vector<Weight> weights_in(const Region& region) {
  std::set<std::string> seen;
  std::vector<Weight> weights;
  collect_weights(region, seen, weights);
  return weights;
}

}  // namespace ferrule::optimize
