// Finds chains of steps whose rows are independent, so that a tile of rows can flow through a whole chain
// while it is in cache, and the values in between need room for one tile only. This keeps a network's
// workspace from growing with its batch, and attention's from growing with the square of its length.
#pragma once

#include "lower/step.hpp"
#include "target/target.hpp"

namespace ferrule::lower {

using target::Target;

/// A multiple of every register tile's height and every vector's length.
constexpr int64_t kRowQuantum = 48;

/// Consecutive steps that run together. Their rows are the positions along the leading long axes.
struct Stage {
  int first;
  int last;
  int64_t tile_rows = 0;  ///< 0 for a single step that runs whole.
  ir::Shape fixed;        ///< Axes along which a tile has one position, as the batch axes of a product.
  ir::Shape tiled;        ///< The next ones, taken as one.
};

std::vector<Stage> find_stages(const std::vector<Step>& steps, const Target& target);

}  // namespace ferrule::lower
