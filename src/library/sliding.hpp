// Windows that slide over the last axes of [batch, features, spatial...], as in ONNX and PyTorch: pooling,
// convolution in its several forms, and the moves between an image and its patches.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// Each list has one entry for each spatial axis.
struct Sliding {
  ir::Shape window;
  Dims strides;
  Dims dilations;
  ir::Shape low;  ///< Padding.
  ir::Shape high;
  bool ceil_mode = false;  ///< A last window may hang over the padding, if it starts before the high padding.

  int count() const { return static_cast<int>(window.size()); }
  /// From a window's first element to past its last.
  ir::Size span(int k) const { return (window[k] - 1) * dilations[k] + 1; }
  /// Fails unless the lists agree and suit `x`.
  void check(ir::Value x) const;
};

/// The spatial axes count the windows, and as many new last axes run through one.
ir::Value patches(ir::Value x, const Sliding& form, ir::Value fill);
/// The transpose of `patches`: adds each patch into an image of these extents.
ir::Value sum_patches(ir::Value all, const Sliding& form, const ir::Shape& extents);

/// The same from [..., features*window, windows].
ir::Value columns_to_image(ir::Value columns, const Sliding& form, const ir::Shape& extents);

ir::Value max_pool(ir::Value x, const Sliding& form);
/// The row-major position, among the spatial axes, of each window's first maximum.
ir::Value max_pool_indices(ir::Value x, const Sliding& form);
ir::Value sum_pool(ir::Value x, const Sliding& form);
ir::Value average_pool(ir::Value x, const Sliding& form, bool counts_padding);
/// To these last extents. Window `i` of `m` runs from `floor(i*n/m)` up to `ceil((i+1)*n/m)`.
ir::Value adaptive_average_pool(ir::Value x, const ir::Shape& extents);
/// The maxima and their positions.
ir::Values adaptive_max_pool(ir::Value x, const ir::Shape& extents);

/// `kernel` is [outputs, inputs/groups, window...]. `bias` may be null, here and below.
ir::Value convolve(ir::Value x, ir::Value kernel, ir::Value bias, const Sliding& form, int64_t groups);
/// `kernel` is [inputs, outputs/groups, window...]. The padding is taken off the result.
ir::Value convolve_transposed(ir::Value x, ir::Value kernel, ir::Value bias, const Sliding& form,
                              int64_t groups);

}  // namespace ferrule::library
