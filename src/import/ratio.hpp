#pragma once

#include "ir/size.hpp"

namespace ferrule::import {

/// A fraction of sizes, such as scale factors make on the way to an extent. The denominator is positive.
struct Ratio {
  ir::Size numerator;
  ir::Size denominator = 1;

  /// The fraction that was meant by a positive number: 7/10 for the float nearest to 0.7.
  static Ratio near(double factor);

  ir::Size floor() const { return floor_div(numerator, denominator); }
  ir::Size ceil() const { return ceil_div(numerator, denominator); }
  ir::Size truncated() const { return max(floor(), 0) + min(ceil(), 0); }
  ir::Size of(const ir::Size& extent) const { return floor_div(extent * numerator, denominator); }
};

Ratio add(const Ratio& a, const Ratio& b);
Ratio negate(const Ratio& x);
inline Ratio subtract(const Ratio& a, const Ratio& b) { return add(a, negate(b)); }
Ratio multiply(const Ratio& a, const Ratio& b);
/// Fails if `b` may be negative.
Ratio divide(const Ratio& a, const Ratio& b);

}  // namespace ferrule::import
