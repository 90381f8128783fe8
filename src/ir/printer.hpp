#pragma once

#include <string>

#include "ir/graph.hpp"

namespace ferrule::ir {

/// The function as text for people, one node a line. Large constants are abbreviated; nothing reads it back.
std::string to_string(const Function& function, bool with_origins = false);

}  // namespace ferrule::ir
