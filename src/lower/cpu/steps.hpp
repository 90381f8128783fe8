#pragma once

#include "lower/functions.hpp"

namespace ferrule::lower::cpu {

/// The function that runs an entry's steps; see Entry::bodies.
loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program);

}  // namespace ferrule::lower::cpu
