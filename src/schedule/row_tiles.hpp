// Finds chains of steps whose rows are independent, so that a tile of rows can flow through a whole chain
// while it is in cache, and the values in between need room for one tile only.
#pragma once

#include "schedule/fusion.hpp"

namespace ferrule::schedule {

/// Consecutive steps that run together.
struct Stage {
  int first;
  int last;
  int64_t tile_rows = 0;  ///< 0 for a single step that runs whole.
};

std::vector<Stage> find_stages(const std::vector<Step>& steps, const Target& target);

}  // namespace ferrule::schedule
