// Decides which values of a region are stored, and groups the work that stores them into steps. Every other
// value is computed where it is used, element by element.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"
#include "schedule/target.hpp"

namespace ferrule::schedule {

/// How a step uses a stored value.
struct Read {
  ir::Value value;
  bool pointwise;  ///< Only at the index that is being written.
  bool row_local;  ///< Only in the row, along axis 0, that is being written.
  int routes;      ///< How many of the step's operands lead to it.
};

struct Step {
  /// A node with a kernel or control flow of its own. Without one, the step is a loop nest that writes
  /// `results`.
  const ir::Node* node = nullptr;
  /// The product or reduction whose loops that nest is; `results` are computed from its accumulators.
  const ir::Node* anchor = nullptr;
  ir::Values results;
  std::vector<Read> reads;

  const Read* read_of(ir::Value value) const;
};

/// For the regions of one function, outer ones first.
class Fusion {
 public:
  Fusion(const ir::Function& function, const Target& target);

  std::vector<Step> plan(const ir::Region& region);

  bool is_stored(ir::Value value) const { return stored_.contains(value); }
  bool has_one_use(ir::Value value) const { return use_counts_.at(value) == 1; }
  /// The stored values from which `values` are computed.
  std::vector<Read> reads_of(const ir::Values& values) const;

 private:
  class Decisions;

  void count_uses(const ir::Region& region);
  void find_reads(Step& step) const;
  void join_siblings(std::vector<Step>& steps, const ir::Region& region) const;

  const Target& target_;
  std::unordered_set<ir::Value> stored_;
  std::unordered_map<ir::Value, int> use_counts_;
};

/// The value whose memory a chain of reshapes shares. A complex output is a pair of reals reshaped.
ir::Value without_reshapes(ir::Value value);

/// The extents that a Reduce, Fold or Dot runs over for each element of its result.
ir::Shape reduced_extents(const ir::Node& node);

/// Small enough to live in scalar registers.
bool is_tiny(const ir::Shape& shape);

/// A size for weighing alternatives: unknown variables count as moderately large.
double typical(const ir::Size& size);

}  // namespace ferrule::schedule
