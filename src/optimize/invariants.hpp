// What does not change from one turn of a loop to the next.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// The parameter that holds piece `index` of a loop's state in one of its regions.
ir::Value state_parameter(const ir::Node& loop, const ir::Region& region, int index);

/// True if piece `index` of a loop's state always keeps its first value.
bool is_invariant_state(const ir::Node& loop, int index);

struct Hoisting {
  std::vector<const ir::Node*> before_loop;  ///< In order. A view among them may be needed inside as well.
  std::vector<const ir::Node*> inside;
};

/// Chooses the nodes of a loop's region that are better run once, before it.
Hoisting plan_hoisting(const ir::Region& region);

}  // namespace ferrule::optimize
