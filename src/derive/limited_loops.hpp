// Lets reverse mode through loops that have no bound of their own.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::derive {

/// Makes each While that carries floats a Repeat of `most_turns` turns, which do nothing once the condition
/// has failed. A call that needs more enters a While that never ends, so the result is only for a plan that
/// limits loops, which then fails the call.
ir::Function limit_loops(const ir::Function& function, int64_t most_turns);

}  // namespace ferrule::derive
