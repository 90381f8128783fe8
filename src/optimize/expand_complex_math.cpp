// Infinities, signed zeros and branch cuts follow Annex G of the C standard, except in products, which are
// the plain formula, as in XLA. Where C gives NaN in one part, the other part may differ from C's.
#include "optimize/expand_complex_math.hpp"

#include <numbers>

#include "library/elementary.hpp"
#include "support/error.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using namespace library;

Parts chosen(Value condition, const Parts& a, const Parts& b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Parts scaled(const Parts& z, Value factor) { return {z.re * factor, z.im * factor}; }
Parts number_like(const Parts& z, double re) { return {full_like(z.re, re), full_like(z.re, 0)}; }
Value is_zero(const Parts& z) { return equal(z.re, 0) & equal(z.im, 0); }
Value has_infinity(const Parts& z) { return is_infinite(z.re) | is_infinite(z.im); }
Value is_bounded(const Parts& z) { return is_finite(z.re) & is_finite(z.im); }
Value larger_part(const Parts& z) { return maximum(abs(z.re), abs(z.im)); }

/// `x*factor`, where a factor of 0 wins over an infinite or NaN `x`.
Value times(Value x, Value factor) { return select(equal(factor, 0) & ~is_finite(x), factor, x * factor); }

/// A power of 2 that brings an F64 number to where its square neither overflows nor loses digits.
Value safe_scale(const Parts& z) {
  const Value size = larger_part(z);
  return select(size > 0x1p500, 0x1p-600, select(size < 0x1p-450, 0x1p600, full_like(size, 1)));
}

/// In F64. Numbers that came from F32 need no scaling.
Parts quotient(const Parts& a, const Parts& b, bool needs_scaling = true) {
  const auto plain = [](const Parts& u, const Parts& v) {
    const Parts top = product(u, {v.re, -v.im});
    const Value bottom = v.re * v.re + v.im * v.im;
    return Parts{top.re / bottom, top.im / bottom};
  };
  // An infinite operand is replaced by its direction, and the result then scaled to infinity or to 0.
  const auto direction = [](const Parts& z) {
    const auto unit = [](Value x) { return copy_sign(convert(is_infinite(x), x.element()), x); };
    return Parts{unit(z.re), unit(z.im)};
  };
  const Value explodes = has_infinity(a) & is_bounded(b);
  const Value vanishes = has_infinity(b) & is_bounded(a);
  const Parts u = chosen(explodes, direction(a), a);
  const Parts v = chosen(vanishes, direction(b), b);
  const Value one = full_like(a.re, 1);
  const Value up = needs_scaling ? safe_scale(u) : one;
  const Value down = needs_scaling ? safe_scale(v) : one;
  // The ratio of the scales may itself overflow, so it is applied in two equal steps.
  const Value step = select(explodes, kInfinity, select(vanishes, 0, sqrt(down) / sqrt(up)));
  const Parts result = scaled(scaled(plain(scaled(u, up), scaled(v, down)), step), step);
  return chosen(is_zero(b), scaled(a, copy_sign(full_like(a.re, kInfinity), b.re)), result);
}

Parts square_root(const Parts& z) {
  const Value scale = safe_scale(z);
  const auto [x, y] = scaled(z, scale);
  const Value larger = sqrt((abs(x) + sqrt(x * x + y * y)) * 0.5) / sqrt(scale);
  const Value smaller = select(is_zero(z), 0, abs(z.im) / (2 * larger));
  const Parts result = chosen(is_infinite(z.im), {abs(z.im), abs(z.im)},
                              chosen(z.re < 0, {smaller, larger}, {larger, smaller}));
  const Value is_unbounded = is_infinite(z.re) & is_nan(z.im);
  return {select(is_unbounded & (z.re > 0), kInfinity, result.re),
          copy_sign(select(is_unbounded & (z.re < 0), kInfinity, result.im), z.im)};
}

/// Where exp(x) overflows before its product with a sine does, it is applied as two halves.
Value is_steep(Value x) { return x > (x.element() == ElementType::F32 ? 88 : 709); }

Parts exponential(const Parts& z) {
  const Value in_halves = is_steep(z.re);
  const Value first = exp(select(in_halves, z.re * 0.5, z.re));
  const Value second = select(in_halves, first, 1);
  const Value angle = select(equal(z.re, -kInfinity) & ~is_finite(z.im), 0, z.im);
  return {first * cos(angle) * second, select(equal(angle, 0), angle, first * sin(angle) * second)};
}

Parts exponential_minus_one(const Parts& z) {
  const Parts e = exponential(z);
  const Value half_sine = sin(z.im * 0.5);
  return {select(abs(z.re) < 1, expm1(z.re) * cos(z.im) - 2 * half_sine * half_sine, e.re - 1), e.im};
}

/// `first + x^2 + y^2`, with twice the digits, since it may cancel. Every product is exact or negligible,
/// so fusing it with a sum changes nothing.
Value plus_squares(Value first, const Parts& z) {
  const Parts high{leading_half(z.re), leading_half(z.im)};
  const Parts low{z.re - high.re, z.im - high.im};
  Value total = first;
  Value lost = low.re * low.re + low.im * low.im;
  for (const Value term :
       {high.re * high.re, high.im * high.im, 2 * high.re * low.re, 2 * high.im * low.im}) {
    const Value next = total + term;
    const Value taken = next - total;
    lost = lost + ((total - (next - taken)) + (term - taken));
    total = next;
  }
  return total + lost;
}

/// log(z), given `excess = |z|^2 - 1`, which is used where it is small.
Parts logarithm(const Parts& z, Value excess) {
  const Value scale = safe_scale(z);
  const auto [x, y] = scaled(z, scale);
  const Value shift = select(scale > 1, -600 * std::numbers::ln2,
                             select(scale < 1, 600 * std::numbers::ln2, full_like(scale, 0)));
  const Value re = select(abs(excess) < 0.75, log1p(excess) * 0.5, log(x * x + y * y) * 0.5 + shift);
  return {select(has_infinity(z), kInfinity, re), atan2(z.im, z.re)};
}

Parts logarithm(const Parts& z) { return logarithm(z, plus_squares(full_like(z.re, -1), z)); }

Parts hyperbolic_tangent(const Parts& z) {
  // With this denominator nothing cancels. Beyond 40 the real part is 1 to all digits.
  const Value is_flat = abs(z.re) > 40;
  const Value s = library::sinh(select(is_flat, 0, z.re));
  const Value c = cos(z.im);
  const Value both = sin(z.im) * c;
  const Value bottom = s * s + c * c;
  const Value tail = select(is_infinite(z.re) & ~is_finite(z.im), 0, 4 * both * exp(-2 * abs(z.re)));
  return chosen(is_flat, {sign(z.re), tail},
                {select(equal(z.re, 0), z.re, s * sqrt(1 + s * s) / bottom),
                 select(equal(z.im, 0), z.im, both / bottom)});
}

/// `(cosh(y)*a, sinh(y)*b)`
Parts hyperbolic_pair(Value y, Value a, Value b) {
  const Value in_halves = is_steep(abs(y));
  const Value part = select(in_halves, y * 0.5, y);
  const Value c = library::cosh(part);
  const Value rest = select(in_halves, c * 2, 1);
  return {times(rest, times(c, a)),
          select(equal(y, 0) & is_nan(b), y, times(rest, times(library::sinh(part), b)))};
}

Parts power(const Parts& base, const Parts& exponent) {
  const Parts logged = logarithm(base);
  const Parts result = exponential({times(logged.re, exponent.re) - times(logged.im, exponent.im),
                                    times(logged.im, exponent.re) + times(logged.re, exponent.im)});
  const Value is_one = is_zero(exponent) | (equal(base.re, 1) & equal(base.im, 0));
  return chosen(is_one, number_like(base, 1), result);
}

Parts wide_unary(UnaryOp op, const Parts& z) {
  switch (op) {
    case UnaryOp::Sign: {
      const Parts safe = scaled(z, safe_scale(z));
      const Value size = sqrt(safe.re * safe.re + safe.im * safe.im);
      return chosen(is_zero(z), number_like(z, 0), {safe.re / size, safe.im / size});
    }
    case UnaryOp::Sqrt: return square_root(z);
    case UnaryOp::Expm1: return exponential_minus_one(z);
    case UnaryOp::Log: return logarithm(z);
    case UnaryOp::Log1p: return logarithm({z.re + 1, z.im}, plus_squares(2 * z.re, z));
    case UnaryOp::Logistic: {
      const Parts e = exponential({-z.re, -z.im});
      return quotient(number_like(z, 1), {e.re + 1, e.im});
    }
    case UnaryOp::Tanh: return hyperbolic_tangent(z);
    case UnaryOp::Tan: return swapped(hyperbolic_tangent(swapped(z)));
    case UnaryOp::Sin: return hyperbolic_pair(z.im, sin(z.re), cos(z.re));
    case UnaryOp::Cos: return hyperbolic_pair(z.im, cos(z.re), -sin(z.re));
    default: FERRULE_BUG("{} of a complex number", to_string(op));
  }
}

Parts wide(const Parts& z) { return converted(z, ElementType::F64); }

}  // namespace

Parts complex_unary(UnaryOp op, const Parts& z) {
  if (op == UnaryOp::Negate) return {-z.re, -z.im};
  if (op == UnaryOp::Exp) return exponential(z);
  // These chain many roundings, or cancel, so F32 parts are computed in F64.
  return converted(wide_unary(op, wide(z)), z.re.element());
}

Parts complex_binary(BinaryOp op, const Parts& a, const Parts& b) {
  const ElementType type = a.re.element();
  switch (op) {
    case BinaryOp::Add: return {a.re + b.re, a.im + b.im};
    case BinaryOp::Subtract: return {a.re - b.re, a.im - b.im};
    case BinaryOp::Multiply: return product(a, b);
    case BinaryOp::Divide: return converted(quotient(wide(a), wide(b), type == ElementType::F64), type);
    case BinaryOp::Power: return converted(power(wide(a), wide(b)), type);
    case BinaryOp::Max: return chosen(complex_compare(CompareOp::Greater, a, b), a, b);
    case BinaryOp::Min: return chosen(complex_compare(CompareOp::Less, a, b), a, b);
    default: FERRULE_BUG("{} of complex numbers", to_string(op));
  }
}

Value complex_compare(CompareOp op, const Parts& a, const Parts& b) {
  return select(equal(a.re, b.re), compare(op, a.im, b.im), compare(op, a.re, b.re));
}

}  // namespace ferrule::optimize
