// Proves that a program treats the rows of its arrays independently.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

/// The parameters and the results of `region` have the same number of rows, along their first axes. Fails,
/// naming the node, unless row `i` of each result depends on row `i` of the parameters alone.
void check_rows_are_independent(const ir::Region& region);

}  // namespace ferrule::derive
