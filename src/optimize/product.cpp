#include "optimize/product.hpp"

#include "ir/residents.hpp"
#include "optimize/widened_weights.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {

using namespace ir;

namespace {

/// `axes` of `x` become `places` of the result; its other axes have the extent 1.
Value spread(const Product& product, Value x, const Axes& axes, const Axes& places) {
  const Shape shape = joined(pick(product.left.shape(), joined(product.form.left_batch, product.left_free())),
                             pick(product.right.shape(), product.right_free()));
  const Value ordered = transpose(x, joined(axes, other_axes(x.rank(), axes)));
  return broadcast(squeeze(ordered, axis_range(static_cast<int>(axes.size()), x.rank())), shape, places);
}

}  // namespace

bool is_fixed(Value x) { return is_known_beforehand(x) || is_widened_weight(x); }

Axes Product::left_free() const {
  return other_axes(left.rank(), joined(form.left_batch, form.left_contracted));
}
Axes Product::right_free() const {
  return other_axes(right.rank(), joined(form.right_batch, form.right_contracted));
}

Product Product::swapped() const {
  return {right,
          left,
          {form.right_contracted, form.left_contracted, form.right_batch, form.left_batch, form.accumulator}};
}

Axes Product::swap() const {
  const auto batch = static_cast<int>(form.left_batch.size());
  const auto middle = batch + static_cast<int>(left_free().size());
  return joined(
      joined(axis_range(0, batch), axis_range(middle, middle + static_cast<int>(right_free().size()))),
      axis_range(batch, middle));
}

Value Product::for_rows(Value x) const {
  const Axes axes = joined(form.left_batch, left_free());
  return spread(*this, x, axes, axis_range(0, static_cast<int>(axes.size())));
}

Value Product::for_columns(Value x) const {
  const Axes axes = joined(form.right_batch, right_free());
  return spread(*this, x, axes, subrange(swap(), 0, axes.size()));
}

int Product::panel_quality() const {
  const Axes axes = long_axes(pick(right.shape(), right_free()));
  if (axes.empty()) return 0;
  const int last = right_free()[axes.back()];
  if (provably_at_most(right.extent(last), kShortestLastAxis - 1)) return 0;
  if (is_fixed(right)) return 2;
  return last == long_axes(right.shape()).back() && !right.as<Windows>() ? 1 : 0;
}

bool Product::is_better_swapped() const {
  return !is_fixed(right) && panel_quality() == 0 && swapped().panel_quality() > 0 &&
         !long_axes(pick(right.shape(), right_free())).empty();
}

bool Product::is_depthwise() const {
  const Value patches = left;
  if (!patches.as<Windows>() || form.left_batch.empty()) return false;
  const int rank = patches.operand(0).rank();
  const auto slides = [&](int axis) { return axis >= rank || contains(patches.as<Windows>()->axes, axis); };
  if (std::ranges::any_of(form.left_batch, slides)) return false;
  const Size results = element_count(pick(right.shape(), right_free()));
  const auto is_tap = [&](int axis) { return axis >= rank || patches.extent(axis) == 1; };
  return results == 1 ||
         (provably_at_most(results, kShortestLastAxis / 2) &&
          std::ranges::all_of(form.left_contracted, is_tap) &&
          provably_at_most(kShortestLastAxis, element_count(pick(patches.shape(), form.left_batch))));
}

}  // namespace ferrule::optimize
