// What the transformations share. Each reads a region and builds at the cursor of the same graph. The region
// is usually a trace: one that belongs to no node, and may use any value that is visible at the cursor. So
// transformations nest like functions, and dead code removal drops the traces at the end.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/builder.hpp"

namespace ferrule::derive {

/// Floats and complex numbers: the types that have derivatives.
constexpr bool is_inexact(ElementType type) { return is_float(type) || is_complex(type); }

/// What stands for each value of a region. Any other value stands for itself.
class Substitution {
 public:
  ir::Value operator()(ir::Value value) const;
  ir::Values operator()(const ir::Values& values) const;
  void set(const ir::Values& values, const ir::Values& replacements);
  /// Copies `node` to the cursor, and records its results.
  const ir::Node& copy(const ir::Node& node);

 private:
  std::unordered_map<ir::Value, ir::Value> replacements_;
};

/// Copies the nodes of `region` to the cursor, and gives its results.
ir::Values call(const ir::Region& region, const ir::Values& arguments);

/// `x` under a shape that is known to equal its own, though perhaps in other words.
ir::Value cast(ir::Value x, const ir::Shape& shape);
/// A null value stands for zeros, which cost nothing until they are needed.
ir::Value or_zeros(ir::Value x, ir::Value like);
ir::Values or_zeros(const ir::Values& values, const ir::Values& like);
/// The sum of two values, either of which may be null.
ir::Value plus(ir::Value a, ir::Value b);
bool any_present(const ir::Values& values);

/// The positions of the items that pass `test`.
template <class Items, class Test>
std::vector<int> positions_where(const Items& items, const Test& test) {
  std::vector<int> positions;
  for (int i = 0; i < items.size(); ++i) {
    if (test(items[i])) positions.push_back(i);
  }
  return positions;
}

/// The positions of the values that are not null.
std::vector<int> present_in(const ir::Values& values);
int position_in(const ir::Axes& axes, int axis);
/// `count` values, of which those at `positions` are `values` and the others null.
ir::Values spread_out(const ir::Values& values, const std::vector<int>& positions, size_t count);

/// The pieces of a loop's state, or the results of a branch, that have some property. It is found by trial:
/// the regions are built again until the set has stopped growing.
class GrowingSet {
 public:
  const std::vector<int>& members() const { return members_; }
  void add(const std::vector<int>& positions);

  template <class Build>
  auto until_stable(const Build& build) {
    while (true) {
      const size_t before = members_.size();
      auto built = build(std::vector<int>(members_));
      if (members_.size() == before) return built;
    }
  }

 private:
  std::vector<int> members_;
};

/// For weighing alternatives: each variable counts as `guess`.
double estimate(const ir::Size& size, int64_t guess = 64);

}  // namespace ferrule::derive
