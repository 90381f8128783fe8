/* Real numbers of FERRULE_REAL_BYTES, and lists and column-major matrices of them. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_REALS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_REALS_H

#include "../portable.h"

/* TINY is small, yet safe to divide by, with room for a factor of EPSILON. */
#if FERRULE_REAL_BYTES == 4
typedef float real;
#define EPSILON 1.1920928955078125e-07F /* 2^-23 */
#define TINY 1.9721522630525295e-31F    /* 2^-102 */
INLINED real root(real x) { return STANDARD(sqrtf)(x); }
INLINED real magnitude(real x) { return STANDARD(fabsf)(x); }
INLINED real with_sign_of(real size, real x) { return STANDARD(copysignf)(size, x); }
#else
typedef double real;
#define EPSILON 2.220446049250313e-16 /* 2^-52 */
#define TINY 2.004168360008973e-292   /* 2^-969 */
INLINED real root(real x) { return STANDARD(sqrt)(x); }
INLINED real magnitude(real x) { return STANDARD(fabs)(x); }
INLINED real with_sign_of(real size, real x) { return STANDARD(copysign)(size, x); }
#endif

INLINED int64_t lesser(int64_t a, int64_t b) { return b < a ? b : a; }
INLINED real larger(real a, real b) { return b > a ? b : a; }
INLINED int is_nan(real x) { return STANDARD(isnan)(x); }
/* Whether a size is far from both ends of the range. */
INLINED int is_moderate(real size) { return size > TINY && size < 1 / TINY; }

#define EXCHANGE(type, a, b) \
  do {                       \
    const type kept = (a);   \
    (a) = (b);               \
    (b) = kept;              \
  } while (0)

static real hypotenuse(real a, real b) {
  const real squares = a * a + b * b;
  if (is_moderate(squares)) return root(squares);
  const real unit = larger(magnitude(a), magnitude(b));
  if (unit == 0) return squares;
  return unit * root((a / unit) * (a / unit) + (b / unit) * (b / unit));
}

/* Numbers of about this size give a direction only once they are multiplied by the result, which is exact:
 * subnormals have too few digits. */
INLINED real lift_for(real size) { return size < TINY ? 1 / TINY : 1; }

static void scale_reals(int64_t count, real factor, real* x) {
  for (int64_t i = 0; i < count; ++i) x[i] *= factor;
}

/* NaN if one is. */
static real largest_magnitude(int64_t count, const real* x) {
  real largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (is_nan(x[i])) return x[i];
    largest = larger(largest, magnitude(x[i]));
  }
  return largest;
}

/* The length of `count` numbers of one or two `parts` each, whose `squares` may have left the range. */
INLINED real norm_from(real squares, int64_t count, int parts, const real* x) {
  if (is_moderate(squares)) return root(squares);
  const real unit = largest_magnitude(count * parts, x);
  if (unit == 0) return 0;
  real sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const real re = x[i * parts] / unit;
    const real im = parts == 2 ? x[i * parts + 1] / unit : 0;
    sum += re * re + im * im;
  }
  return unit * root(sum);
}

typedef struct {
  real* data;
  int64_t rows, columns, stride;
} real_matrix;

/* An element's address, and the element, in a real or a complex matrix. */
#define AT(a, row, column) ((a).data + (column) * (a).stride + (row))
#define ELEMENT(a, row, column) (*AT(a, row, column))

#endif
