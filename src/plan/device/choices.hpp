// Chooses how a GPU runs a kernel, a chain of groups, or a loop over rows.
#pragma once

#include "plan/kernel.hpp"
#include "plan/options.hpp"

namespace ferrule::plan::device {

/// Fills in the part of `kernel` that says how.
void choose_loops(Kernel& kernel, const target::Gpu& gpu, const Options& options);
/// False if the product's shape leaves register tiles nothing to reuse.
bool choose_product(Kernel& kernel, const target::Gpu& gpu, const Options& options);

/// See Kernel::apart_axes. It looks at constants, which a kernel no longer has.
ir::Axes apart_axes(const ir::Node& scatter);

/// For weighing alternatives: unknown variables count as large.
int64_t likely(const Size& size);
/// True if one block does it in the time of a launch.
bool is_small(const Work& work);
/// True if a turn of this loop over rows is too little work for a block.
bool suits_one_thread(const ir::Region& body);

}  // namespace ferrule::plan::device
