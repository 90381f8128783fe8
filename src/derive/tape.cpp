#include "derive/tape.hpp"

#include <cmath>

#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// A tape that stays in the last-level cache is quicker to read than products are to repeat.
constexpr double kRoomyTapeBytes = 16 << 20;
/// Beyond this, one more forward run is a fair price for a workspace that grows with the root of the count.
constexpr double kLargestTapeBytes = 64 << 20;
/// What a symbolic count is taken to be.
constexpr int64_t kTypicalTurns = 1024;

double bytes_of(const Values& values) {
  double bytes = 0;
  for (const Value value : values) bytes += estimate(byte_count(value.type()));
  return bytes;
}

bool is_costly(const Node& node) {
  using enum UnaryOp;
  if (const auto* op = node.as<Unary>())
    return contains(std::vector{Cbrt, Exp, Expm1, Log, Log1p, Logistic, Tanh, Erf, Sin, Cos, Tan}, op->op);
  if (const auto* op = node.as<Binary>()) return op->op == BinaryOp::Power || op->op == BinaryOp::Atan2;
  const auto* function = node.as<Composite>();
  if (function != nullptr) return find_node(*node.regions[0], is_costly) != nullptr;
  return !node.regions.empty() || node.as<Dot>() || node.as<Reduce>() || node.as<Cumulative>() ||
         node.as<Routine>();
}

class Planner {
 public:
  Planner(const Node& loop, const Linearity& is_linear) : body_(*loop.regions[0]), is_linear_(is_linear) {
    const Values state = subrange(body_.parameters, 1);
    varying_.insert(state.begin(), state.end());
    for (const Node* node : body_.nodes) {
      const Values inputs = known_inputs(*node);
      if (is_linear(*node)) needed_ = joined(std::move(needed_), inputs);
      const auto varies = [&](Value x) { return varying_.contains(x); };
      if (std::ranges::none_of(inputs, varies) && !(is_costly(*node) && depends_on_index(inputs))) {
        if (depends_on_index(inputs)) mark(indexed_, *node);
        continue;
      }
      mark(varying_, *node);
    }
  }

  TapePlan plan(bool stores_costly) const {
    TapePlan plan;
    plan.recomputed = nodes_for(needed_, true, [&](Value value) {
      const Node& node = *value.node;
      // Reading a little of a large piece of state must not put all of it on the tape.
      const bool narrows = (node.as<Gather>() || node.as<Slice>() || node.as<Reduce>()) &&
                           bytes_of({value}) * kNarrowing <= bytes_of({node.operands[0]});
      const bool stores =
          varying_.contains(value) && (node.as<Parameter>() || narrows || (stores_costly && is_costly(node)));
      if (stores) plan.stored.push_back(value);
      return stores;
    });
    return plan;
  }

  void add_checkpoints(TapePlan& plan) const {
    const Values state = subrange(body_.parameters, 1);
    GrowingSet carried;
    plan.replayed = carried.until_stable([&](const std::vector<int>& pieces) {
      return nodes_for(joined(plan.stored, pick(body_.results, pieces)), false, [&](Value value) {
        carried.add(positions_where(state, [&](Value piece) { return piece == value; }));
        return false;
      });
    });
    plan.checkpointed = carried.members();
  }

 private:
  static constexpr double kNarrowing = 8;

  static void mark(std::unordered_set<Value>& set, const Node& node) {
    for (const Value result : node.results()) set.insert(result);
  }

  bool depends_on_index(const Values& values) const {
    return std::ranges::any_of(values,
                               [&](Value x) { return x == body_.parameters[0] || indexed_.contains(x); });
  }

  Values known_inputs(const Node& node) const {
    const Values inputs = inputs_of(node);
    return pick(inputs, is_linear_.known_in(inputs));
  }

  /// The nodes that compute `values` from those for which `is_at_hand`, which is asked once for each.
  Nodes nodes_for(Values pending, bool with_linear, const std::function<bool(Value)>& is_at_hand) const {
    std::unordered_set<Value> seen;
    std::unordered_set<const Node*> used;
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (value.node->parent != &body_ || !seen.insert(value).second || is_at_hand(value)) continue;
      if (used.insert(value.node).second) pending = joined(std::move(pending), known_inputs(*value.node));
    }
    Nodes nodes = body_.nodes;
    std::erase_if(nodes, [&](const Node* node) {
      return !used.contains(node) && !node->as<Require>() && !(with_linear && is_linear_(*node));
    });
    return nodes;
  }

  const Region& body_;
  const Linearity& is_linear_;
  Values needed_;                      ///< The known values that linear nodes use.
  std::unordered_set<Value> indexed_;  ///< Those that follow cheaply from the index and from outer values.
  std::unordered_set<Value> varying_;  ///< The others that change from turn to turn.
};

}  // namespace

TapePlan plan_tape(const Node& loop, const Linearity& is_linear) {
  const Planner planner(loop, is_linear);
  const double turns = estimate(loop.as<Repeat>()->count, kTypicalTurns);
  TapePlan plan = planner.plan(true);
  if (bytes_of(plan.stored) * turns <= kRoomyTapeBytes) return plan;
  if (TapePlan lean = planner.plan(false); bytes_of(lean.stored) < bytes_of(plan.stored))
    plan = std::move(lean);
  const double whole = bytes_of(plan.stored) * turns;
  if (whole <= kLargestTapeBytes) return plan;
  planner.add_checkpoints(plan);
  const double state = bytes_of(pick(subrange(loop.regions[0]->parameters, 1), plan.checkpointed));
  const double stretch = std::ceil(std::sqrt(turns * state / bytes_of(plan.stored)));
  if (stretch > 1 && stretch * 4 <= turns) plan.stretch = static_cast<int64_t>(stretch);
  return plan;
}

}  // namespace ferrule::derive
