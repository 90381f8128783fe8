#pragma once

#include "ir/graph.hpp"

namespace ferrule::library {

/// The roles of an array's axes.
struct ConvolutionAxes {
  int outer;    ///< The batch; of a kernel, the output features.
  int feature;  ///< Of a kernel, the input features of one group.
  ir::Axes spatial;

  /// The layout of ONNX and PyTorch, for all three arrays.
  static ConvolutionAxes features_first(int rank) { return {0, 1, ir::axis_range(2, rank)}; }
};

/// The lists have one entry for each spatial axis. An empty one means no padding, or steps of 1.
struct Convolution {
  ConvolutionAxes input;
  ConvolutionAxes kernel;
  ConvolutionAxes output;
  Dims strides;
  ir::Shape low;  ///< Zeros added after the input is dilated. A negative number crops.
  ir::Shape high;
  Dims input_dilations;  ///< Spreads the input out with zeros, as a transposed convolution does.
  Dims kernel_dilations;
  /// Each share of the output features sees only its own share of the input's features, or of its batch. At
  /// most one of the two counts is above 1.
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};

/// The cross-correlation that neural networks call a convolution, as the composite "convolution".
ir::Value convolution(ir::Value input, ir::Value kernel, Convolution form);

}  // namespace ferrule::library
