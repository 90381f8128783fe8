// What the backward sweep of a counted loop stores from each turn, and what it computes again.
#pragma once

#include "derive/transposer.hpp"

namespace ferrule::derive {

struct TapePlan {
  ir::Values stored;  ///< Known values of the body.
  Nodes
      recomputed;  ///< From those, in order. The loops and branches that have linear results are among them.

  /// If not 0, only the state is stored, once in this many turns, and each such stretch is run again to store
  /// the rest.
  int64_t stretch = 0;
  std::vector<int> checkpointed;  ///< The pieces of the state that this needs,
  Nodes replayed;                 ///< and the nodes.
};

TapePlan plan_tape(const ir::Node& loop, const Linearity& is_linear);

}  // namespace ferrule::derive
