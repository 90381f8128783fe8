// Moves work ahead of a reshape that would spoil its layout, as that of a group normalisation does: it cuts
// the channels, which vectors run along, into short groups, or joins them to the positions.
#pragma once

#include "optimize/folder.hpp"

namespace ferrule::optimize {

/// For a reduction or an elementwise node whose operand is `grouped`, a Reshape. None if there is no gain.
ir::Value before_grouping(Folder& folder, const ir::Node& node, ir::Value grouped);

}  // namespace ferrule::optimize
