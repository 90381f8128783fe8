// A Dot and its operands, as the passes that change its form see them.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::optimize {

/// Fewer elements leave most of a vector idle.
constexpr int64_t kShortestLastAxis = 8;

struct Product {
  ir::Value left;
  ir::Value right;
  ir::Dot form;

  ir::Axes left_free() const;
  ir::Axes right_free() const;
  Product swapped() const;
  /// The transpose that turns this product's result into that of the swapped one.
  ir::Axes swap() const;
  /// 2 if the right operand is packed beforehand, 1 if its vectors lie in memory as they are needed, else 0.
  int panel_quality() const;
  bool is_better_swapped() const;
  /// True for a convolution whose groups have one result each, or one feature and very few results.
  bool is_depthwise() const;
  /// In the shape of the result, from the rank of that operand, with summed axes of extent 1.
  ir::Value for_rows(ir::Value x) const;
  ir::Value for_columns(ir::Value x) const;
  ir::Value result() const { return dot(left, right, form); }
};

/// True for a constant or a weight, widened or not.
bool is_fixed(ir::Value x);

}  // namespace ferrule::optimize
