// An entry's steps as control flow, scalar code and calls.
#pragma once

#include "lower/functions.hpp"

namespace ferrule::lower {

/// See `Entry::bodies`. What it calls is added to `program`.
loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program);

}  // namespace ferrule::lower
