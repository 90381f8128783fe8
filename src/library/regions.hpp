// Pooling in regions of [batch, features, height, width]. `boxes` is [regions, 4], as x1, y1, x2, y2, and
// `images` says which image each lies in. The result is [regions, features, bins...].
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

struct RegionSampling {
  ir::Shape bins;
  double scale;     ///< From the boxes' units to elements.
  int64_t samples;  ///< Along each side of a bin. If it is not positive, one for each element.
  bool is_shifted;  ///< An element's centre lies at a half, and a box may be thinner than one.
  bool takes_mean = true;
};

/// Each bin combines bilinear samples.
ir::Value align_regions(ir::Value x, ir::Value boxes, ir::Value images, const RegionSampling& form);
/// Each bin is the maximum over whole elements, or 0 if it has none.
ir::Value pool_regions(ir::Value x, ir::Value boxes, ir::Value images, const Dims& bins, double scale);

}  // namespace ferrule::library
