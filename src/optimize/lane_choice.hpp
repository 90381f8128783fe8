// Chooses the axes along which many small problems had better lie side by side, a problem to a lane.
#pragma once

#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// False for a node that is better left in the layout that it has, or that knows no other.
bool can_move_axes(const ir::Node& node);

/// For each value that is to be laid out anew, the axis that goes last.
std::unordered_map<ir::Value, int> choose_lane_axes(const ir::Function& function);

}  // namespace ferrule::optimize
