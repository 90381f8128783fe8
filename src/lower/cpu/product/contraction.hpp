// A planned product, as its panel, its register tiles and the loops round them all see it.
#pragma once

#include "lower/cpu/kernels.hpp"

namespace ferrule::lower::cpu {

struct Column {
  Size number;
  Lanes lanes;
  int fold = 1;  ///< See plan::Packing.

  int vector_lanes() const { return lanes.count * fold; }
};
using Columns = std::vector<Column>;

/// A range of the first summed axis.
struct TermRange {
  Size first;
  Size extent;
};

struct Contraction {
  Elements& elements;
  Frame& frame;
  const plan::Kernel& kernel;
  const plan::ProductLoops& loops;

  Reg panel_element(const Iteration& at, const Lanes& lanes) const { return operand(loops.panel, at, lanes); }
  Reg row_element(const Iteration& at, const Lanes& lanes) const {
    return operand(1 - loops.panel, at, lanes);
  }
  Reg operand(int position, const Iteration& at, const Lanes& lanes) const;
  Index result_index(const Iteration& at) const;

  /// For a panel of known width.
  Column column(int64_t number) const;
  Iteration at_column(const Iteration& at, const Column& column) const;
  TermRange whole_sum() const { return {0, loops.summed[0].extent}; }
  /// With the first of the terms that its lanes run over.
  Iteration first_of(const Iteration& terms) const;
  /// Loops over the terms of a block, with the last summed axis as `inner`.
  void for_each_term(const Iteration& base, const TermRange& block, Nest nest,
                     const std::function<void(const Iterations&)>& body) const;
};

}  // namespace ferrule::lower::cpu
