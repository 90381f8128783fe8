// An entry while it is being planned, and the steps that do some work in it.
#pragma once

#include <map>

#include "plan/fusion.hpp"
#include "plan/options.hpp"
#include "plan/outline.hpp"
#include "plan/plan.hpp"

namespace ferrule::plan {

/// The kernels of a plan. The loops of each are chosen once.
class KernelTable {
 public:
  /// For a kernel that says what it computes, and where.
  int add(Kernel kernel, const target::Target& target, const Options& options);
  int add(const Packing& packing);
  const Kernel& operator[](int number) const { return kernels_[number]; }
  std::vector<Kernel> take() { return std::move(kernels_); }

 private:
  std::vector<Kernel> kernels_;
  std::unordered_multimap<size_t, int> by_hash_;
};

class Draft {
 public:
  Draft(Entry& its_entry, KernelTable& kernels, const target::Target& its_target, const Options& its_options);

  int add(Buffer buffer);
  int temporary(const ir::Type& type);
  int scratch(const Size& bytes);
  /// For a Constant or a Weight. Equal contents share one buffer.
  int buffer_of_known(ir::Value value, const std::optional<Packing>& packing = std::nullopt);
  /// Gives a temporary buffer room for each thread, and returns the bytes from one's to the next.
  Size divide(int buffer);
  Size new_index(const Size& count);

  /// The step that does a task, in scalars or by a kernel. It writes `task.work.written()`.
  Step step_for(const Task& task);
  Step call_for(const Task& task);
  /// What scalar code reads to compute these.
  Accesses scalar_reads(const ir::Values& values, target::Cost& code);

  Entry& entry;
  const target::Target& target;
  const Options& options;
  Fusion fusion;
  int team;                ///< The threads that a kernel may use.
  bool is_in_row = false;  ///< Of a loop that maps rows on a GPU.
  Leaves leaves;           ///< With the values that are stored so far.

 private:
  bool suits_scalars(const Task& task) const;
  Step scalars_for(const Task& task);

  KernelTable& kernels_;
  std::unordered_multimap<size_t, int> known_buffers_;
  std::vector<bool> divided_;
  int index_count_ = 0;
};

}  // namespace ferrule::plan
