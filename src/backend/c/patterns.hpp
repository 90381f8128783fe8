// The texts of the small functions that give each instruction its exact meaning in C.
//
// In a pattern, these stand for facts of the function's type:
//   $T, $S     the type that holds it, and that of one lane
//   $I, $U     signed and unsigned integers of its shape; $V is $I if it has a sign, and else $T
//   $O, $o     the type that holds the second type, and its signed form
//   $B, $W     the bits of a lane, and the bytes of all
//   $f, $fused "f" for floats of 32 bits; whether the CPU has a multiply-add for it
//   $X, $Z     x86's register types for floats and for integers; $mm is "_mm256", say, and $ps "ps" or "pd"
//   $A, $q     Arm's register type, and "f32" or "f64"
//   $space     OpenCL's qualifier for the second type, or the first, which is an address
//   $cudamul   CUDA's "__fmul" or "__dmul", and likewise for other operations
// Any other `$kind` is the function of that kind for the same type; `$kind.S` and `$kind.U` are those for $S
// and $U. Text between backquotes is repeated for each lane, with `#` as its number.
#pragma once

#include <string>
#include <string_view>

#include "loop/program.hpp"

namespace ferrule::backend::c {

struct Pattern {
  std::string type;  ///< "$T($T a, $T b)"
  std::string body;
};

/// Of any kind but a vector's loads and stores.
Pattern pattern_for(std::string_view kind, loop::Type type);
/// Of a scalar. The second type of an access is its address.
Pattern opencl_pattern_for(std::string_view kind, loop::Type type);

/// How a vector's lanes lie in memory.
struct Layout {
  enum class Kind : uint8_t { Stride, GivenStride, Indices };

  Kind kind = Kind::Stride;
  int64_t stride = 1;
  int active = 0;
  bool has_mask = false;
};

/// They take (pointer, index or indices, stride if given, mask if any), and a store then the value.
Pattern load_pattern(loop::Type type, const Layout& layout);
Pattern store_pattern(loop::Type type, const Layout& layout);
/// What tells their names apart: "_every_2_where".
std::string suffix_of(loop::Type type, const Layout& layout);

}  // namespace ferrule::backend::c
