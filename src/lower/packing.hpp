// The order in which a product reads an operand that is known beforehand; see product/panel.hpp.
#pragma once

#include "support/tensor.hpp"

namespace ferrule::lower {

class Frame;

struct Packing {
  ElementType from;
  ElementType to;
  Dims panels;            ///< The extents of the axes that tell panels apart,
  Dims terms;             ///< and of those that are summed.
  Dims strides;           ///< In the operand: of all those axes, then of the one across the columns.
  int64_t columns;        ///< In each panel.
  int64_t column_stride;  ///< In elements, once packed.
  int lanes;              ///< Of each column but the last.
  int last_lanes;
  int last_active;
  int last_fold;  ///< See Column.

  int64_t count() const { return element_count(panels) * columns * column_stride; }
  bool operator==(const Packing&) const = default;
};

/// Now, for a constant.
Tensor pack(const Packing& packing, const Tensor& source);
/// When weights are loaded. The destination holds zeros.
void emit_packing(Frame& frame, const Packing& packing, int source, int destination);

}  // namespace ferrule::lower
