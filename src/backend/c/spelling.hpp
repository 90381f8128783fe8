// How C writes the loop IR's types and constants.
//
// Every integer is held in an unsigned type, whose arithmetic wraps as the loop IR's does. The few operations
// that need a sign say so.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loop/program.hpp"

namespace ferrule::backend::c {

/// Integers of the same width and lanes.
loop::Type with_sign(loop::Type type);
loop::Type without_sign(loop::Type type);
/// The type that holds a value of `type`.
loop::Type held(loop::Type type);

/// "f32", "u8x16"; of an address, its space.
std::string tag_of(loop::Type type);
/// "__global", say.
std::string_view space_name(loop::Space space);
/// Of one lane.
std::string scalar_name(loop::Type type);

/// The low bits of `bits` that `element` has.
uint64_t truncated(int64_t bits, ElementType element);
/// Of a finite float or an integer, exactly and in its own type.
std::string literal(ElementType element, int64_t bits);

/// A comment of its own lines, each of which may be any text.
std::string comment(const std::vector<std::string>& lines);

/// The type of a C function, with its parameters' names.
struct FunctionType {
  std::string result;
  std::vector<std::string> types;
  std::vector<std::string> names;

  /// From "int64_t(const int64_t* sizes)". No parameter may have parentheses or brackets.
  static FunctionType parse(std::string_view text);
  /// `before` is "static ", say.
  std::string head(std::string_view before, std::string_view name) const;
};

}  // namespace ferrule::backend::c
