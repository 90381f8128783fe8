// The order in which a product reads an operand that is known beforehand. It is packed column by
// column, so that every shape of register tile reads the same packing, front to back.
#pragma once

#include "support/tensor.hpp"

namespace ferrule::plan {

struct Packing {
  ElementType type;
  Dims panels;            ///< The extents of the axes that tell panels apart,
  Dims terms;             ///< and of those that are summed.
  Dims strides;           ///< In the operand: of all those axes, then of the one across the columns.
  int64_t columns;        ///< In each panel.
  int64_t column_stride;  ///< In elements, once packed.
  int lanes;              ///< Of each column but the last.
  int fold;  ///< So many consecutive terms of each sum lie side by side, for a short dot product.
  int last_lanes;
  int last_active;
  /// A narrow last column of floats fills its vectors in that way.
  int last_fold;

  struct Width {
    int lanes;
    int active;
    int fold;
  };
  Width width(bool is_last_column) const {
    return is_last_column ? Width{last_lanes, last_active, last_fold} : Width{lanes, lanes, fold};
  }
  int64_t count() const { return element_count(panels) * columns * column_stride; }
  bool operator==(const Packing&) const = default;
};

/// For a constant. Separate weights are packed by a kernel, when they are loaded.
Tensor pack(const Packing& packing, const Tensor& source);

}  // namespace ferrule::plan
