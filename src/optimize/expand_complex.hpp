#pragma once

#include "ir/graph.hpp"

namespace ferrule::optimize {

bool has_complex_values(const ir::Function& function);

/// Rewrites each complex value as a real and an imaginary part, and simplifies what that gives. Only inputs
/// and outputs stay complex: an input is read by a Bitcast to its parts, and an output is made by a Bitcast
/// from them. Run it last, since folding would merge those Bitcasts with their neighbours.
ir::Function expand_complex(const ir::Function& function);

}  // namespace ferrule::optimize
