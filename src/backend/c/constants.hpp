// A program's globals and data, as C initialisers.
#pragma once

#include "backend/c/symbols.hpp"

namespace ferrule::backend::c {

/// Its definition, as an array; nothing if it is empty.
std::string global_text(Symbols& symbols, int64_t number);

/// A piece of data, as an array of the bits of its elements, which keeps NaNs.
struct Words {
  Tensor contents;
  /// In place of that, one string of little-endian bytes, which compiles many times as fast.
  bool is_string = false;

  /// "const uint32_t name[12]", after `before`, and after the definition of its type if it needs one.
  std::string declaration(std::string_view before, std::string_view name) const;
  /// The same without `const` or any definition.
  std::string declarator(std::string_view name) const;
  std::string initializer() const;
};

}  // namespace ferrule::backend::c
