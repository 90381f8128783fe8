#include "optimize/invariants.hpp"

#include <unordered_set>

#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// An array of this many elements stays in the first-level cache, so storing it costs nothing.
constexpr int64_t kSmallArray = 256;

bool passes_through(Value value, Value source) {
  while (value != source && (value.as<While>() || value.as<Repeat>()) && value.node->id > source.node->id &&
         is_invariant_state(*value.node, value.index)) {
    value = value.operand(value.index);
  }
  return value == source;
}

/// Costs nothing where it is used, and a buffer anywhere else.
bool is_free(const Node& node) {
  return node.operands.empty() ? node.regions.empty()
                               : node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() ||
                                     node.as<Slice>() || node.as<Pad>() || node.as<Windows>();
}

/// A loop that is never reached need not end.
bool may_not_end(const Node& node) {
  return node.as<While>() || std::ranges::any_of(node.regions, [](const Region* region) {
           return std::ranges::any_of(region->nodes, [](const Node* inner) { return may_not_end(*inner); });
         });
}

/// True if no constraint on sizes can be what makes the node safe to run.
bool is_unconditional(const Node& node) {
  const bool fixed = node.regions.empty() && has_fixed_sizes(node.op);
  return is_elementwise(node) || node.as<SizeValue>() ||
         (fixed && std::ranges::all_of(node.operands, [](Value x) { return is_static(x.shape()); }));
}

class Planner {
 public:
  explicit Planner(const Region& region) : region_(region) {}

  Hoisting plan() {
    find_invariant_nodes();
    std::unordered_set<const Node*> needed;
    Hoisting hoisting;
    for (auto next = region_.nodes.rbegin(); next != region_.nodes.rend(); ++next) {
      const Node& node = **next;
      const bool moves = invariant_.contains(&node) && !is_free(node) && !expansions_.contains(&node);
      if (!moves) hoisting.inside.push_back(&node);
      if (!moves && !needed.contains(&node)) continue;
      hoisting.before_loop.push_back(&node);
      for (const Value input : inputs_of(node)) needed.insert(input.node);
    }
    std::ranges::reverse(hoisting.before_loop);
    std::ranges::reverse(hoisting.inside);
    return hoisting;
  }

 private:
  void find_invariant_nodes() {
    const bool guarded = std::ranges::any_of(region_.nodes, [](const Node* n) { return n->as<Require>(); });
    const auto is_invariant = [&](Value x) {
      return x.node->parent != &region_ || invariant_.contains(x.node);
    };
    for (const Node* node : region_.nodes) {
      if (!std::ranges::all_of(node->operands, is_invariant) || may_fail(*node) || may_not_end(*node))
        continue;
      if (guarded && !is_unconditional(*node)) continue;
      if (!std::ranges::all_of(captured_values(*node), is_invariant)) continue;
      invariant_.insert(node);
      if (is_expansion(*node)) expansions_.insert(node);
    }
  }

  /// True for a large array that is made element by element from far fewer numbers.
  bool is_expansion(const Node& node) const {
    if (!is_elementwise(node) && !is_free(node) && !node.as<Concat>()) return false;
    if (provably_at_most(element_count(node.types[0].shape), kSmallArray)) return false;
    return !node.operands.empty() && std::ranges::all_of(node.operands, [&](Value x) {
      return x.rank() == 0 || x.as<Broadcast>() || x.as<Windows>() || expansions_.contains(x.node);
    });
  }

  const Region& region_;
  std::unordered_set<const Node*> invariant_;
  std::unordered_set<const Node*> expansions_;
};

}  // namespace

Value state_parameter(const Node& loop, const Region& region, int index) {
  return region.parameters[index + (loop.as<Repeat>() ? 1 : 0)];
}

bool is_invariant_state(const Node& loop, int index) {
  const Region& body = *loop.regions.back();
  const Value next = body.results[index];
  return next == loop.operands[index] || passes_through(next, state_parameter(loop, body, index));
}

Hoisting plan_hoisting(const Region& region) { return Planner(region).plan(); }

}  // namespace ferrule::optimize
