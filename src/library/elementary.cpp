#include "library/elementary.hpp"

#include <numbers>

#include "library/floats.hpp"
#include "library/precision.hpp"
#include "support/error.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

/// Beyond this, adding 1 changes nothing in F64, while the square still fits in F32.
constexpr double kHuge = 0x1p60;
/// Beyond this, exp(x/2) is so large that adding 1 changes nothing, while exp(x) still fits in F32.
constexpr double kSteep = 80;

Value cosine_of_asin(Value x) { return sqrt((1 - x) * (1 + x)); }

/// log1p(excess(x)), where that tends to log(2x).
Value log_of_about_twice(Value x, Value (*excess)(Value)) {
  const Value is_huge = x > kHuge;
  const Value logarithm = log1p(select(is_huge, x, excess(select(is_huge, 2, x))));
  return select(is_huge, logarithm + std::numbers::ln2, logarithm);
}

Value real_asinh(Value x) {
  return odd_extension(x, [](Value size) {
    return log_of_about_twice(size, [](Value a) { return a + a * a / (1 + sqrt(1 + a * a)); });
  });
}

Value real_acosh(Value x) {
  return select(x < 1, kNaN, log_of_about_twice(x, [](Value a) { return a - 1 + sqrt((a - 1) * (a + 1)); }));
}

Value real_atanh(Value x) {
  return odd_extension(x, [](Value a) { return log1p(2 * a / (1 - a)) * 0.5; });
}

Value real_sinh(Value x) {
  return odd_extension(x, [](Value a) {
    const Value is_steep = a > kSteep;
    const Value e = expm1(select(is_steep, a * 0.5, a));
    return select(is_steep, e * 0.5 * e, (e + e / (e + 1)) * 0.5);
  });
}

Value real_cosh(Value x) {
  const Value a = abs(x);
  const Value is_steep = a > kSteep;
  const Value e = exp(select(is_steep, a * 0.5, a));
  return select(is_steep, e * 0.5 * e, e * 0.5 + 0.5 / e);
}

// The complex inverses work in F64. They follow Kahan, "Branch cuts for complex elementary functions".

Parts root(Value re, Value im) { return parts_of(sqrt(complex_of({re, im}))); }

/// An infinite argument gives the angle of a huge one in the same direction.
Parts bounded(const Parts& z) {
  const Value is_unbounded = is_infinite(z.re) | is_infinite(z.im);
  const auto bound = [&](Value x) {
    return select(is_infinite(x), sign(x) * 0x1p1000, select(is_unbounded, x * 0, x));
  };
  return {bound(z.re), bound(z.im)};
}

/// asinh(x), where `x` grows with |z|.
Value growing_part(const Parts& z, Value x) {
  return select(is_infinite(z.re) | is_infinite(z.im), copy_sign(full_like(x, kInfinity), x), real_asinh(x));
}

Parts complex_asin(const Parts& z) {
  const auto [x, y] = bounded(z);
  const Parts a = root(1 - x, -y);
  const Parts b = root(1 + x, y);
  return {atan2(x, a.re * b.re - a.im * b.im), growing_part(z, a.re * b.im - a.im * b.re)};
}

Parts complex_acos(const Parts& z) {
  const auto [x, y] = bounded(z);
  const Parts a = root(1 - x, -y);
  const Parts b = root(1 + x, y);
  return {2 * atan2(a.re, b.re), growing_part(z, b.re * a.im - b.im * a.re)};
}

Parts complex_acosh(const Parts& z) {
  const Parts angle = complex_acos(z);
  return {abs(angle.im), copy_sign(angle.re, z.im)};
}

Parts complex_atanh(const Parts& z) {
  const Value y = z.im;
  const Value size = hypot(z.re, y);
  const Value is_huge = size > kHuge;
  const Value re = odd_extension(z.re, [&](Value x) {
    const Value general = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25;
    const Value above_pole = (std::numbers::ln2 - log(abs(y))) * 0.5;
    const Value far = select(is_infinite(size), 0, x / size / size);
    return select(is_huge, far, select(equal(x, 1) & (abs(y) < 1 / kHuge), above_pole, general));
  });
  const Value im = atan2(2 * y, (1 - z.re) * (1 + z.re) - y * y) * 0.5;
  return {re, select(is_huge & ~is_nan(y), copy_sign(full_like(y, std::numbers::pi / 2), y), im)};
}

Value function_of(std::string name, Value x, Value (*of_real)(Value), Parts (*of_complex)(const Parts&)) {
  if (is_float(x.element())) return widened_composite(std::move(name), {}, x, of_real);
  if (!is_complex(x.element())) fail("{} needs floats or complex numbers, not {}", name, to_string(x.type()));
  return widened_composite(std::move(name), {}, x, [&](Value z) {
    return complex_of(
        converted(of_complex(converted(parts_of(z), ElementType::F64)), real_type(z.element())));
  });
}

}  // namespace

Value asin(Value x) {
  return function_of("asin", x, [](Value a) { return atan2(a, cosine_of_asin(a)); }, complex_asin);
}

Value acos(Value x) {
  return function_of("acos", x, [](Value a) { return atan2(cosine_of_asin(a), a); }, complex_acos);
}

Value atan(Value x) {
  return function_of(
      "atan", x, [](Value a) { return atan2(a, full_like(a, 1)); },
      [](const Parts& z) { return swapped(complex_atanh(swapped(z))); });
}

Value sinh(Value x) {
  return function_of("sinh", x, real_sinh,
                     [](const Parts& z) { return swapped(parts_of(sin(complex_of(swapped(z))))); });
}

Value cosh(Value x) {
  return function_of("cosh", x, real_cosh,
                     [](const Parts& z) { return parts_of(cos(complex_of({-z.im, z.re}))); });
}

Value asinh(Value x) {
  return function_of("asinh", x, real_asinh,
                     [](const Parts& z) { return swapped(complex_asin(swapped(z))); });
}

Value acosh(Value x) { return function_of("acosh", x, real_acosh, complex_acosh); }
Value atanh(Value x) { return function_of("atanh", x, real_atanh, complex_atanh); }

}  // namespace ferrule::library
