/* The spectrum of a diagonal matrix with a change of rank one: the roots of 1 + sum z[j]^2 / (d[j] - x), or,
 * for singular values, of the same in d^2 and x^2. It works in doubles whatever the matrix's type, a root to
 * a lane. */
#ifndef FERRULE_RUNTIME_DENSE_SECULAR_H
#define FERRULE_RUNTIME_DENSE_SECULAR_H

#include "padded.h"

/* A root is kept as its distance from the nearer pole, so that its distance from any pole has all its
 * digits. */
typedef struct {
  int64_t count;
  int in_squares;
  double* poles; /* Increasing, distinct, and at most about 1. */
  double* weights;
  double* origins;
  double* offsets; /* In squares, if the equation is. */
} secular;

INLINED secular take_secular(scratch* room, int64_t count, int in_squares) {
  secular s;
  s.count = count;
  s.in_squares = in_squares;
  s.poles = take_doubles(room, count);
  s.weights = take_doubles(room, count);
  s.origins = take_doubles(room, count);
  s.offsets = take_doubles(room, count);
  return s;
}

/* How far `pole` lies above `origin`. */
INLINED doubles gap_between(const secular* s, doubles pole, doubles origin) {
  return s->in_squares ? (pole - origin) * (pole + origin) : pole - origin;
}

INLINED double value_of_root(const secular* s, int64_t i) {
  return s->in_squares ? STANDARD(sqrt)(s->origins[i] * s->origins[i] + s->offsets[i])
                       : s->origins[i] + s->offsets[i];
}

/* Lanes past the last pole repeat it. */
INLINED doubles poles_from(const secular* s, int64_t first) {
  double each[DOUBLES];
  for (int lane = 0; lane < DOUBLES; ++lane) each[lane] = s->poles[lesser(first + lane, s->count - 1)];
  return load_doubles(each);
}

/* The equation's left side at a point. */
typedef struct {
  doubles value;
  doubles negative;    /* The sum of the terms of the poles below the point. */
  doubles slope_below; /* That sum's slope. */
  doubles slope_above;
} secular_sums;

INLINED secular_sums sums_at(const secular* s, doubles origin, doubles offset) {
  secular_sums sums = {all_of(1), all_of(0), all_of(0), all_of(0)};
  for (int64_t j = 0; j < s->count; ++j) {
    const doubles inverse = 1 / (gap_between(s, all_of(s->poles[j]), origin) - offset);
    const doubles term = s->weights[j] * inverse;
    const doubles term_below = choose_doubles(term < 0, term, all_of(0));
    sums.value += term;
    sums.negative += term_below;
    sums.slope_below += term_below * inverse;
    sums.slope_above += (term - term_below) * inverse;
  }
  return sums;
}

/* The root of the equation that has poles only at `below` and `above`, which are `width` apart, and has the
 * same value and slopes at `offset`. */
INLINED doubles root_of_two_poles(secular_sums sums, doubles offset, doubles below, doubles above,
                                  doubles width) {
  const doubles weight_below = (below - offset) * (below - offset) * sums.slope_below;
  const doubles weight_above = (above - offset) * (above - offset) * sums.slope_above;
  const doubles constant =
      sums.value - (below - offset) * sums.slope_below - (above - offset) * sums.slope_above;
  const doubles linear = constant * (below + above) + weight_below + weight_above;
  const doubles skew = constant * width - weight_below + weight_above;
  const doubles radical = double_roots(skew * skew + 4 * weight_below * weight_above);
  return choose_doubles(linear > 0, 2 * (weight_below * above + weight_above * below), linear - radical) /
         choose_doubles(linear > 0, linear + radical, 2 * constant);
}

/* Finds the roots above a vector of poles. Each step solves the equation with only the two poles beside the
 * root, or else halves the bracket. Returns whether all converged. */
static int find_roots(const secular* s, int64_t first, double total_weight) {
  enum { MOST_STEPS = 300 };
  /* A step that is this small, relative to the offset, leaves an error of about its square. */
  const double last_step = FERRULE_REAL_BYTES == 4 ? 1e-5 : 1e-9;
  const doubles next = poles_from(s, first + 1);
  doubles origin = poles_from(s, first);
  const double_mask is_last = next == origin;
  const doubles width = choose_doubles(is_last, all_of(2 * total_weight), gap_between(s, next, origin));
  doubles below = all_of(0); /* The two poles, and then the bracket, from the origin. */
  doubles above = width;
  doubles low = below;
  doubles high = above;
  doubles offset = width / 2;
  double_mask is_open = width > 0;
  for (int step = 0; step < MOST_STEPS && is_any(is_open); ++step) {
    const secular_sums sums = sums_at(s, origin, offset);
    const double_mask is_low = sums.value < 0;
    if (step == 0) {
      const double_mask moves = is_low & ~is_last;
      origin = choose_doubles(moves, next, origin);
      low = below = choose_doubles(moves, -width, below);
      high = above = choose_doubles(moves, all_of(0), above);
      offset = choose_doubles(moves, -offset, offset);
    }
    low = choose_doubles(is_low, offset, low);
    high = choose_doubles(is_low, high, offset);
    const doubles proposed = root_of_two_poles(sums, offset, below, above, width);
    const double_mask is_near = double_sizes(proposed - offset) <= last_step * double_sizes(offset);
    const double_mask is_rounding =
        double_sizes(sums.value) <= 2 * DOUBLE_EPSILON * (sums.value - 2 * sums.negative);
    const double_mask is_inside = (proposed > low) & (proposed < high);
    const doubles better = choose_doubles(is_near | is_inside, proposed, (low + high) / 2);
    offset = choose_doubles(is_open & ~is_rounding, better, offset);
    const double_mask is_wide = high - low > 2 * DOUBLE_EPSILON * double_sizes(offset);
    is_open &= is_wide & ~is_near & ~is_rounding;
  }
  store_doubles(s->origins + first, origin);
  store_doubles(s->offsets + first, offset);
  return !is_any(is_open);
}

static int find_all_roots(const secular* s) {
  double total_weight = 0;
  for (int64_t j = 0; j < s->count; ++j) total_weight += s->weights[j];
  int converged = 1;
  for (int64_t first = 0; first < s->count; first += DOUBLES) converged &= find_roots(s, first, total_weight);
  return converged;
}

/* Gives `z` the sizes for which the roots are exact, as Gu and Eisenstat do, which makes the vectors
 * orthogonal. It and `poles` are in any one order, and padded with zeros and with copies of a pole. */
static void fit_weights(const secular* s, const double* poles, double* z) {
  for (int64_t j = 0; j < s->count; j += DOUBLES) {
    const doubles own = load_doubles(poles + j);
    doubles product = all_of(1);
    for (int64_t i = 0; i < s->count; ++i) {
      const doubles apart = gap_between(s, all_of(s->poles[i]), own);
      product *= (s->offsets[i] - gap_between(s, own, all_of(s->origins[i]))) /
                 choose_doubles(apart == 0, all_of(1), apart);
    }
    const doubles size = double_roots(double_sizes(product));
    const doubles given = load_doubles(z + j);
    store_doubles(z + j, choose_doubles(given > 0, size, choose_doubles(given < 0, -size, all_of(0))));
  }
}

/* The unit vector of root `i`; returns what it was multiplied by. */
static double make_vector(const secular* s, int64_t i, const double* poles, const double* z, double* work,
                          number* to) {
  const doubles origin = all_of(s->origins[i]);
  const doubles offset = all_of(s->offsets[i]);
  doubles squares = all_of(0);
  for (int64_t j = 0; j < s->count; j += DOUBLES) {
    const doubles entry = load_doubles(z + j) / (gap_between(s, load_doubles(poles + j), origin) - offset);
    squares += entry * entry;
    store_doubles(work + j, entry);
  }
  double each[DOUBLES];
  store_doubles(each, squares);
  double total = 0;
  UNROLLED for (int lane = 0; lane < DOUBLES; ++lane) total += each[lane];
  const double factor = 1 / STANDARD(sqrt)(total);
  for (int64_t j = 0; j < s->count; j += DOUBLES) {
    const narrowed_doubles entry = CONVERT(load_doubles(work + j) * factor, narrowed_doubles);
    STANDARD(memcpy)(to + j, &entry, sizeof entry);
  }
  return factor;
}

#endif
