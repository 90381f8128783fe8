// The host's part of an entry for a GPU: its checks, its launches, and the loops that are too large for one.
#pragma once

#include "lower/functions.hpp"

namespace ferrule::lower::device {

/// See DeviceCode.
struct Kernels {
  ProgramBuilder program;
  std::vector<int64_t> launched;
};

/// See Entry::bodies. The arrays and the workspace that it takes are the device's.
loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program, Kernels& kernels);

}  // namespace ferrule::lower::device
