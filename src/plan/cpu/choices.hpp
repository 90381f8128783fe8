// Chooses how a CPU runs a kernel.
#pragma once

#include "plan/kernel.hpp"
#include "plan/options.hpp"
#include "target/target.hpp"

namespace ferrule::plan::cpu {

/// Fills in the part of `kernel` that says how.
void choose_loops(Kernel& kernel, const target::Target& target, const Options& options);

/// False for a map that is not tiny, or whose elements cost so much that vectors repay a call.
bool suits_scalars(const Work& map, const std::vector<Place>& outputs, const Leaves& leaves);

/// Of `elements` positions in the space of a map, a reduction or a product.
Size cost_of(const Work& work, const Size& elements, const target::Target& target);

// For each kind of kernel.

void choose_map(Kernel& kernel, const target::Target& target);
void choose_scatter(Kernel& kernel, const target::Target& target);
void choose_cumulative(Kernel& kernel, const target::Target& target);
void choose_reduction(Kernel& kernel, const target::Target& target, const Options& options);
/// An instruction that is exact for this Dot only because of what its right operand holds.
std::optional<target::ShortDot> short_dot_by_range(const ir::Node& product, const target::Target& target);
/// False if the product's shape leaves register tiles nothing to reuse.
bool choose_product(Kernel& kernel, const target::Target& target, const Options& options);

}  // namespace ferrule::plan::cpu
