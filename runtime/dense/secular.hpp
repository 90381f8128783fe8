// The spectrum of a diagonal matrix with a change of rank one: the roots of 1 + sum z[j]^2 / (d[j] - x), or,
// for singular values, of the same in d^2 and x^2. It works in doubles whatever the matrix's type, a root to
// a lane.
#pragma once

#include "padded.hpp"

namespace ferrule::runtime {
namespace {

#if LANES == 1
using Doubles = double;
using Narrowed = number;
constexpr Index kDoubles = 1;
INLINED Doubles root_of(Doubles x) { return root(x); }
INLINED bool is_any(bool mask) { return mask; }
#else
constexpr Index kDoubles = FERRULE_VECTOR_BYTES / 8;
using Doubles [[gnu::vector_size(FERRULE_VECTOR_BYTES)]] = double;
using Narrowed [[gnu::vector_size(kDoubles * sizeof(number))]] = number;
INLINED Doubles root_of(Doubles x) { return __builtin_elementwise_sqrt(x); }
template <class Mask>
INLINED bool is_any(Mask mask) {
  return __builtin_reduce_or(mask) != 0;
}
#endif

INLINED Doubles doubles_at(const double* from) {
  Doubles x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}
INLINED void put_doubles(double* to, Doubles x) { __builtin_memcpy(to, &x, sizeof x); }
INLINED Doubles all_of(double x) { return x - Doubles{}; }
INLINED Doubles size_of(Doubles x) { return x < 0 ? -x : x; }

/// A root is kept as its distance from the nearer pole, so that its distance from any pole has all its
/// digits.
struct Secular {
  Index count;
  bool in_squares;
  double* poles;  ///< Increasing, distinct, and at most about 1.
  double* weights;
  double* origins;
  double* offsets;  ///< In squares, if the equation is.

  /// How far `pole` lies above `origin`.
  [[gnu::always_inline]] Doubles gap(Doubles pole, Doubles origin) const {
    return in_squares ? (pole - origin) * (pole + origin) : pole - origin;
  }
  double value(Index i) const {
    return in_squares ? root(origins[i] * origins[i] + offsets[i]) : origins[i] + offsets[i];
  }
};

/// Finds the roots above a vector of poles. Each step solves the equation with only the two poles beside the
/// root that has the same value and slopes, or else halves the bracket. Returns whether all converged.
inline bool find_roots(const Secular& s, Index first, double total_weight) {
  constexpr int kMostSteps = 300;
  // A step that is this small, relative to the offset, leaves an error of about its square.
  constexpr double kLastStep = sizeof(number) == 4 ? 1e-5 : 1e-9;
  double each[3][kDoubles];
  for (Index lane = 0; lane < kDoubles; ++lane) {
    const Index i = smaller(first + lane, s.count - 1);
    each[0][lane] = s.poles[i];
    each[1][lane] = s.poles[smaller(i + 1, s.count - 1)];
  }
  const Doubles next = doubles_at(each[1]);
  Doubles origin = doubles_at(each[0]);
  const auto is_last = next == origin;
  const Doubles width = is_last ? all_of(2 * total_weight) : s.gap(next, origin);
  Doubles below{};  // The two poles, and then the bracket, from the origin.
  Doubles above = width;
  Doubles low = below;
  Doubles high = above;
  Doubles offset = width / 2;
  auto is_open = width > 0;
  for (int step = 0; step < kMostSteps && is_any(is_open); ++step) {
    Doubles value = all_of(1);
    Doubles negative{};
    Doubles slope_below{};
    Doubles slope_above{};
    for (Index j = 0; j < s.count; ++j) {
      const Doubles inverse = 1 / (s.gap(all_of(s.poles[j]), origin) - offset);
      const Doubles term = s.weights[j] * inverse;
      const Doubles term_below = term < 0 ? term : Doubles{};
      value += term;
      negative += term_below;
      slope_below += term_below * inverse;
      slope_above += (term - term_below) * inverse;
    }
    if (step == 0) {
      const auto moves = value < 0 && !is_last;
      origin = moves ? next : origin;
      low = below = moves ? -width : below;
      high = above = moves ? Doubles{} : above;
      offset = moves ? -offset : offset;
    }
    low = value < 0 ? offset : low;
    high = value < 0 ? high : offset;
    const Doubles weight_below = (below - offset) * (below - offset) * slope_below;
    const Doubles weight_above = (above - offset) * (above - offset) * slope_above;
    const Doubles constant = value - (below - offset) * slope_below - (above - offset) * slope_above;
    const Doubles linear = constant * (below + above) + weight_below + weight_above;
    const Doubles skew = constant * width - weight_below + weight_above;
    const Doubles radical = root_of(skew * skew + 4 * weight_below * weight_above);
    const Doubles proposed =
        (linear > 0 ? 2 * (weight_below * above + weight_above * below) : linear - radical) /
        (linear > 0 ? linear + radical : 2 * constant);
    const auto is_near = size_of(proposed - offset) <= kLastStep * size_of(offset);
    const auto is_rounding = size_of(value) <= 2 * kEpsilon<double> * (value - 2 * negative);
    const Doubles better = is_near || (proposed > low && proposed < high) ? proposed : (low + high) / 2;
    offset = is_open && !is_rounding ? better : offset;
    is_open = is_open && !is_near && !is_rounding && high - low > 2 * kEpsilon<double> * size_of(offset);
  }
  put_doubles(s.origins + first, origin);
  put_doubles(s.offsets + first, offset);
  return !is_any(is_open);
}

inline bool find_all_roots(const Secular& s) {
  double total_weight = 0;
  for (Index j = 0; j < s.count; ++j) total_weight += s.weights[j];
  bool converged = true;
  for (Index first = 0; first < s.count; first += kDoubles) converged &= find_roots(s, first, total_weight);
  return converged;
}

/// Gives `z` the sizes for which the roots are exact, as Gu and Eisenstat do, which makes the vectors
/// orthogonal. It and `poles` are in any one order, and padded with zeros and with copies of a pole.
inline void fit_weights(const Secular& s, const double* poles, double* z) {
  for (Index j = 0; j < s.count; j += kDoubles) {
    const Doubles own = doubles_at(poles + j);
    Doubles product = all_of(1);
    for (Index i = 0; i < s.count; ++i) {
      const Doubles apart = s.gap(all_of(s.poles[i]), own);
      product *= (s.offsets[i] - s.gap(own, all_of(s.origins[i]))) / (apart == 0 ? all_of(1) : apart);
    }
    const Doubles size = root_of(size_of(product));
    const Doubles given = doubles_at(z + j);
    put_doubles(z + j, given > 0 ? size : given < 0 ? -size : Doubles{});
  }
}

/// The unit vector of root `i`; returns what it was multiplied by.
inline double make_vector(const Secular& s, Index i, const double* poles, const double* z, double* work,
                          number* to) {
  Doubles squares{};
  for (Index j = 0; j < s.count; j += kDoubles) {
    const Doubles entry =
        doubles_at(z + j) / (s.gap(doubles_at(poles + j), all_of(s.origins[i])) - s.offsets[i]);
    squares += entry * entry;
    put_doubles(work + j, entry);
  }
  double each[kDoubles];
  put_doubles(each, squares);
  double total = 0;
  UNROLLED for (const double part : each) total += part;
  const double factor = 1 / root(total);
  for (Index j = 0; j < s.count; j += kDoubles) {
    const Narrowed entry = CONVERT(doubles_at(work + j) * factor, Narrowed);
    __builtin_memcpy(to + j, &entry, sizeof entry);
  }
  return factor;
}

}  // namespace
}  // namespace ferrule::runtime
