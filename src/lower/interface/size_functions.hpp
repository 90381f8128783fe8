// The parts of an entry that compute with sizes alone.
#pragma once

#include "lower/frame.hpp"
#include "lower/interface/entry.hpp"
#include "lower/interface/symbols.hpp"

namespace ferrule::lower {

/// Binds each variable to its element of the I64 array at `pointer`.
void bind_variables(Frame& frame, const std::vector<Size>& variables, Reg pointer);

/// Their arguments are arrays of I64.
struct SizeFunctions {
  /// (sizes, bytes): writes the length of each input, each output and the workspace; the last is -1 if any
  /// would overflow.
  loop::Address measure;
  loop::Address dims_from_sizes;  ///< (sizes, dims)
  loop::Address sizes_from_dims;  ///< (input dims, sizes)
};

SizeFunctions add_size_functions(Symbols& symbols, const Entry& entry, const std::string& name);

}  // namespace ferrule::lower
