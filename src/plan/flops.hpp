#pragma once

#include "ir/graph.hpp"

namespace ferrule::plan {

/// See `lower::Entry::flops`.
ir::Size count_flops(const ir::Region& region);

}  // namespace ferrule::plan
