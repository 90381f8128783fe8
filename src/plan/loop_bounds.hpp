#pragma once

#include "ir/graph.hpp"

namespace ferrule::plan {

/// False for a While whose number of turns follows from constants and sizes alone, as a sort's does. True for
/// one whose condition ignores its state, since nothing but a limit ends that.
bool turns_depend_on_data(const ir::Node& loop);

}  // namespace ferrule::plan
