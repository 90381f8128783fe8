#pragma once

#include <cstdint>

namespace ferrule::plan {

/// What a user's wishes mean for a plan.
struct Options {
  int threads = 1;  ///< The most that one call may use.
  /// Every sum takes its terms in order, and only a product of matrices fuses multiplications into it.
  bool is_reproducible = false;
  /// If not 0, a call fails rather than let a loop that depends on data take more turns.
  int64_t most_turns = 0;
  bool profiles = false;  ///< Each call of a kernel is timed.
};

}  // namespace ferrule::plan
