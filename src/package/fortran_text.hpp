// Writing names, sizes and long lines as free-form Fortran.
#pragma once

#include <string>
#include <string_view>

#include "ir/size.hpp"
#include "support/names.hpp"

namespace ferrule::package {

/// Gives out names that differ whatever their case, are short enough, and hide nothing that a module uses.
class FortranNames {
 public:
  std::string claim(std::string_view text, std::string_view prefix);

 private:
  UniqueNames unique_;
};

/// Of kind c_int64_t. Variables stand as their names, and a floor division as `ferrule_floor`.
std::string fortran_expression(const ir::Size& size);

/// For an identifier.
std::string fortran_string(std::string_view text);

/// Breaks the lines that are too long for Fortran.
std::string with_continuations(std::string_view source);

}  // namespace ferrule::package
