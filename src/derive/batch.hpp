// Batching: a program is made to work on many sets of values at once, along one more axis.
//
// Each value keeps that axis wherever it falls, so nothing is transposed without need, and a value that is
// the same for the whole batch is computed once.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

struct Batched {
  ir::Value value;
  int axis = -1;  ///< Negative if the value is shared by the whole batch, and has no such axis.

  bool is_batched() const { return axis >= 0; }
  /// Of one member of the batch.
  ir::Shape shape() const;
};

struct Batch {
  ir::Graph& graph;
  ir::Size extent;
  /// Where the axis goes if nothing speaks for another place.
  int usual_axis = 0;

  std::vector<Batched> map(const ir::Region& region, const std::vector<Batched>& arguments) const;
  /// The rule for a node that has no region, and of which some operand is batched.
  std::vector<Batched> map_primitive(const ir::Node& node, const std::vector<Batched>& operands) const;

  /// `x` with the batch along `axis`, repeated if it was shared.
  ir::Value at(const Batched& x, int axis) const;
  ir::Values at(const std::vector<Batched>& values, int axis) const;
  /// `shape` with the batch at `axis`.
  ir::Shape widened(ir::Shape shape, int axis) const;
  /// True if rows of this shape are too short to fill a vector, so that the batch had better come last.
  bool fills_lanes(const ir::Shape& shape) const;
  /// The best axis for a value of this shape that is made from `sources`, element by element.
  int choose_axis(const ir::Shape& shape, const std::vector<Batched>& sources) const;
};

}  // namespace ferrule::derive
