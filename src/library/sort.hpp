#pragma once

#include "library/comparators.hpp"

namespace ferrule::library {

/// Sorts arrays of one shape together along `axis`, stably, and keeps the first `count` elements, or all. It
/// takes O(n) if `keys_of` can read the comparator. Otherwise it takes O(n log^2 n), and even a comparator
/// that is no order gives a permutation.
ir::Values sort(const ir::Values& operands, int axis, const Comparator& precedes,
                const std::optional<ir::Size>& count = std::nullopt);

struct Ranking {
  ir::Value values;
  ir::Value indices;
};

/// The first `count` elements along `axis` in the order of `key`, with I32 indices. Of equal keys, the lower
/// index comes first.
Ranking rank_by(ir::Value x, const SortKey& key, int axis, const ir::Size& count);

}  // namespace ferrule::library
