// Puts products in the forms that run fastest. A kernel's vectors run along the result's last axis.
#include "ir/rewriter.hpp"
#include "optimize/passes.hpp"
#include "optimize/product.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

Value beneath_shapes(Value x) {
  while (x.as<Broadcast>() || x.as<Reshape>()) x = x.operand(0);
  return x;
}

bool is_reduction_of(Value spread, BinaryOp op, Value x) {
  const Value total = beneath_shapes(spread);
  return total.as<Reduce>() && total.as<Reduce>()->op == op && total.operand(0) == x;
}

/// exp(x - max(x)), divided by its sum or multiplied by the reciprocal of that.
bool is_softmax(Value p) {
  if (!p.as<Binary>() || !p.operand(1).as<Broadcast>()) return false;
  Value total = p.operand(1);
  if (is_binary(p, BinaryOp::Multiply)) {
    const Value factor = beneath_shapes(total);
    const Tensor* one = is_binary(factor, BinaryOp::Divide) ? splat_of(factor.operand(0)) : nullptr;
    if (one == nullptr || one->double_at(0) != 1) return false;
    total = factor.operand(1);
  } else if (!is_binary(p, BinaryOp::Divide)) {
    return false;
  }
  const Value e = p.operand(0);
  if (!is_reduction_of(total, BinaryOp::Add, e)) return false;
  return is_unary(e, UnaryOp::Exp) && is_binary(e.operand(0), BinaryOp::Subtract) &&
         is_reduction_of(e.operand(0).operand(1), BinaryOp::Max, e.operand(0).operand(0));
}

/// Nothing is reused within a group, so vectors are better run across the groups, which are then laid out
/// last. Only a few of them stay where they are.
Value as_window_sums(const Product& product) {
  const Dot& form = product.form;
  Windows op = *product.left.as<Windows>();
  const Value image = product.left.operand(0);
  const int rank = product.left.rank();
  const Axes beside = other_axes(image.rank(), form.left_batch);
  const Axes long_ones = long_axes(image.shape());
  const bool puts_groups_last =
      !provably_at_most(element_count(pick(image.shape(), form.left_batch)), kShortestLastAxis - 1) ||
      (!long_ones.empty() && contains(form.left_batch, long_ones.back()));
  const Axes layout = puts_groups_last ? joined(beside, form.left_batch) : axis_range(0, image.rank());
  op.axes = pick(inverse_permutation(layout), op.axes);
  const Value patches = windows(transpose(image, layout), op.axes, op.window, op.strides, op.dilations);

  // The terms have the axes of the left operand, and from `rank` on the free ones of the right.
  const Axes right_free = product.right_free();
  const Axes own = axis_range(rank, rank + static_cast<int>(right_free.size()));
  const Axes taps = axis_range(image.rank(), rank);
  const Axes order = puts_groups_last ? joined(joined(beside, own), joined(taps, form.left_batch))
                                      : joined(own, axis_range(0, rank));
  const Axes position = inverse_permutation(order);
  const Shape shape = pick(joined(product.left.shape(), pick(product.right.shape(), right_free)), order);
  const Value weights =
      transpose(product.right, joined(right_free, joined(form.right_contracted, form.right_batch)));
  const ElementType type = form.accumulator.value_or(image.element());
  const Value terms = broadcast(convert(patches, type), shape, pick(position, joined(layout, taps))) *
                      broadcast(convert(weights, type), shape,
                                pick(position, joined(own, joined(form.left_contracted, form.left_batch))));
  Axes kept = order;
  std::erase_if(kept, [&](int axis) { return contains(form.left_contracted, axis); });
  const auto place = [&](int axis) { return static_cast<int>(std::ranges::find(kept, axis) - kept.begin()); };
  return transpose(sum(terms, pick(position, form.left_contracted)),
                   map_each(joined(joined(form.left_batch, product.left_free()), own), place));
}

class ProductFormer : public Rewriter {
 public:
  explicit ProductFormer(const Function& function) { count_uses(function.body(), uses_); }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (const auto* op = node.as<Transpose>(); op && operands[0].as<Dot>() && uses_[node.operands[0]] == 1) {
      const Product product{operands[0].operand(0), operands[0].operand(1), *operands[0].as<Dot>()};
      if (op->permutation == product.swap() && product.swapped().panel_quality() >= product.panel_quality() &&
          !is_fixed(product.right) && !product.form.accumulator) {
        return {product.swapped().result()};
      }
    }
    if (!node.as<Dot>()) return copy(node, operands);
    const Product product{operands[0], operands[1], *node.as<Dot>()};
    if (product.is_depthwise() && !is_half(node.types[0].element)) return {as_window_sums(product)};
    if (product.form.accumulator || !product.is_better_swapped())
      return {with_late_division(product, node.operands[0])};
    return {transpose(with_late_division(product.swapped(), node.operands[1]), product.swapped().swap())};
  }

  /// Attention divides its few results rather than its many weights. These are at most 1, so nothing
  /// overflows much sooner for it.
  Value with_late_division(Product product, Value old_left) {
    const Value p = product.left;
    if (uses_[old_left] != 1 || is_half(p.element()) || !is_softmax(p)) return product.result();
    const Axes kept = joined(product.form.left_batch, product.left_free());
    const Axes& spread = p.operand(1).as<Broadcast>()->axes;
    if (!std::ranges::all_of(spread, [&](int axis) { return contains(kept, axis); })) return product.result();
    product.left = p.operand(0);
    const Value sums = product.result();
    const Axes axes = map_each(
        spread, [&](int axis) { return static_cast<int>(std::ranges::find(kept, axis) - kept.begin()); });
    // A sum of no weights is 0, and so is the result then; any other is at least 1.
    const Value scale = p.operand(1).operand(0);
    if (is_binary(p, BinaryOp::Multiply)) return sums * broadcast(minimum(scale, 1), sums.shape(), axes);
    return sums * broadcast(1 / maximum(scale, 1), sums.shape(), axes);
  }

  UseCounts uses_;
};

}  // namespace

Function reform_products(const Function& function) { return ProductFormer(function).run(function); }

}  // namespace ferrule::optimize
