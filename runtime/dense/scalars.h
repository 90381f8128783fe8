/* Single numbers, and short lists of them. */
#ifndef FERRULE_RUNTIME_DENSE_SCALARS_H
#define FERRULE_RUNTIME_DENSE_SCALARS_H

#include "../vectors.h"

/* 2^-52 */
#define DOUBLE_EPSILON (1 / 4503599627370496.0)

/* TINY, which is 2^-102 or 2^-969, is small, yet safe to divide by, with room for a factor of EPSILON. */
#if FERRULE_REAL_BYTES == 4
#define EPSILON (1 / 8388608.0f)
#define TINY 1.9721522630525295e-31f
INLINED number root(number x) { return STANDARD(sqrtf)(x); }
INLINED number magnitude(number x) { return STANDARD(fabsf)(x); }
INLINED number with_sign_of(number size, number x) { return STANDARD(copysignf)(size, x); }
#else
#define EPSILON DOUBLE_EPSILON
#define TINY 2.004168360008973e-292
INLINED number root(number x) { return STANDARD(sqrt)(x); }
INLINED number magnitude(number x) { return STANDARD(fabs)(x); }
INLINED number with_sign_of(number size, number x) { return STANDARD(copysign)(size, x); }
#endif

INLINED number not_a_number(void) { return (number)STANDARD(nan)(""); }
INLINED int is_nan(number x) { return x != x; }
INLINED number larger(number a, number b) { return b > a ? b : a; }
INLINED int64_t at_least_zero(int64_t count) { return count > 0 ? count : 0; }

/* Whether a sum of squares has neither overflowed nor lost digits. */
INLINED int is_safe(number squares) { return squares > TINY && squares < 1 / TINY; }

static inline number hypotenuse(number a, number b) {
  const number squares = a * a + b * b;
  if (is_safe(squares)) return root(squares);
  const number unit = larger(magnitude(a), magnitude(b));
  if (unit == 0) return squares;
  return unit * root((a / unit) * (a / unit) + (b / unit) * (b / unit));
}

/* Numbers of about this size give a direction only once they are multiplied by the result, which is exact:
 * subnormals have too few digits. */
INLINED number lift_for(number size) { return size < TINY ? 1 / TINY : 1; }

INLINED void copy_numbers(const number* from, number* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
}

INLINED void fill_numbers(number* x, int64_t count, number value) {
  for (int64_t i = 0; i < count; ++i) x[i] = value;
}

INLINED void scale_numbers(number* x, int64_t count, number factor) {
  for (int64_t i = 0; i < count; ++i) x[i] *= factor;
}

/* NaN if any element is. */
static number largest_size(const number* x, int64_t count) {
  number largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (is_nan(x[i])) return x[i];
    largest = larger(largest, magnitude(x[i]));
  }
  return largest;
}

static number sum_of_squares(const number* x, int64_t count) {
  enum { TOGETHER = 32 / FERRULE_REAL_BYTES };
  number sums[TOGETHER];
  UNROLLED for (int k = 0; k < TOGETHER; ++k) sums[k] = 0;
  int64_t i = 0;
  for (; i + TOGETHER <= count; i += TOGETHER) {
    UNROLLED for (int k = 0; k < TOGETHER; ++k) sums[k] += x[i + k] * x[i + k];
  }
  number sum = 0;
  UNROLLED for (int k = 0; k < TOGETHER; ++k) sum += sums[k];
  for (; i < count; ++i) sum += x[i] * x[i];
  return sum;
}

static number norm_of(const number* x, int64_t count) {
  const number squares = sum_of_squares(x, count);
  if (is_safe(squares)) return root(squares);
  const number unit = largest_size(x, count);
  if (unit == 0) return 0;
  number sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const number square = (x[i] / unit) * (x[i] / unit);
    sum += square;
  }
  return unit * root(sum);
}

#endif
