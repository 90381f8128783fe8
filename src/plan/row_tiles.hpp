// Finds chains of groups whose rows are independent, so that a tile of rows can flow through a whole chain
// while it is in cache, and the values in between need room for one tile only. This keeps a network's
// workspace from growing with its batch, and attention's from growing with the square of its length.
#pragma once

#include "plan/group.hpp"
#include "target/target.hpp"

namespace ferrule::plan {

/// Consecutive groups that run together. Their rows are the positions along the leading long axes.
struct Chain {
  int first;
  int last;
  int64_t tile_rows = 0;  ///< 0 for a single group that runs whole.
  ir::Shape fixed;        ///< Axes along which a tile has one position, as the batch axes of a product.
  ir::Shape tiled;        ///< The next ones, taken as one.
};

std::vector<Chain> find_chains(const std::vector<Group>& groups, const target::Target& target, bool may_tile);

}  // namespace ferrule::plan
