#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Greedy suppression. `boxes` is [batch, n, 4], as two opposite corners, and `scores` [batch, classes, n].
/// Gives [count, 3]: the batch, class and box of at most `most` boxes in each class, best first. Only scores
/// above `score_threshold` count, unless that is null.
ir::Value suppress_overlaps(ir::Value boxes, ir::Value scores, ir::Value most, const ir::Size& most_bound,
                            ir::Value overlap_threshold, ir::Value score_threshold);

}  // namespace ferrule::library
