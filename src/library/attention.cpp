#include "library/attention.hpp"

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "support/error.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

/// A product in which runs of the heads of `left` share one head of `right`, which is not repeated.
Value shared_product(Value left, Value right) {
  const int heads = left.rank() - 3;
  if (heads < 0 || right.rank() != left.rank() || equals(left.extent(heads), right.extent(heads)) != 0 ||
      left.extent(heads) == 1) {
    return matmul(left, right);
  }
  const Size run = floor_div(left.extent(heads), right.extent(heads));
  const Value product =
      matmul(regroup(left, heads, heads + 2, {right.extent(heads), run * row_count(left)}), right);
  return regroup(product, heads, heads + 2, {left.extent(heads), row_count(left)});
}

void check_sequence(Value x) {
  if (x.rank() < 2) fail("attention needs [..., time, width], but has {}", to_string(x.type()));
}

}  // namespace

Value attention_scores(Value query, Value key, std::optional<double> scale) {
  check_sequence(query);
  check_sequence(key);
  const Value product = shared_product(widened(query), transposed(widened(key)));
  if (scale) return product * *scale;
  return product * convert(1 / sqrt(size_value(query.graph(), column_count(query), ElementType::F64)),
                           product.element());
}

Value mask_scores(Value scores, Value mask) {
  if (mask.element() == ElementType::Bool)
    return select(broadcast_to(mask, scores.shape()), scores, -kInfinity);
  return scores + broadcast_to(convert(mask, scores.element()), scores.shape());
}

Value mask_future(Value scores, const Size& offset) {
  return select(depth_below_diagonal(scores) >= size_value(scores.graph(), -offset, ElementType::I32), scores,
                -kInfinity);
}

Value masked_softmax(Value scores, int axis) {
  return widened_composite("masked_softmax", {{"axes", Dims{axis}}}, scores, [&](Value x) {
    const Axes rest = other_axes(x.rank(), {axis});
    const Value peak = reduce(BinaryOp::Max, x, {axis});
    const Value is_empty = equal(peak, -kInfinity);
    const Value weights = exp(x - along(select(is_empty, 0, peak), x, rest));
    return weights * along(1 / select(is_empty, 1, sum(weights, {axis})), x, rest);
  });
}

Value weigh_values(Value weights, Value values) {
  check_sequence(values);
  const Value wide = widened(values);
  return convert(shared_product(convert(weights, wide.element()), wide), values.element());
}

Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved) {
  const Size half = cosines.extent(2);
  const Size width = 2 * half;
  const Value first = slice_axis(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = slice_axis(x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  const Value cosine = along(cosines, first, {0, 2, 3});
  const Value sine = along(sines, first, {0, 2, 3});
  const Value turned =
      stack({first * cosine - second * sine, first * sine + second * cosine}, interleaved ? 4 : 3);
  return concat({regroup(turned, 3, 5, {width}), slice_axis(x, 3, width, x.extent(3) - width)}, 3);
}

Value split_heads(Value x, const Size& heads) {
  if (x.rank() != 3 || heads.bounds().high < 1)
    fail("{} cannot be split into {} heads", to_string(x.type()), to_string(heads));
  return move_axis(regroup(x, 2, 3, {heads, floor_div(x.extent(2), heads)}), 2, 1);
}

Value merge_heads(Value x) { return regroup(move_axis(x, 1, 2), 2, 4, {x.extent(1) * x.extent(3)}); }

}  // namespace ferrule::library
