// The names that the C library has taken.
#pragma once

#include <string_view>

namespace ferrule::package {

/// In the standard headers that NAME.hpp includes. It includes more of them if there are weights or state.
bool is_system_macro(std::string_view name);
bool is_system_function_macro(std::string_view name);
/// A macro, function, variable or type.
bool is_system_global(std::string_view name, bool has_residents);

/// A macro of a header that a program may well include before ours. Those in capitals are left out.
bool is_common_macro(std::string_view name);

}  // namespace ferrule::package
