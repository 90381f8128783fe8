// Writes the functions and globals that some functions reach.
#pragma once

#include "backend/c/symbols.hpp"

namespace ferrule::backend::c {

struct Written {
  std::string text;  ///< A function's body, or a global's definition. Data has none.
  std::set<loop::Address> users;
};

std::map<loop::Address, Written> write_reached(Symbols& symbols, const std::vector<int64_t>& roots);

/// The type of which `Symbols::stack` declares arrays.
std::string cell_type(std::string_view prefix);

}  // namespace ferrule::backend::c
