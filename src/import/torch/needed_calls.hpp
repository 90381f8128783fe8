#pragma once

#include "import/import.hpp"
#include "import/torch/program.hpp"

namespace ferrule::import::torch {

/// Puts None in place of the results that the options do not need, and removes the calls that only those
/// need.
void keep_needed_calls(Program& program, const Options& options);

}  // namespace ferrule::import::torch
