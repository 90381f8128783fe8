#pragma once

#include "ir/graph.hpp"

namespace ferrule::lower {

/// See `Entry::flops`.
ir::Size count_flops(const ir::Region& region);

}  // namespace ferrule::lower
