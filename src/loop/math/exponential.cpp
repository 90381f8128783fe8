// Exponentials, logarithms and the functions made of them.
#include <cmath>
#include <limits>
#include <numbers>

#include "loop/math/coefficients.hpp"
#include "loop/math/functions.hpp"

namespace ferrule::loop::math {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// The rational form of tanh gives exactly 1 here, and no more than 1 anywhere below.
constexpr double kTanhLimit = 0x1.079b76p+3;

/// log(2) in two parts; the first has so few bits that its product with any exponent is exact.
double ln2_high(Reg x) { return is_single(x) ? 0x1.62e4p-1 : 0x1.62e42feep-1; }
double ln2_low(Reg x) { return is_single(x) ? 1.4286068203094173e-06 : 1.9082149292705877e-10; }
/// Just past where exp overflows, and where it rounds to 0.
double largest_argument(Reg x) { return is_single(x) ? 89 : 710; }
double smallest_argument(Reg x) { return is_single(x) ? -104 : -746; }

/// For an exponent that gives a normal number.
Reg power_of_two(Reg exponent, Reg like) {
  return bitcast((exponent + exponent_bias(like)) << fraction_bits(like), like.element());
}

/// x = n log(2) + r
struct Reduced {
  Reg n;
  Reg r;
  Reg real_n;
};

Reduced reduce(Reg x) {
  const Rounded n = round_product(x, std::numbers::log2e);
  return {n.integer, fma(n.real, -ln2_low(x), fma(n.real, -ln2_high(x), x)), n.real};
}

Reg exp_of(const Reduced& reduced) {
  const Reg r = reduced.r;
  const Reg near_one = fma(fma(is_single(r) ? evaluate(kExp, r) : evaluate_in_pairs(kExp, r), r, 1), r, 1);
  return r.builder->pure(loop::Opcode::Scale, r.type(), {near_one, splat(reduced.real_n, r.lanes())});
}

/// A result of 0, as of every masked score of a softmax, is chosen and not computed: where a product
/// underflows, Intel's cores take a hundred cycles over it.
Reg exp_below_overflow(Reg x) {
  const Reg vanishes = x < smallest_argument(x);
  return select(vanishes, 0, exp_of(reduce(select(vanishes, 0, x))));
}

Reg within_exp_range(Reg x) { return at_least(at_most(x, largest_argument(x)), smallest_argument(x)); }

/// x = 2^exponent (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2), for a positive finite x.
struct Split {
  Reg exponent;
  Reg fraction;
};

Split split(Reg x) {
  const int shift = fraction_bits(x);
  const Reg subnormal = x < std::ldexp(1.0, 1 - exponent_bias(x));
  const Reg bits = bits_of(select(subnormal, x * std::ldexp(1.0, shift), x));
  const Reg exponent = (bits - bits_of(x.builder->number({x.element()}, std::numbers::sqrt2 / 2))) >> shift;
  const Reg real_exponent = convert(convert(exponent, ElementType::I32), x.element());
  return {select(subnormal, real_exponent - shift, real_exponent),
          bitcast(bits - (exponent << shift), x.element()) - 1};
}

/// log(x) + correction, for a correction far below an ULP of x.
Reg log_plus(Reg x, const loop::Operand& correction) {
  const auto [k, f] = split(x);
  // log(1+f) is 2 atanh(s), and 2s is f - s f: the exact f leads, and what is rounded is small beside it.
  const Reg s = f / (f + 2);
  const Reg z = s * s;
  const Reg rest = fma(evaluate(kAtanh, z), z + z, -f);
  const Reg small = fma(s, rest, fma(k, ln2_low(x), correction));
  const Reg result = fma(k, ln2_high(x), f + small);
  const Reg special = select(equal(x, 0), -kInfinity, select(x < 0, kNaN, x));
  const Reg positive = x > 0;
  return select(positive & (x < kInfinity), result, special);
}

/// An unevaluated sum, with twice the precision.
struct Pair {
  Reg high;
  Reg low;
};

Pair exact_product(Reg a, Reg b) {
  const Reg product = a * b;
  return {product, fma(a, b, -product)};
}

/// For |a| >= |b|, or a = 0.
Pair exact_sum(Reg a, Reg b) {
  const Reg sum = a + b;
  return {sum, b - (sum - a)};
}

/// log(x) to about 66 bits, for a positive finite F64.
Pair long_log(Reg x) {
  const auto [k, f] = split(x);
  const Pair divisor = exact_sum(x.builder->number(x.type(), 2), f);
  const Reg s = f / divisor.high;
  const Reg s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) / divisor.high;
  const Pair z = exact_product(s, s);
  const Pair cube = exact_product(z.high, s);
  const Pair third = exact_product(cube.high, x.builder->number(x.type(), 1.0 / 3));
  constexpr double kThirdLow = 0x1.5555555555555p-56;
  Reg low = fma(evaluate(kAtanhFine, z.high), z.high, kThirdLow);
  low = fma(low, cube.high, third.low);
  low = fma(fma(z.low, s, cube.low), 1.0 / 3, low);
  const Pair atanh = exact_sum(s, third.high);
  low = fma(s_low, fma(z.high, z.high + 1, 1), low) + atanh.low;
  const Reg twice = atanh.high * 2;
  const Pair total = exact_sum(k * ln2_high(x), twice);
  return exact_sum(total.high, fma(low, 2, fma(k, ln2_low(x), total.low)));
}

/// x^y for an x that is not negative.
Reg positive_power(Reg x, Reg y) {
  if (needs_builtin(x)) return x.builder->runtime("pow", x.type(), {x, y});
  if (is_single(x)) {
    const Reg logarithm = log(convert(x, ElementType::F64));
    return convert(exp(logarithm * convert(y, ElementType::F64)), ElementType::F32);
  }
  const Pair logarithm = long_log(x);
  const Reg high = select(equal(x, 0), -kInfinity, select(x < kInfinity, logarithm.high, x));
  const Pair product = exact_product(high, y);
  Reduced reduced = reduce(within_exp_range(product.high));
  const Reg low = fma(logarithm.low, y, product.low);
  reduced.r = reduced.r + select(abs(product.high) < -smallest_argument(x), low, 0);
  return exp_of(reduced);
}

}  // namespace

Reg exp(Reg x) { return exp_below_overflow(at_most(x, largest_argument(x))); }

Reg expm1(Reg x) {
  const auto [n, r, real_n] = reduce(at_least(at_most(x, largest_argument(x)), -40));
  const Reg square = r * r;
  const Reg near_zero = fma(evaluate(kExp, r), square, r);
  const Reg half_scale = power_of_two(n - 1, x);  // 2^n itself overflows before the result does.
  const Reg result = fma(half_scale, near_zero, half_scale - 0.5) * 2;
  return select(abs(x) < 0x1p-60, x, result);
}

Reg log(Reg x) { return log_plus(x, 0); }

Reg log1p(Reg x) {
  const Reg rounded = x + 1;
  const Reg result = log_plus(rounded, (x - (rounded - 1)) / rounded);
  return select(equal(rounded, 1), x, result);
}

Reg logistic(Reg x) {
  const Reg decay = exp_below_overflow(-abs(x));
  const Reg denominator = decay + 1;
  return select(x < 0, decay, 1) / denominator;
}

Reg tanh(Reg x) {
  if (!is_single(x)) {
    const Reg grown = expm1(at_most(abs(x), 20) * 2);
    return with_sign_of(grown / (grown + 2), x);
  }
  // Dense networks spend more time here than anywhere but their products, so this is the shortest form.
  const Reg bounded = at_least(at_most(x, kTanhLimit), -kTanhLimit);
  const Reg z = bounded * bounded;
  const Reg numerator = evaluate(kTanhNumerator, z) * bounded;
  return tame_quotient(numerator, evaluate(kTanhDenominator, z));
}

Reg erf(Reg x) {
  const Reg size = abs(x);
  const Reg near = fma(evaluate(kErfNear, size * size), size, size);
  const Reduced reduced = reduce(evaluate(kErfFar, at_most(size, is_single(x) ? 4 : 6) - 1));
  const Reg near_one = fma(fma(evaluate(kExp, reduced.r), reduced.r, 1), reduced.r, 1);
  const Reg far = fma(-near_one, power_of_two(reduced.n, x), 1);
  return with_sign_of(abs(select(size >= 1, far, near)), x);
}

Reg cbrt(Reg x) {
  const Reg size = abs(x);
  const Reg guess = exp(log(size) * (1.0 / 3));
  const Reg root = fma(size / (guess * guess) - guess, 1.0 / 3, guess);
  const Reg nonzero = size > 0;
  return select(nonzero & (size < kInfinity), with_sign_of(abs(root), x), x);
}

Reg pow(Reg x, Reg y) {
  const Reg size = abs(x);
  const Reg whole = equal(floor(y), y);
  const Reg half = y * 0.5;
  const Reg odd = whole & not_equal(floor(half), half);
  Reg result = positive_power(size, y);
  result = select(equal(size, 1), select(equal(y, y), 1, y), result);
  result = select(odd, with_sign_of(abs(result), x), result);
  const Reg negative = x < 0;
  const Reg finite_negative = negative & (x > -kInfinity);
  result = select(finite_negative & ~whole, kNaN, result);
  const Reg unit_base = equal(x, 1);
  return select(unit_base | equal(y, 0), 1, result);
}

}  // namespace ferrule::loop::math
