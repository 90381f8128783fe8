// Diffrax stops the gradient of each step size that its adaptive controller chooses. As written, a solution
// would also move with its grid, by amounts that are of the size of the solver's error and jump about.
#pragma once

#include "import/stablehlo/site.hpp"

namespace ferrule::import::stablehlo {

/// For the result of a `minimum`: zeros, if it is such a choice; otherwise null.
ir::Value as_step_size(const Site& site, ir::Value y);

}  // namespace ferrule::import::stablehlo
