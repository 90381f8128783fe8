// Finds the narrow array beneath an operand of a product, and the formula that widens it.
#pragma once

#include <optional>

#include "ir/builder.hpp"

namespace ferrule::optimize {

/// An array in which neighbours are equal: along axis `k`, each of `values` stands for `lengths[k]` elements.
/// Along an axis where `values` has the extent 1, it stands for all.
struct Runs {
  ir::Value values;
  ir::Shape lengths;

  bool varies_along(const ir::Axes& axes) const;
  /// Those of the result of a view of this array, if they are runs still. A Pad's fill counts as any number.
  /// A single value goes through any node.
  std::optional<Runs> through(const ir::Node& view) const;
  ir::Value expanded(const ir::Shape& shape) const;
  /// Only along the axes along which it varies. None if one of those is summed.
  ir::Value beside_sums(ir::Shape shape, const ir::Axes& summed) const;
};
Runs runs_of(ir::Value x);

/// Outermost last.
using Views = std::vector<const ir::Node*>;
/// `views` of another operand of the same shape. Without a `fill`, padding is 0.
ir::Value apply_views(const Views& views, ir::Value x, ir::Value fill = {});
std::optional<Runs> apply_views(const Views& views, std::optional<Runs> runs);

/// `views((steps - zero) * scale)`, which is then converted to the operand's type.
struct Scaled {
  ir::Value steps;  ///< Of 16 bits at most.
  std::optional<Runs> zero;
  std::optional<Runs> scale;
  Views views;

  bool is_exact() const { return !zero && !scale; }
};
/// Its views may pad it, but only with `fill`.
std::optional<Scaled> as_scaled(ir::Value operand, double fill = 0);
/// `(steps - zero) * scale`, each step in the type of its second operand.
ir::Value dequantized(ir::Value steps, const std::optional<Runs>& zero, const std::optional<Runs>& scale);

/// The zero point as I32, if the steps are bytes and it is sure to lie in their range.
std::optional<Runs> whole_zero(const Scaled& scaled);
/// True if it is made of packed numbers of four bits.
bool has_nibbles(ir::Value steps);

}  // namespace ferrule::optimize
