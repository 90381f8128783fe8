// The parts of an entry that compute with sizes alone.
#pragma once

#include "lower/frame.hpp"

namespace ferrule::lower {

/// Binds each variable to its element of the I64 array at `pointer`.
void bind_variables(Frame& frame, const std::vector<Size>& variables, Reg pointer);

/// Fills in `measure`, `dims_from_sizes` and `sizes_from_dims`, given the signature and the workspace.
void add_size_functions(loop::Entry& entry);

/// See `backend::CompiledFunction::flops`.
Size count_flops(const ir::Region& region);

}  // namespace ferrule::lower
