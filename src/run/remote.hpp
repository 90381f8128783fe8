// Runs a model on another machine through the user's own ssh, or here under a launcher such as QEMU.
#pragma once

#include "run/invoke.hpp"
#include "run/timing.hpp"

namespace ferrule::run {

/// One of the two is given.
struct Elsewhere {
  std::string host;
  std::string launcher;  ///< A shell command, to which the program's path is added.

  explicit operator bool() const { return !host.empty() || !launcher.empty(); }
};

struct RemoteResult {
  std::vector<NamedTensor> outputs;
  Timing timing;
};

/// With the target "native", a host's is found from its CPU.
RemoteResult run_elsewhere(Request request, const Elsewhere& place, bool times_calls);

/// The target for what `uname -sm` and /proc/cpuinfo say.
std::string target_of_machine(std::string_view description);

}  // namespace ferrule::run
