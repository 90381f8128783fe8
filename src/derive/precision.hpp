#pragma once

#include "ir/graph.hpp"

namespace ferrule::derive {

/// Computes all floats, and takes and gives them, in `precision`: F32 or F64. Complex numbers follow.
/// Constants and weights keep their values as nearly as the type allows.
ir::Function with_precision(const ir::Function& function, ElementType precision);

/// Takes and gives all floats in `precision`, and computes as before.
ir::Function with_interface_precision(const ir::Function& function, ElementType precision);

}  // namespace ferrule::derive
