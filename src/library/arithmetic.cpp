#include "library/arithmetic.hpp"

#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "support/error.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

Value has_wrong_sign(Value remainder, Value divisor) {
  return select(divisor < 0, remainder > 0, remainder < 0);
}

}  // namespace

Value floored_remainder(Value a, Value b) {
  const Value remainder = a % b;
  return is_unsigned(a.element()) ? remainder
                                  : select(has_wrong_sign(remainder, b), remainder + b, remainder);
}

Value floored_quotient(Value a, Value b) {
  if (is_unsigned(a.element())) return a / b;
  const Value remainder = a % b;
  const Value step = convert(has_wrong_sign(remainder, b), a.element());
  if (is_integer(a.element())) return a / b - step;
  // `floor(a/b)` is one too high where the quotient rounds up to a whole number.
  const Value whole = unary(UnaryOp::RoundEven, (a - remainder) / b) - step;
  return select(equal(b, 0), a / b, select(equal(whole, 0), copy_sign(whole, a / b), whole));
}

Value determinant(Value matrices) {
  if (matrices.rank() < 2) fail("expected matrices, but found {}", to_string(matrices.type()));
  const int last = matrices.rank() - 2;
  const Values factors =
      lu(with_shape(widened(matrices), batch_shape(matrices, {row_count(matrices), row_count(matrices)})));
  const Value is_exchanged = not_equal(factors[1], iota(matrices.graph(), factors[1].type(), last));
  return convert(reduce(BinaryOp::Multiply, negated_if(is_exchanged, diagonal(factors[0])), {last}),
                 matrices.element());
}

Value negative_log_likelihood(Value log_probabilities, Value target, Value weights,
                              std::optional<int64_t> ignored, LossReduction reduction) {
  const int axis = std::min(target.rank(), 1);
  target = convert(target, ElementType::I64);
  Value loss = -squeeze(take_along(widened(log_probabilities), axis, expand_axes(target, {axis})), {axis});
  Value weight = weights ? take(widened(weights), 0, target) : full_like(loss, 1);
  loss = loss * weight;
  if (ignored) {
    const Value counts = not_equal(target, integer(target.graph(), ElementType::I64, *ignored));
    loss = select(counts, loss, 0);
    weight = select(counts, weight, 0);
  }
  const Axes all = axis_range(0, loss.rank());
  if (reduction != LossReduction::None) loss = sum(loss, all);
  if (reduction == LossReduction::Mean) loss = loss / sum(weight, all);
  return convert(loss, log_probabilities.element());
}

}  // namespace ferrule::library
