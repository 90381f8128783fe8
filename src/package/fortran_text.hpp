// Writing names, sizes and long lines as free-form Fortran.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/size.hpp"
#include "support/element_type.hpp"
#include "support/names.hpp"

namespace ferrule::package {

constexpr int kHighestFortranRank = 15;
/// Of Fortran's 63 characters, a few are kept for a number that tells equal names apart.
constexpr size_t kLongestFortranName = 56;

/// Gives out names that differ whatever their case, are short enough, and hide nothing that a module uses.
class FortranNames {
 public:
  std::string claim(std::string_view text, std::string_view prefix);

 private:
  UniqueNames unique_;
};

/// NAME.f90, with what NAME_structs.f90 needs to know of it.
struct FortranModule {
  std::string text;
  std::string name;
  std::string type;
  std::vector<std::string> bindings;  ///< Of each function.
  FortranNames names;                 ///< It has given out `name` and `type`.
};

/// Of kind c_int64_t. Variables stand as their names, and a floor division as `ferrule_floor`.
std::string fortran_expression(const ir::Size& size);
/// The source of `ferrule_floor`, if these procedures call it.
std::string floor_helper_for(std::string_view procedures);

std::string_view fortran_type(ElementType type);

/// For an identifier.
std::string fortran_string(std::string_view text);

/// Breaks the lines that are too long for Fortran.
std::string with_continuations(std::string_view source);

}  // namespace ferrule::package
