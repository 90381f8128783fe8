// Functions of angles, and the remainder.
#include <cmath>
#include <limits>
#include <numbers>

#include "loop/math/coefficients.hpp"
#include "loop/math/functions.hpp"

namespace ferrule::loop::math {
namespace {

using std::numbers::pi;

/// pi/2 as a sum of three numbers of x's type.
std::array<double, 3> half_pi(Reg x) {
  if (is_single(x)) return {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  return {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
}

}  // namespace

SineAndCosine sin_cos(Reg x) {
  // |x| = quadrant pi/2 + r
  const Reg size = abs(x);
  const Rounded turns = round_product(size, 2 / pi);
  Reg r = size;
  for (const double part : half_pi(x)) r = fma(turns.real, -part, r);
  const Reg huge = size > (is_single(x) ? 0x1p16 : 0x1p40);
  const Reg kept = select(huge, size, r);
  loop::Regs reduced{kept, turns.integer};
  if (!needs_builtin(x)) reduced = mend_rare_lanes(huge, reduced, "ferrule_reduce_angles");
  r = reduced[0];
  const Reg quadrant = reduced[1];

  const Reg z = r * r;
  const Reg cube = z * r;
  const Reg sine = fma(evaluate(kSin, z), cube, r);
  const Reg cosine = fma(evaluate(kCos, z), z, 1);
  const Reg swapped = not_equal(quadrant & 1, 0);
  const auto negated_in_lower_half = [&](Reg value, Reg turn) {
    const Reg sign = (turn & 2) << (bit_width(x.element()) - 2);
    return bits_of(value) ^ sign;
  };
  const Reg sine_bits = negated_in_lower_half(select(swapped, cosine, sine), quadrant);
  const Reg unsigned_cosine = select(swapped, sine, cosine);
  const SineAndCosine both{bitcast(sine_bits ^ sign_bit(x), x.element()),
                           bitcast(negated_in_lower_half(unsigned_cosine, quadrant + 1), x.element())};
  if (!needs_builtin(x)) return both;
  return {rarely_builtin(huge, both.sine, "sin", {x}), rarely_builtin(huge, both.cosine, "cos", {x})};
}

Reg atan2(Reg y, Reg x) {
  const Reg rise = abs(y);
  const Reg run = abs(x);
  const Reg steep = rise > run;
  const Reg smaller = select(steep, run, rise);
  const Reg larger = select(steep, rise, run);
  // 0/0 counts as 0, and infinity/infinity as 1.
  const Reg tie = convert(larger > 0, x.element());
  const Reg quotient = smaller / larger;
  const Reg t = select(equal(rise, run), tie, quotient);
  const Reg z = t * t;
  const Reg cube = z * t;
  Reg angle = fma(evaluate(kAtan, z), cube, t);
  const std::array<double, 3> right = half_pi(x);
  angle = select(steep, right[0] - (angle - right[1]), angle);
  const Reg mirrored = 2 * right[0] - (angle - 2 * right[1]);
  return with_sign_of(abs(select(bits_of(x) < 0, mirrored, angle)), y);
}

Reg fmod(Reg x, Reg y) {
  const Reg dividend = abs(x);
  const Reg divisor = abs(y);
  // A quotient that fits the significand is right, or one too large; either way the remainder is exact.
  const Reg quotient = floor(dividend / divisor);
  const Reg first = fma(-quotient, divisor, dividend);
  const Reg second = fma(1 - quotient, divisor, dividend);
  Reg rest = select(first < 0, second, first);
  rest = select(dividend < divisor, dividend, rest);
  const Reg huge = quotient >= std::ldexp(1.0, fraction_bits(x));
  rest = needs_builtin(x)
             ? rarely_builtin(huge, rest, "fmod", {dividend, divisor})
             : mend_rare_lanes(huge, {select(huge, dividend, rest), divisor}, "ferrule_remainders")[0];
  return with_sign_of(abs(rest), x);
}

}  // namespace ferrule::loop::math
