// Quantised weights beside floats are dequantised by the product's kernel, a vector of columns at a time.
#include "library/indexing.hpp"
#include "library/quantization.hpp"
#include "optimize/narrow_forms.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// So many columns lie together for all their terms: a whole register tile's, and a cache line of bytes.
constexpr std::array<int64_t, 3> kTileWidths{64, 48, 32};

/// The same numbers as I32, from bytes that hold neighbours along `axis`. They are taken apart in words,
/// which a CPU shifts more readily.
Value from_packed(Value x, int axis) {
  const int last = x.rank() - 1;
  const Value bytes = move_axis(library::pack_nibbles(move_axis(x, axis, last)), last, axis);
  const Value words = convert(bytes, ElementType::I32);
  Shape shape = words.shape();
  shape.insert(shape.begin() + axis + 1, 2);
  const Value twice = broadcast(words, shape, other_axes(last + 2, {axis + 1}));
  const Value shift = iota(x.graph(), twice.type(), axis + 1) * 4;
  const Value halves = is_signed(x.element()) ? (twice << (28 - shift)) >> 28 : (twice >> shift) & 15;
  return slice_axis(library::regroup(halves, axis, axis + 2, {2 * shape[axis]}), axis, 0, x.extent(axis));
}

}  // namespace

int64_t tile_width(int64_t columns) {
  const auto width = std::ranges::find_if(kTileWidths, [&](int64_t each) { return columns % each == 0; });
  return width == kTileWidths.end() ? columns : *width;
}

Value repacked(Value zero, int axis) {
  const Value own = zero.as<Convert>() ? zero.operand(0) : zero;
  return has_nibbles(own) && own.extent(axis) != 1 ? convert(from_packed(own, axis), zero.element()) : zero;
}

Value as_narrow_panel(const Product& product, const Scaled& right) {
  const Dot& form = product.form;
  const auto is_pad = [](const Node* view) { return view->as<Pad>() || view->as<Windows>(); };
  const Axes free = product.right_free();
  if (free.empty() || form.right_contracted.empty() || std::ranges::any_of(right.views, is_pad)) return {};

  // The order is: the batch, the tiles of columns, the terms, and the columns of one tile.
  Views views = right.views;
  Value steps = apply_views(views, right.steps);
  const auto add_view = [&](Value view) {
    if (view != steps) views.push_back(view.node);
    steps = view;
  };
  const Axes outer = joined(form.right_batch, subrange(free, 0, free.size() - 1));
  const Axes order = joined(joined(outer, {free.back()}), form.right_contracted);
  const auto at = static_cast<int>(outer.size());
  add_view(transpose(steps, order));
  const Shape ordered = steps.shape();
  const int64_t columns = ordered[at].constant();
  add_view(library::regroup(steps, at, at + 1, {columns / tile_width(columns), tile_width(columns)}));
  const int last = steps.rank() - 1;
  add_view(move_axis(steps, at + 1, last));

  std::optional<Runs> zero = apply_views(views, right.zero);
  const std::optional<Runs> scale = apply_views(views, right.scale);
  if (zero.has_value() != right.zero.has_value() || scale.has_value() != right.scale.has_value()) return {};

  if (zero) zero->values = repacked(zero->values, last - 1);
  const Value panel =
      convert(dequantized(has_nibbles(steps) ? from_packed(steps, last - 1) : steps, zero, scale),
              product.right.element());
  return transpose(reshape(move_axis(panel, last, at + 1), ordered), inverse_permutation(order));
}

}  // namespace ferrule::optimize
