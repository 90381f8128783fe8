// Turns a region's steps into control flow and kernel calls, and gives each stored value its buffer.
#pragma once

#include <set>

#include "schedule/elements.hpp"

namespace ferrule::schedule {

/// The kernels of a program. Equal ones, as of a network's equal layers, are kept once.
class KernelSet {
 public:
  int add(loop::Function kernel);
  std::vector<loop::Function> take() { return std::move(kernels_); }

 private:
  std::vector<loop::Function> kernels_;
  std::unordered_multimap<size_t, int> by_length_;
};

/// An entry's body, as it is being built.
struct Body {
  Context context;
  KernelSet& kernels;
  Frame frame;
  Reg call_context;  ///< The caller's `ferrule_context`.
  /// Pairs of buffers of which one kernel reads the first only at the index at which it writes the second.
  std::set<std::pair<int, int>> pointwise_pairs;
};

/// Emits `region`, whose parameters lie in `parameters`, and leaves its results in `destinations`. A
/// parameter whose buffer is also a destination is loop state, and may be overwritten.
void lower_region(Body& body, const ir::Region& region, const std::vector<int>& parameters,
                  const std::vector<int>& destinations);

}  // namespace ferrule::schedule
