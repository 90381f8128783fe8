// Makes a stage of a chain of groups.
#pragma once

#include "plan/draft.hpp"
#include "plan/row_tiles.hpp"

namespace ferrule::plan {

/// `lasting` has the place of each value that is needed after the stage. The others get room for one tile.
Step plan_stage(Draft& draft, const Chain& chain, const std::vector<Group>& groups,
                const std::unordered_map<ir::Value, Place>& lasting);

}  // namespace ferrule::plan
