// A Dot as the one generator of products and convolutions sees it.
//
// Vectors run along the result's last axis, in *columns* one vector wide. The operand that has that axis is
// the *panel*; the other gives one scalar for each *row*.
#pragma once

#include "lower/kernels.hpp"

namespace ferrule::lower {

struct Column {
  Size number;
  Lanes lanes;
  /// A narrow column fills its vectors with this many consecutive terms of each of its sums.
  int fold = 1;

  int vector_lanes() const { return lanes.count * fold; }
};
using Columns = std::vector<Column>;

/// A range of the first summed axis.
struct Block {
  Size first;
  Size extent;
};

class Contraction {
 public:
  Contraction(Elements& all_elements, const Task& its_task);

  /// False if register tiles do not suit this product; the axes below then mean nothing.
  bool has_tiles() const { return has_tiles_; }

  Reg panel_element(const Point& point, const Lanes& some) const {
    return operand(elements, panel, domain.index(point), some);
  }
  Reg row_element(const Point& point, const Lanes& some) const {
    return operand(elements, 1 - panel, domain.index(point), some);
  }
  Index operand_index(int position, const Index& index) const;
  Index result_index(const Point& point) const;
  /// What an operand's loads advance by along `axis`, at most; none if that is not a constant.
  std::optional<int64_t> stride(int position, const LoopAxis& axis) const;

  Size column_count() const { return ceil_div(across.extent, lanes); }
  Size row_count() const { return element_count(extents_of(row_outer)) * down.extent; }
  /// The last column of a known width may be narrower than the others.
  Lanes lanes_of(int64_t column) const;
  Point at_column(const Point& point, const Column& column) const;
  Block whole_sum() const { return {0, summed[0].extent}; }
  /// Loops over the terms of a block, with the last summed axis as `inner`.
  void for_each_term(const Point& base, const Block& block, Nest nest,
                     const std::function<void(const std::vector<Point>&)>& body) const;

  Elements& elements;
  Frame& frame;
  const Target& target;
  const Task& task;
  const ir::Node& node;
  ElementType type;
  Domain domain;
  LoopAxes summed;  ///< At least one.
  Size length;

  int panel = 1;  ///< Which operand it is.
  int lanes = 1;
  int widest_lanes = 1;
  LoopAxis across;
  LoopAxis down;
  LoopAxes panel_outer;
  LoopAxes row_outer;

 private:
  Reg operand(Elements& source, int position, const Index& index, const Lanes& some) const;

  bool has_tiles_ = false;
};

/// The position of `point` among all those of `axes`, in row-major order.
Size flat_position(const LoopAxes& axes, const Point& point);

}  // namespace ferrule::lower
