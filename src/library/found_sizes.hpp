// Sizes that a call finds in its data. While a model is imported they are size variables like any other, so
// that every lowering works on them; `pad_found_sizes` then puts their upper bounds in their place.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// A variable that equals the integer scalar `count`, which must be from 0 to `bound`. It is valid in the
/// region at the cursor.
ir::Size found_size(ir::Value count, const ir::Size& bound);
bool depends_on_data(const ir::Size& size);
/// An upper bound of `size` that does not depend on data.
ir::Size at_bounds(const ir::Size& size);
/// The variable that `node` defines, if `found_size` made it. Its operand is the count.
std::optional<ir::Size> size_found_by(const ir::Node& node);
/// True if one of the region's own nodes defines this variable.
bool finds(const ir::Region& region, const ir::Size& variable);
/// Fails the calls in which this Bool scalar is false.
void require_of_data(ir::Value condition, std::string message);

/// The I64 positions at which a list of Bool is true.
ir::Value true_positions(ir::Value mask);
/// [count, rank]: the indices of the elements that are not zero, in row-major order.
/// If the caller knows that `x` is the same in every call, so are they and their count.
ir::Value nonzero(ir::Value x, const std::optional<Tensor>& known);

struct Uniques {
  ir::Value values;
  ir::Value first_positions;
  ir::Value inverse;  ///< For each slice, its place among `values`.
  ir::Value counts;
};

/// The distinct slices along `axis`, in increasing order or in that of their first appearance.
Uniques unique(ir::Value x, int axis, bool sorted);

}  // namespace ferrule::library
