// Chooses how a GPU runs a kernel, a chain of groups, or a loop over rows.
#pragma once

#include <span>

#include "plan/group.hpp"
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

/// Whether a block can make a tile of the group's rows, each of which has this type.
bool suits_stage(const Group& group, const ir::Type& row, const target::Gpu& gpu);
/// The shape that a value's row has room for in a tile. Its lines begin where a wide load can.
ir::Shape padded_row(const ir::Type& row);
/// For a chain whose rows are the positions along `depth` axes; 0 if it is better run whole.
int64_t rows_in_tile(std::span<const Group> chain, int depth, const target::Gpu& gpu);

}  // namespace ferrule::plan::device
