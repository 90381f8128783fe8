#pragma once

#include "import/torch/node.hpp"

namespace ferrule::import::torch {

/// The graph was traced under assumptions on its inputs' sizes and on its integer inputs, and may be wrong
/// without them. This has each call check them. An integer that must equal a size becomes that size.
void apply_guards(const Program& program, Context& context, Handles& inputs);

}  // namespace ferrule::import::torch
