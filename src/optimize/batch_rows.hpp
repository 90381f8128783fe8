// Whether the nodes of a mapped program treat each row of its batch on its own.
#pragma once

#include "optimize/axis_families.hpp"

namespace ferrule::optimize {

inline bool is_control(const ir::Node& node) {
  return node.as<ir::While>() || node.as<ir::Repeat>() || node.as<ir::Branch>();
}

/// One family of axes, taken as the rows.
class BatchRows {
 public:
  /// The family is that of the first axis of `input`. With `bounds_loops`, a loop that depends on data stays
  /// whole, for the host to count its turns.
  BatchRows(const AxisFamilies& families, ir::Value input, bool bounds_loops)
      : families_(families),
        family_(families.of(input, 0)),
        count_(input.extent(0)),
        bounds_loops_(bounds_loops) {}

  const ir::Size& count() const { return count_; }
  /// Negative if `x` has no such axis, or several.
  int axis_of(ir::Value x) const;
  bool has_rows(ir::Value x) const;
  bool any_has_rows(const ir::Values& values) const;

  /// True if each row of its results comes from that row of its inputs alone.
  bool is_apart(const ir::Node& node) const;
  /// Of a mapped Gather or Scatter, the operand that counts through the rows; or -1.
  int counting_start(const ir::Node& node) const;

 private:
  bool is_apart_inside(const ir::Node& node) const;
  bool waits_for_all_rows(const ir::Node& loop) const;

  const AxisFamilies& families_;
  int family_;
  ir::Size count_;
  bool bounds_loops_;
};

}  // namespace ferrule::optimize
