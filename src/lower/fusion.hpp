// Decides which values of a region are stored, and groups the work that stores them into steps. Every other
// value is computed where it is used, element by element.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "lower/step.hpp"
#include "target/target.hpp"

namespace ferrule::lower {

using target::Target;

/// For the regions of one function, outer ones first.
class Fusion {
 public:
  Fusion(const ir::Function& function, const Target& target);

  std::vector<Step> plan(const ir::Region& region);

  bool is_stored(ir::Value value) const { return stored_.contains(value); }
  bool has_one_use(ir::Value value) const { return use_counts_.at(value) == 1; }
  int64_t constant_bytes() const { return constant_bytes_; }
  /// The stored values from which `values` are computed.
  std::vector<Read> reads_of(const ir::Values& values) const;

 private:
  class Decisions;

  void find_reads(Step& step) const;
  static void gather_chains(std::vector<Step>& steps);
  bool join(Step& host, const Step& step) const;
  bool is_read_after(const ir::Node& anchor, ir::Value result, const ir::Values& values) const;
  void join_siblings(std::vector<Step>& steps, const ir::Region& region) const;

  const Target& target_;
  std::unordered_set<ir::Value> stored_;
  std::unordered_map<ir::Value, int> use_counts_;
  int64_t constant_bytes_ = 0;
};

}  // namespace ferrule::lower
