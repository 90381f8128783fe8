// Divides an entry's steps between the host and launches on a GPU.
#pragma once

#include "plan/draft.hpp"

namespace ferrule::plan::device {

/// Wraps all work in Launches. It comes before the entry is cut into parts.
void gather_launches(Entry& entry, const KernelTable& kernels, const target::Gpu& gpu,
                     const Options& options);

/// The caller's inputs that must first be copied into the workspace, as a launch could not take them all.
std::vector<int> surplus_inputs(const Entry& entry, const target::Gpu& gpu);

/// Moves the buffers that only one launch uses into its teams' own memory. It follows the lifetimes.
void give_teams_memory(Entry& entry, const target::Gpu& gpu);

}  // namespace ferrule::plan::device
