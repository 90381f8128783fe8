// What lowering hands to the interface.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/residents.hpp"
#include "ir/signature.hpp"
#include "loop/program.hpp"

namespace ferrule::lower {

/// The code behind one function of the C ABI.
struct Entry {
  ir::Signature signature;
  ir::Size workspace_bytes;
  /// Two for each multiply-add of a product and one for each other float operation; the body of a loop with
  /// no known count is counted once, and of a branch's cases, the costliest.
  ir::Size flops;
  /// For each tier of the target, or for the first alone: (context, sizes as I64, input pointers, output
  /// pointers, workspace aligned to loop::kAlignment). The interface gives each its name, its tier and a
  /// status as its result.
  std::vector<loop::Function> bodies;
  /// When profiling, a label for each call of a kernel. The workspace then begins with plan::kCounters I64
  /// for each, to which a call adds: clock ticks, calls and float operations.
  std::vector<std::string> profile;
  bool uses_state = false;  ///< Its signature then lacks the arrays that lie in the context's state.
};

/// What runs on a GPU.
struct DeviceCode {
  loop::Program program;         ///< It has no data of its own.
  std::vector<int64_t> kernels;  ///< The functions that the host launches, by the numbers that it gives.
  int64_t data_bytes = 0;        ///< How much of the host's data it reads, from the start.
};

struct Lowered {
  loop::Program program;  ///< The data, and the functions that the bodies call.
  std::vector<Entry> entries;
  ir::Residents residents;
  /// Where the initial value of each array of the state lies in the data; nowhere if it is all zeros.
  std::vector<std::optional<int64_t>> initial_state;
  /// For separate weights. It finds the stored ones as its context's state, and fills its context's weights.
  std::optional<Entry> preparation;
  int64_t prepared_bytes = 0;
  std::optional<DeviceCode> device;
};

}  // namespace ferrule::lower
