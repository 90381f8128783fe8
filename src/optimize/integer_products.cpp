// sum((a - p) * (b - q)) = sum((a - p) * b) - q * sum(a - p), and sum((a - p) * b) = sum(a * b) - p * sum(b).
// Integers wrap, so it does no harm if a part of that overflows.
#include "optimize/narrow_forms.hpp"
#include "optimize/queries.hpp"
#include "optimize/widened_weights.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using enum ElementType;

/// The most products of two differences of bytes whose sum is sure to fit.
constexpr int64_t kMostExactTerms = INT32_MAX / (UINT8_MAX * UINT8_MAX);

/// Likewise, for a sum that F32 holds exactly.
constexpr int64_t kMostTermsInFloats = (1 << 24) / (UINT8_MAX * UINT8_MAX);

/// The operand's part in an integer product.
struct Factor {
  Value steps;  ///< In the operand's shape.
  Value zero;   ///< In its rank. Null if it has been subtracted.
  Value scale;  ///< Likewise. Null if there is none.
};

/// As steps of `type`: bytes of either sign, or I16, which has room for the zero point to be subtracted.
std::optional<Factor> factor_of(const Scaled& x, const Shape& shape, const Axes& summed, ElementType type) {
  std::optional<Runs> zero = whole_zero(x);
  const auto beside_sums = [&](const std::optional<Runs>& own) {
    const std::optional<Runs> runs = apply_views(x.views, own);
    return runs ? runs->beside_sums(shape, summed) : Value{};
  };
  const Value scale = beside_sums(x.scale);
  if (!zero || (x.scale && !scale)) return std::nullopt;
  if (type == I16) {
    zero->values = convert(zero->values, I16);
    return Factor{apply_views(x.views, convert(x.steps, I16) - zero->expanded(x.steps.shape())), {}, scale};
  }
  Value steps = x.steps;
  if (steps.element() != type) {
    steps = bitcast(bitcast(steps, U8) ^ 128, type);
    zero->values = zero->values + (type == U8 ? 128 : -128);
  }
  const bool is_padded =
      std::ranges::any_of(x.views, [](const Node* view) { return view->as<Pad>() != nullptr; });
  const Value kept = beside_sums(zero);
  if (!kept || (is_padded && element_count(zero->values.shape()) != 1)) return std::nullopt;
  return Factor{apply_views(x.views, steps, is_padded ? convert(reshape(zero->values, {}), type) : Value{}),
                kept, scale};
}

Value transposed_beneath_pad(Value x, const Axes& order) {
  const auto* op = x.as<Pad>();
  if (op == nullptr) return transpose(x, order);
  return pad(transpose(x.operand(0), order), x.operand(1), pick(op->low, order), pick(op->high, order),
             pick(op->interior, order));
}

/// One instruction takes several neighbouring terms, so the padded image has its features last. The weights
/// have theirs last too, so that the features of neighbouring taps are one run of terms.
Product with_features_last(Product product) {
  Dot& form = product.form;
  const auto* op = product.left.as<Windows>();
  if (op == nullptr || !form.left_batch.empty() || form.left_contracted.empty()) return product;
  const Value image = product.left.operand(0);
  const int feature = form.left_contracted.back();
  if (feature >= image.rank() || contains(op->axes, feature)) return product;
  const Axes order = joined(other_axes(image.rank(), {feature}), {feature});
  const Axes places = joined(inverse_permutation(order), axis_range(image.rank(), product.left.rank()));
  product.left = windows(transposed_beneath_pad(image, order), pick(places, op->axes), op->window,
                         op->strides, op->dilations);
  form.left_contracted = pick(places, form.left_contracted);
  const Axes free = product.right_free();
  product.right = transpose(product.right, joined(free, form.right_contracted));
  form.right_contracted = axis_range(static_cast<int>(free.size()), product.right.rank());
  return product;
}

}  // namespace

Value as_integer_product(const Product& product, const Scaled& left, const Scaled& right,
                         const NarrowForms& forms) {
  const Dot& form = product.form;
  const ElementType type = product.left.element();
  const Shape terms = pick(product.left.shape(), form.left_contracted);
  const bool wraps = is_integer(type) && byte_width(type) <= 4;
  if (!wraps && !provably_at_most(element_count(terms), kMostExactTerms)) return {};
  // Doubles would show that each term was not rounded to a narrower type.
  const auto is_rounded = [](const Scaled& x) { return x.scale && x.scale->values.element() != F64; };
  if (type == F64 && (is_rounded(left) || is_rounded(right))) return {};

  // A depthwise convolution uses each element only a few times, in no such instruction.
  const bool has_short_dot = forms.row_type && !product.is_depthwise();
  const auto rows_as = [&](ElementType steps) {
    return factor_of(left, product.left.shape(), form.left_contracted, steps);
  };
  const Value nibbles = has_short_dot && form.right_batch.empty()
                            ? nibbles_in_groups(apply_views(right.views, right.steps), form.right_contracted)
                            : Value{};
  std::optional<Factor> a = rows_as(nibbles ? I8 : has_short_dot ? *forms.row_type : left.steps.element());
  if (!a) a = rows_as(I16);
  std::optional<Factor> b = factor_of(right, product.right.shape(), form.right_contracted,
                                      has_short_dot && !nibbles ? I8 : right.steps.element());
  if (!a || !b) return {};
  if (nibbles) b = {nibbles, b->zero + (is_signed(right.steps.element()) ? 8 : 0), b->scale};

  const bool suits_floats = forms.prefers_floats && product.is_depthwise() && is_float(type) &&
                            provably_at_most(element_count(terms), kMostTermsInFloats / 2);
  const ElementType sums = suits_floats ? F32 : I32;
  const auto of_steps = [&] {
    Product exact{a->steps, b->steps, form};
    exact.form.accumulator = sums;
    return has_short_dot ? with_features_last(exact) : exact;
  };
  Value total = has_short_dot && forms.row_type == I16 ? by_winograd(of_steps()) : Value{};
  if (!total && has_short_dot && forms.largest_small_weight &&
      is_small_bytes(right.steps, *forms.largest_small_weight)) {
    if (const std::optional<Factor> bytes = rows_as(U8)) a = bytes;
  }
  if (!total) total = of_steps().result();

  const auto sums_of = [&](Value x, const Axes& axes) {
    return expand_axes(sum(convert(x, sums), axes), axes);
  };
  Value row_sums = product.for_rows(sums_of(a->steps, form.left_contracted));
  if (a->zero) {
    const Value zero = convert(a->zero, sums);
    if (!is_zero(a->zero))
      total = total - product.for_rows(zero) * product.for_columns(sums_of(b->steps, form.right_contracted));
    row_sums = row_sums - product.for_rows(zero * size_value(total.graph(), element_count(terms), sums));
  }
  if (!is_zero(b->zero)) total = total - row_sums * product.for_columns(convert(b->zero, sums));
  if (!a->scale && !b->scale) return convert(total, type);

  const ElementType real = is_half(type) ? F32 : type;
  Value scale = a->scale ? product.for_rows(convert(a->scale, real)) : Value{};
  if (b->scale)
    scale = scale ? scale * product.for_columns(convert(b->scale, real))
                  : product.for_columns(convert(b->scale, real));
  return convert(convert(total, real) * scale, type);
}

}  // namespace ferrule::optimize
