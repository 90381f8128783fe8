#pragma once

#include "backend/c/symbols.hpp"

namespace ferrule::backend::c {

/// A function's statements, with their braces. `symbols` learns what they refer to.
std::string body_text(Symbols& symbols, int64_t function);

}  // namespace ferrule::backend::c
