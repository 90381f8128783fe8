#pragma once

#include "ir/graph.hpp"

namespace ferrule::plan {

/// False for a While whose number of turns follows from constants and sizes alone, as a sort's does.
bool turns_depend_on_data(const ir::Node& loop);

}  // namespace ferrule::plan
