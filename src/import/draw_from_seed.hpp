#pragma once

#include "ir/graph.hpp"

namespace ferrule::import {

/// The first node that draws random numbers, or null.
const ir::Node* first_draw(const ir::Region& region);

/// Gives the function a last input, an I64 scalar, and derives each open key of library/random.hpp from it:
/// another for each place in the program, and for each turn of the loops around that.
ir::Function draw_from_seed(const ir::Function& function);

}  // namespace ferrule::import
