#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "schedule/loop/program.hpp"
#include "schedule/target.hpp"

namespace ferrule::schedule {

/// Fuses, tiles, vectorises and plans the memory of functions that hold no Weight, Composite or complex
/// number.
loop::Program lower(const std::vector<ir::Function>& functions, const Target& target, bool profiles = false);

}  // namespace ferrule::schedule
