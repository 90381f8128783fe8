// Makes kernels and calls them: directly, on several threads, or between two readings of the clock.
#pragma once

#include <set>

#include "lower/elements.hpp"
#include "lower/memory_plan.hpp"

namespace ferrule::lower {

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
  /// For all scalar code, so that what one step has in a register, the next need not load or compute again.
  Elements scalars{context, frame};
  /// Pairs of buffers of which one kernel reads the first only at the index at which it writes the second.
  std::set<std::pair<int, int>> pointwise_pairs;
  std::vector<RowPass> row_passes;  ///< In order.
  /// The buffer of loop::Entry::profile's counters, if there are to be any.
  std::optional<int> counters;
  std::vector<std::string> profile;
  int variant = 0;  ///< See loop::Function.
};

/// What a kernel does, as far as its call needs to know.
struct Work {
  Size elements;  ///< There is no call where this is 0.
  Size flops;
  /// In multiply-adds, or what takes as long. It is 0 for a kernel that cannot be shared between threads.
  Size effort;
  std::string label;  ///< Empty for a kernel that only calls others.
};

/// Calls the kernel that `fill` emits. If `effort` may repay it, the kernel's frame has a team.
void launch(Body& body, Frame& caller, const Work& work, const std::function<void(Frame&)>& fill);

/// For `elements` positions in the space of a step that has no node.
Size effort_of(const Step& step, const Size& elements);
/// Likewise. It has FLOPs and a label only if `body` is profiled.
Work work_of(const Body& body, const Step& step, const Size& elements);

/// "dot f32[n,64]: node 'dense_1' (Gemm)"
std::string label_of(const ir::Node& node);

}  // namespace ferrule::lower
