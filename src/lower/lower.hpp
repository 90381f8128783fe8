#pragma once

#include "lower/interface/entry.hpp"
#include "plan/plan.hpp"

namespace ferrule::lower {

/// The bodies of a plan's entries, with all that they call and read. `add_interface` completes the program.
Lowered lower(const plan::Plan& plan);

}  // namespace ferrule::lower
