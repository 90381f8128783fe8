#pragma once

#include <cstdint>

#include "ferrule/model.hpp"

namespace ferrule::run {

struct Timing {
  double median_us;  ///< Short calls are timed in groups, so that reading the clock does not count.
  double p99_us;     ///< This and the next are of single calls, and so include one reading of the clock.
  double max_us;
  int64_t calls;
};

/// Warms up, then times `call` for about a second.
Timing time_calls(Call& call);

}  // namespace ferrule::run
