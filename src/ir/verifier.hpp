#pragma once

#include "ir/graph.hpp"

namespace ferrule::ir {

/// Checks what the shape rules cannot: that values are defined before and where they are used, that sizes
/// mention only the inputs' variables, and that regions keep to their op's limits. A fault is a bug of ours.
void verify(const Function& function);

/// True if `region` may be that of a Fold: it works on scalars alone, with no loop or branch.
bool is_scalar_region(const Region& region);

}  // namespace ferrule::ir
