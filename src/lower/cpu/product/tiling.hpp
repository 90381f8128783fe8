// Chooses how a product is cut up, for the registers and for the caches.
#pragma once

#include "lower/cpu/product/contraction.hpp"

namespace ferrule::lower {

struct Tiling {
  int height = 1;  ///< The rows and the columns of the main register tile.
  int width = 1;
  /// Of the first summed axis, how much is done before the next columns; 0 for all of it.
  int64_t block = 0;
};

Tiling choose_tiling(const Contraction& product);

/// The most columns in a tile of one row. More streams outrun the prefetchers and the cache's ways.
constexpr int kMostColumns = 9;

/// Into how many interleaved sums a tile of this height splits each of its own, to hide their latency. It
/// does not depend on a tile's width, so that a row's bits do not depend on how the columns are grouped.
int partial_sums(const Contraction& product, const Tiling& tiling, int height, bool is_narrow);

}  // namespace ferrule::lower
