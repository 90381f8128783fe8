// A kernel is a function of pointers. It owns a copy of what it computes and knows nothing of its callers, so
// equal kernels give equal code.
#pragma once

#include <memory>

#include "plan/loops.hpp"

namespace ferrule::plan {

struct Kernel {
  // What it computes.

  /// Its parameters are the leaves. A place's buffer is the number of an argument.
  std::shared_ptr<const ir::Graph> graph;
  Work work;
  Leaves leaves;
  FusedProducts fused_products;
  std::vector<Place> outputs;  ///< Of `work.written()`.
  std::optional<RowTile> tile;
  Index indices;  ///< The variables that stand for indices of the caller's loops.
  /// The operands of its product that are there before any call. Each has an argument to itself.
  std::unordered_set<ir::Value> known;
  /// For its product, where the range of the right operand allows another than the target's usual one.
  std::optional<target::ShortDot> short_dot;
  int array_count = 0;  ///< The arguments for leaves and outputs. Scratch follows them.

  // Where it runs.

  int tier = 0;                  ///< See Target::tiers.
  int threads = 1;               ///< On a GPU, 1 or those of a block.
  bool has_far_weights = false;  ///< The function's weights do not fit the second-level cache.
  ir::Axes apart_axes;           ///< On a GPU, those of a Scatter's updates along which no two of them meet.
  /// On a GPU, a product's result overwrites what it reads, so each thread must hold its part until all have
  /// read.
  bool stores_last = false;

  // How. All of this follows from the above.

  Index index;  ///< Into its space, and then into its sums, in terms of the loop axes.
  Loops loops;
  std::vector<Size> scratch;  ///< The bytes of each further argument, for each worker or block.
  int workers = 1;
  /// Not negative in a call that is worth sharing between the workers.
  Size surplus;
  Size busy_threads;  ///< How many of a GPU's it has work for.
  Locality locality;

  /// The positions in its space that one call covers. There is no call if that is 0.
  Size elements() const;
  bool is_for_gpu() const { return busy_threads != 0; }
  int add_scratch(const Size& bytes);
};

/// Of a kernel with anchors: its space and then their terms, with a kind for each axis.
Domain domain_of_sums(const Kernel& kernel, const std::vector<int>& kinds);

/// True if they compute the same in the same place.
bool are_alike(const Kernel& a, const Kernel& b);
size_t hash_of(const Kernel& kernel);

}  // namespace ferrule::plan
