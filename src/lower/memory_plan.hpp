// Lays an entry's temporary buffers out in one workspace, sharing room between those that are never live at
// once.
#pragma once

#include <optional>
#include <set>

#include "lower/frame.hpp"

namespace ferrule::lower {

/// When a buffer is in use, as positions in the order of a function's instructions.
struct Lifetime {
  int first = -1;  ///< -1 if it is never used.
  int last = -1;
  /// It is only ever touched one element at a time at fixed offsets, so it can live in registers.
  bool is_scalars = true;
  /// Of an input: after this, an output that is the same memory may be written.
  int last_read = -1;
};

/// The loops over a stage's row tiles, which are among the instructions from `begin` up to `end`.
struct RowPass {
  loop::Id begin;
  loop::Id end;
  /// The buffers of which each turn reads only the rows that it writes of its results.
  std::set<int> buffers;
};

std::vector<Lifetime> find_lifetimes(const loop::Function& function, const loop::Block& body,
                                     const std::vector<Buffer>& buffers, const std::vector<RowPass>& passes);

struct Allocation {
  Size bytes;
  Lifetime lifetime;
};

struct MemoryPlan {
  std::vector<Size> offsets;  ///< For each allocation; multiples of kAlignment.
  Size bytes;
};

/// The first `reserved` bytes stay free.
MemoryPlan plan_memory(const std::vector<Allocation>& allocations, int64_t reserved = 0);

}  // namespace ferrule::lower
