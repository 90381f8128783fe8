// Rounding has the derivative 0, but a quantised model stands for a smooth one, so there a 0 would be a wrong
// answer. This finds where forward mode must refuse instead.
#pragma once

#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule::derive {

/// What a missing tangent says of such a place.
constexpr std::string_view kQuantizedValue = "a quantised value";

/// The nodes that make floats of integers which were quantised from the `variables` of `region`, and the
/// nodes that have such a one inside, each with the node that quantised. That is a `library::quantize`, or an
/// integer product of floats that were narrowed to 8 bits. Comparisons and indices carry nothing on.
std::unordered_map<const ir::Node*, const ir::Node*> find_dequantizations(const ir::Region& region,
                                                                          const ir::Values& variables);

}  // namespace ferrule::derive
