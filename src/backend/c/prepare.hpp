// Rewrites a program into the instructions that the C back end writes.
#pragma once

#include "loop/program.hpp"

namespace ferrule::backend::c {

/// Afterwards there is no Scale, and a Bool is neither loaded, stored nor converted.
void prepare(loop::Program& program, const target::Target& target);

/// For code with no context: nothing cancels it, and a failure is only a status.
void drop_context(loop::Program& program);

}  // namespace ferrule::backend::c
