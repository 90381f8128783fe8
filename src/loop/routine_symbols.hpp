// How the symbols of the runtime's routines differ from those of its other functions.
#pragma once

#include <string_view>

namespace ferrule::loop {

constexpr std::string_view kRoutinePrefix = "ferrule_routine_";

inline bool is_routine(std::string_view symbol) { return symbol.starts_with(kRoutinePrefix); }

}  // namespace ferrule::loop
