// A program's globals and data, as C initialisers.
#pragma once

#include "backend/c/symbols.hpp"

namespace ferrule::backend::c {

/// Its definition, as an array; nothing if it is empty.
std::string global_text(Symbols& symbols, int64_t number);

/// Data is written as the bits of its elements, which keeps NaNs and is quick to compile.
struct Words {
  Tensor contents;
  int bytes;  ///< Of each. Wider ones than the elements are quicker still, but assume a little-endian CPU.

  explicit Words(Tensor tensor, bool is_wide = false);
  /// "uint32_t name[12]"
  std::string declarator(std::string_view name) const;
  std::string initializer() const;
};

}  // namespace ferrule::backend::c
