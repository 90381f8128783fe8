// Where a call's time goes.
#pragma once

#include "run/invoke.hpp"

namespace ferrule::run {

/// For each call of the function.
struct KernelTime {
  std::string label;
  double microseconds;
  double launches;
  double flops;
};

/// Calls a model file for about a second, with a clock round each kernel. The last entry is all else: scalar
/// code, the entry's checks and the clock itself.
std::vector<KernelTime> profile(Request request);

}  // namespace ferrule::run
