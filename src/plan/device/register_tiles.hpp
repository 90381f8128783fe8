// The register tiles of a product whose operands are not staged, and the time that they take.
#pragma once

#include "plan/work.hpp"
#include "target/target.hpp"

namespace ferrule::plan::device {

struct ProductShape {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t terms = 1;
  int bytes = 4;        ///< Of a total.
  int run = 1;          ///< So many columns of the right operand can be read at once.
  int most_totals = 1;  ///< In a tile.
};

struct RegisterTiles {
  int height = 1;
  int width = 1;
  int shares = 1;     ///< The threads that divide a tile's terms.
  int64_t turns = 1;  ///< The tiles of the busiest thread,
  double time = 0;    ///< and its time, in multiply-adds.
};

enum class Turns : uint8_t {
  Any,
  One,     ///< No thread has two tiles.
  Shared,  ///< Any, and threads that would be idle may take some of a tile's terms.
};

/// True if it needs few registers beside those of its tile.
bool is_plain_layer(const Work& product);
/// All but the extents, which depend on what a call covers.
ProductShape shape_of(const Work& product, const target::Gpu& gpu);
/// What the right operand is read from: itself, or an array whose lines are padded to whole runs.
ir::Value lines_of(const ir::Node& product);
/// Those with which the busiest of a team's threads is done soonest.
RegisterTiles fastest_tiles(const ProductShape& shape, int64_t team, Turns turns);

}  // namespace ferrule::plan::device
