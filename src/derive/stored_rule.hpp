// Derivatives of a function that came with its own VJP (see library/slopes.hpp). Its tangents are one linear
// Composite, defined as the transpose of that VJP; transposing it again gives the VJP as it was stored.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

ir::Values stored_tangents(const ir::Node& node, const ir::Values& tangents);

/// True for that Composite.
bool is_stored_tangent(const ir::Node& node);
/// True if it is one whose VJP has no transpose, and is therefore called once for each element of the
/// results.
bool is_slow_stored_tangent(const ir::Node& node);
/// The cotangent of each of its operands, of which the null ones are linear.
ir::Values transposed_stored_tangent(const ir::Node& node, const ir::Values& operands,
                                     const ir::Values& cotangents);

}  // namespace ferrule::derive
