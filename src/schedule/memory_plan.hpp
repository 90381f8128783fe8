// Lays an entry's temporary buffers out in one workspace, sharing room between those that are never live at
// once.
#pragma once

#include <optional>

#include "schedule/frame.hpp"

namespace ferrule::schedule {

/// When a buffer is in use, as positions in the order of a function's instructions.
struct Lifetime {
  int first = -1;  ///< -1 if it is never used.
  int last = -1;
  /// It is only ever touched one element at a time at fixed offsets, so it can live in registers.
  bool is_scalars = true;
};

std::vector<Lifetime> find_lifetimes(const loop::Function& function, const loop::Block& body,
                                     size_t buffer_count);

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

}  // namespace ferrule::schedule
