// Primitives that combine elements one after another, written as loops of simpler ones.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

/// True for a Fold, and for a Cumulative or a Scatter whose way of combining has no tangent in closed form.
bool needs_loop(const ir::Node& node);
/// A trace with no parameters, which computes the results of such a node from its operands.
const ir::Region* as_loop(const ir::Node& node);

/// The shape of a Scatter's windows.
ir::Shape window_of(const ir::Node& scatter);
/// `x` moved along `axis` by `distance`, with `fill` coming in.
ir::Value shifted(ir::Value x, int axis, int64_t distance, double fill = 0);

}  // namespace ferrule::derive
