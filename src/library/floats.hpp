// Exact operations on the representation of floats, and the pieces that formulas share.
#pragma once

#include <limits>

#include "ir/builder.hpp"

namespace ferrule::library {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// True for -0 too.
ir::Value sign_bit(ir::Value x);
inline ir::Value is_infinite(ir::Value x) { return equal(abs(x), kInfinity); }
inline ir::Value is_finite(ir::Value x) { return abs(x) < kInfinity; }
inline ir::Value negated_if(ir::Value condition, ir::Value x) { return select(condition, -x, x); }
inline ir::Value copy_sign(ir::Value x, ir::Value source) { return negated_if(sign_bit(source), abs(x)); }
/// The odd function that is `positive_half` from +0 up. Unlike `abs` and `sign`, this keeps the slope at 0.
ir::Value odd_extension(ir::Value x, const std::function<ir::Value(ir::Value)>& positive_half);

/// C's `nextafter`.
ir::Value next_after(ir::Value x, ir::Value towards);
/// The leading half of the digits of an F32 or F64, whose square is exact.
ir::Value leading_half(ir::Value x);
/// C's `hypot`, for F32 and F64.
ir::Value hypot(ir::Value x, ir::Value y);
inline ir::Value atan2(ir::Value y, ir::Value x) { return binary(ir::BinaryOp::Atan2, y, x); }
/// With the coefficients from the constant term up.
ir::Value polynomial(ir::Value x, const std::vector<double>& coefficients);

/// The real and the imaginary part of a complex value.
struct Parts {
  ir::Value re;
  ir::Value im;
};

inline Parts parts_of(ir::Value z) { return {unary(ir::UnaryOp::Real, z), unary(ir::UnaryOp::Imag, z)}; }
inline ir::Value complex_of(const Parts& z) { return binary(ir::BinaryOp::Complex, z.re, z.im); }
/// `i*conj(z)`, which turns a circular function into its hyperbolic twin.
inline Parts swapped(const Parts& z) { return {z.im, z.re}; }
inline Parts converted(const Parts& z, ElementType to) { return {convert(z.re, to), convert(z.im, to)}; }
inline Parts product(const Parts& a, const Parts& b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

}  // namespace ferrule::library
