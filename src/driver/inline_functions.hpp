#pragma once

#include "backend/library.hpp"
#include "driver/job.hpp"

namespace ferrule::driver {

/// Compiles a copy of each function once more, for NAME_inline.h: with fixed sizes, one lane and one thread.
/// `program` has not been specialised yet.
backend::InlineFunctions make_inline_functions(const Program& program, const Job& job);

}  // namespace ferrule::driver
