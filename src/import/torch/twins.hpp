// Where `reshape` or `contiguous` copies for the export's example, it may give a view in a call in which an
// axis is 1. The two tensors then see each other's changes.
#pragma once

#include "import/torch/expressions.hpp"
#include "import/torch/handle.hpp"

namespace ferrule::import::torch {

/// The condition under which a tensor of this shape, with the strides of `meta`, can be viewed as `wanted`.
/// It is 0 if the strides cannot be read.
ir::Size can_be_viewed_as(const ir::Shape& shape, const TensorMeta& meta, const ir::Shape& wanted,
                          const SizeLookup& symbols);
/// Likewise, that it is contiguous.
ir::Size lies_contiguous(const ir::Shape& shape, const TensorMeta& meta, const SizeLookup& symbols);

class Twins {
 public:
  /// A copy of `source` with these elements, which is a view of it in the calls in which `is_view` holds.
  Handle copy(const Handle& source, ir::Value elements, const ir::Size& is_view);
  /// Passes on what was written since. Most of that is never read, and so costs nothing.
  void settle();

 private:
  struct Pair {
    std::array<Handle, 2> handles;
    std::array<ir::Value, 2> seen;  ///< What each one's storage held when they last agreed.
    ir::Size is_view;
  };

  std::vector<Pair> pairs_;
};

}  // namespace ferrule::import::torch
