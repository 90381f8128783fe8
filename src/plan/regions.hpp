// Turns a region into a block of steps, and gives each stored value its buffer.
#pragma once

#include "plan/draft.hpp"

namespace ferrule::plan {

/// The block finds the region's last parameters in `parameters`, and leaves its results in `destinations`. A
/// parameter whose buffer is also a destination is loop state, and may be overwritten.
Block plan_region(Draft& draft, const ir::Region& region, const std::vector<int>& parameters,
                  const std::vector<int>& destinations);

}  // namespace ferrule::plan
