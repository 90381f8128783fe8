// Reading an array between its elements: resizing, and sampling at points that come from data.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

struct Filter {
  Interpolation kind;
  double cubic_coefficient = -0.75;
  /// If set, the filter is stretched by this factor, which is at least 1 and at most `most_stretch`, to keep
  /// a smaller result from aliasing.
  ir::Value stretch;
  ir::Size most_stretch = 1;
  /// Elements beyond the edge get no weight; otherwise they repeat the edge.
  bool excludes_outside = false;
};

/// Replaces `axis` by the values at `coordinates`, a list of floats, which for Nearest are whole. Other
/// filters give at least F32, so that several axes round once.
ir::Value resample(ir::Value x, int axis, ir::Value coordinates, const Filter& filter);

enum class Outside : uint8_t { Zeros, Border, Reflection };

/// `x` is [batch, features, spatial...], and each list of `coordinates`, one for each spatial axis, is
/// [batch, points...] in elements. Gives [batch, features, points...]. A reflection turns at the centres of
/// the edge elements if `align_corners`, or else at their rims.
ir::Value sample(ir::Value x, const ir::Values& coordinates, Interpolation kind, Outside outside,
                 bool align_corners);
/// The same with `grid`, whose last axis holds the coordinates from -1 to 1, the last spatial axis's first.
ir::Value grid_sample(ir::Value x, ir::Value grid, Interpolation kind, Outside outside, bool align_corners);
/// What a `gradient` of its result gives `x` and `grid`.
ir::Values grid_sample_gradients(ir::Value gradient, ir::Value x, ir::Value grid, Interpolation kind,
                                 Outside outside, bool align_corners);
/// The grid of the affine maps [batch, n, n+1] over these n extents.
ir::Value affine_grid(ir::Value maps, const ir::Shape& extents, bool align_corners);

}  // namespace ferrule::library
