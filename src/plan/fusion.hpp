// Decides which values of a region are stored, and groups the work that stores them into groups. Every other
// value is computed where it is used, element by element.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plan/group.hpp"
#include "target/target.hpp"

namespace ferrule::plan {

/// For the regions of one function, outer ones first.
class Fusion {
 public:
  Fusion(const ir::Function& function, const target::Target& target);

  std::vector<Group> group(const ir::Region& region);

  bool is_stored(ir::Value value) const { return stored_.contains(value); }
  bool has_one_use(ir::Value value) const { return use_counts_.at(value) == 1; }
  FusedProducts fusable_products() const;
  int64_t constant_bytes() const { return constant_bytes_; }
  /// The stored values from which `values` are computed.
  std::vector<Read> reads_of(const ir::Values& values) const;

 private:
  class Decisions;

  void find_reads(Group& group) const;
  static void gather_chains(std::vector<Group>& groups);
  bool join(Group& host, const Group& group) const;
  bool is_read_after(const ir::Node& anchor, ir::Value result, const ir::Values& values) const;
  void join_siblings(std::vector<Group>& groups, const ir::Region& region) const;

  const target::Target& target_;
  std::unordered_set<ir::Value> stored_;
  std::unordered_map<ir::Value, int> use_counts_;
  int64_t constant_bytes_ = 0;
};

}  // namespace ferrule::plan
