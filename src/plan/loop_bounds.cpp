#include "plan/loop_bounds.hpp"

#include <unordered_set>

#include "support/utility.hpp"

namespace ferrule::plan {

bool turns_depend_on_data(const ir::Node& loop) {
  std::unordered_set<ir::Value> seen;
  bool reads_state = false;
  for (ir::Values pending = loop.regions[0]->results; !pending.empty();) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (!value.as<ir::Parameter>()) {
      if (value.as<ir::Weight>()) return true;
      pending = joined(std::move(pending), inputs_of(*value.node));
      continue;
    }
    const ir::Values& state = loop.regions[value.node->parent == loop.regions[0] ? 0 : 1]->parameters;
    const size_t i = std::ranges::find(state, value) - state.begin();
    if (i == state.size()) return true;
    reads_state = true;
    pending.insert(pending.end(), {loop.operands[i], loop.regions[1]->results[i]});
  }
  return !reads_state;
}

}  // namespace ferrule::plan
