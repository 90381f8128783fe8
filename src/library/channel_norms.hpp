// Normalisations of [batch, features, spatial...]. A scale or a shift may be null.
#pragma once

#include "library/statistics.hpp"

namespace ferrule::library {

/// `x*scale + shift`, where both start at axis 1 of `x`.
ir::Value scale_channels(ir::Value x, ir::Value scale, ir::Value shift);

struct Moments {
  ir::Value mean;
  ir::Value variance;
};

/// The variance divides by the count less `correction`. Both are at least F32.
Moments moments(ir::Value x, const ir::Axes& axes, double correction = 0);
ir::Value batch_normalize(ir::Value x, const Moments& by, ir::Value scale, ir::Value shift, double epsilon);
/// The statistics are [batch, groups].
Standardized standardize_groups(ir::Value x, const ir::Size& groups, double epsilon);

/// The p-norm, for any `p` from minus to plus infinity. The axes disappear.
ir::Value vector_norm(ir::Value x, const ir::Axes& axes, double p);

}  // namespace ferrule::library
