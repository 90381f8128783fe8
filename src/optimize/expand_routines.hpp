#pragma once

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// Replaces each Routine by loops of operations on whole arrays, for a device that has no runtime/. Run it
/// before `expand_complex` and `arrange`. Eigenvectors and singular vectors may come with other phases.
/// Fails on a Schur form or a general eigenproblem.
ir::Function expand_routines(const ir::Function& function);

}  // namespace ferrule::optimize
