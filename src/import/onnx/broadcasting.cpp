#include "import/onnx/broadcasting.hpp"

#include "library/found_sizes.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;
using library::depends_on_data;

/// True if `extent` may be 1 while `other` is more. Two forms of the same variables, as on the two paths of a
/// U-Net, are taken to be meant equal, since they then cost nothing.
bool may_stretch(const Node& node, const Size& extent, const Size& other) {
  if (node.context().options.has_equal_extents || extent.is_constant() || provably_at_most(extent, 1) ||
      provably_at_most(other, 1) || equals(extent, 1) == 0)
    return false;
  return other.is_constant() || std::ranges::any_of(other.variables(), [&](const Size& variable) {
           return !extent.mentions(variable);
         });
}

Size common_extent(const Node& node, const Size& a, const Size& b, bool prefers_sizes_of_call) {
  const Size plain = ir::broadcast_shape({{a}, {b}})[0];
  if (a.is_constant() || b.is_constant() || !may_stretch(node, plain, plain == a ? b : a)) return plain;
  // Work on a size from data is that of its bound.
  if (prefers_sizes_of_call && depends_on_data(a) != depends_on_data(b)) return depends_on_data(a) ? b : a;
  return max(a, b);
}

void require_fit(const Node& node, const Size& own, const Size& wanted) {
  require(node.graph(), max(equals(own, wanted), equals(own, 1)),
          "the extents {0} and {1} must be equal, or one of them 1 and the other not 0", {own, wanted});
}

/// Leaves what is no varying extent to the builder.
Value with_varying_axes_stretched(const Node& node, Value x, const Shape& shape, int axis_count) {
  const int offset = static_cast<int>(shape.size()) - axis_count;
  for (int k = 0; offset >= 0 && k < axis_count; ++k) {
    const Size own = x.extent(k);
    const Size& wanted = shape[offset + k];
    if (!may_stretch(node, own, wanted)) continue;
    require_fit(node, own, wanted);
    x = take(x, k, library::positions(node.graph(), wanted));  // It clamps.
  }
  return x;
}

Shape common_shape(const Node& node, const std::vector<Shape>& shapes, bool prefers_sizes_of_call = true) {
  Shape result = ir::broadcast_shape(shapes);
  for (const Shape& shape : shapes) {
    for (size_t k = 0; k < shape.size(); ++k) {
      Size& extent = result[result.size() - shape.size() + k];
      extent = common_extent(node, extent, shape[k], prefers_sizes_of_call);
    }
  }
  return result;
}

}  // namespace

Value expanded(const Node& node, Value x, const Shape& shape) {
  const Shape result = common_shape(node, {x.shape(), shape}, false);
  // No array has this shape, so nothing else would check it.
  for (size_t k = 0; k < shape.size(); ++k)
    require_fit(node, shape[k], result[result.size() - shape.size() + k]);
  return stretched(node, x, result);
}

Value stretched(const Node& node, Value x, const Shape& shape) {
  return broadcast_to(with_varying_axes_stretched(node, x, shape, x.rank()), shape);
}

ir::Values stretched_together(const Node& node, const ir::Values& values) {
  const Shape shape = common_shape(node, map_each(values, [](Value x) { return x.shape(); }));
  return map_each(values, [&](Value x) { return stretched(node, x, shape); });
}

Value multiply_matrices(const Node& node, Value left, Value right) {
  if (left.rank() <= 2 || right.rank() <= 2) return matmul(left, right);
  const auto batch_of = [](Value x) { return subrange(x.shape(), 0, x.rank() - 2); };
  const Shape batch = common_shape(node, {batch_of(left), batch_of(right)});
  left = with_varying_axes_stretched(node, left, batch, left.rank() - 2);
  return matmul(left, with_varying_axes_stretched(node, right, batch, right.rank() - 2));
}

}  // namespace ferrule::import::onnx
