// Turns a region's steps into control flow and kernel calls, and gives each stored value its buffer.
#pragma once

#include "lower/launch.hpp"

namespace ferrule::lower {

/// Emits `region`, whose parameters lie in `parameters`, and leaves its results in `destinations`. A
/// parameter whose buffer is also a destination is loop state, and may be overwritten.
void lower_region(Body& body, const ir::Region& region, const std::vector<int>& parameters,
                  const std::vector<int>& destinations);

}  // namespace ferrule::lower
