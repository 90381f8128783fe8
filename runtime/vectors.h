/* Vectors, for the routines that are built once for each real type and each width of vector.
 *
 * The build defines FERRULE_REAL_BYTES and FERRULE_VECTOR_BYTES. A width of 0 is strict C99, with one lane;
 * any other uses the vector types of GCC and Clang. */
#ifndef FERRULE_RUNTIME_VECTORS_H
#define FERRULE_RUNTIME_VECTORS_H

#include "portable.h"

#if FERRULE_REAL_BYTES == 4
typedef float number;
#define NUMBER_NAME f32
#else
typedef double number;
#define NUMBER_NAME f64
#endif

#define SPELL_ROUTINE(name, type, bytes) ferrule_routine_##name##_##type##_v##bytes
#define NAME_ROUTINE(name, type, bytes) SPELL_ROUTINE(name, type, bytes)
/* The head of a routine. It solves `count` problems, whose arrays lie one after another. */
#define ROUTINE(name)                                                           \
  FERRULE_CALLED int64_t NAME_ROUTINE(name, NUMBER_NAME, FERRULE_VECTOR_BYTES)( \
      void* const* arrays, int64_t m, int64_t n, int64_t option, int64_t count)

#if FERRULE_VECTOR_BYTES == 0
#define LANES 1
typedef number lanes;
typedef number unaligned_lanes;
typedef int32_t integer_lanes;
#define CONVERT(value, type) ((type)(value))
#define EACH_LANE(F, x) F(0, x)
#else
#define LANES (FERRULE_VECTOR_BYTES / FERRULE_REAL_BYTES)
typedef number lanes __attribute__((vector_size(FERRULE_VECTOR_BYTES)));
typedef number unaligned_lanes __attribute__((vector_size(FERRULE_VECTOR_BYTES), aligned(sizeof(number))));
typedef int32_t integer_lanes __attribute__((vector_size(4 * LANES)));
#define CONVERT(value, type) __builtin_convertvector(value, type)
#define FOUR_LANES(F, x, i) F(i, x), F(i + 1, x), F(i + 2, x), F(i + 3, x)
#if LANES == 2
#define EACH_LANE(F, x) F(0, x), F(1, x)
#elif LANES == 4
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0)
#elif LANES == 8
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4)
#else
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4), FOUR_LANES(F, x, 8), FOUR_LANES(F, x, 12)
#endif
#endif

/* Which lane of two vectors, counted through both, each lane of a shuffle takes. */
#define COUNTING(i, first) ((first) + (i))
#define BACKWARDS(i, last) ((last) - (i))
#define EVERY_OTHER(i, first) (2 * (i) + (first))
#define IN_TURNS(i, first) ((i) / 2 + (i) % 2 * LANES + (first))
#define FIRST_RUNS(i, run) ((i) & (run) ? LANES + (i) - (run) : (i))
#define SECOND_RUNS(i, run) ((i) & (run) ? LANES + (i) : (i) + (run))
#if LANES == 1
#define SHUFFLE(a, b, F, x) (F(0, x) == 0 ? (a) : (b))
#else
#define SHUFFLE(a, b, F, x) __builtin_shufflevector(a, b, EACH_LANE(F, x))
#endif

INLINED int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
INLINED int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) & -unit; }
/* For a small count. A 32-bit CPU would need a library to convert all 64 bits. */
INLINED number as_number(int64_t count) { return (number)(int32_t)count; }

INLINED lanes load(const number* from) { return *(const unaligned_lanes*)from; }
INLINED void store(number* to, lanes value) { *(unaligned_lanes*)to = value; }

INLINED lanes splat(number value) {
  const lanes zeros = {0};
  return value - zeros;
}

INLINED integer_lanes lane_numbers(void) {
  const integer_lanes numbers = {EACH_LANE(COUNTING, 0)};
  return numbers;
}

INLINED lanes reversed(lanes x) { return SHUFFLE(x, x, BACKWARDS, LANES - 1); }

/* a b + c, rounded once where the CPU can. */
INLINED lanes multiply_add(lanes a, lanes b, lanes c) {
#if FERRULE_GNU && (!defined(FERRULE_SOURCE) || defined(FERRULE_MAY_FUSE)) && defined(__arm__) && \
    defined(__ARM_FEATURE_FMA) && FERRULE_REAL_BYTES == 4 && LANES == 1
  return __builtin_fmaf(a, b, c); /* LLVM would rather round twice on a Cortex-M. */
#else
  return a * b + c;
#endif
}

#define EXCHANGE_RUNS(square, run)                                               \
  UNROLLED for (int i = 0; i < LANES; ++i) {                                     \
    if (i & (run)) continue;                                                     \
    const lanes upper = (square)[i];                                             \
    (square)[i] = SHUFFLE(upper, (square)[i + (run)], FIRST_RUNS, run);          \
    (square)[i + (run)] = SHUFFLE(upper, (square)[i + (run)], SECOND_RUNS, run); \
  }

INLINED void transpose_square(lanes* square) {
  (void)square;
#if LANES > 8
  EXCHANGE_RUNS(square, 8)
#endif
#if LANES > 4
  EXCHANGE_RUNS(square, 4)
#endif
#if LANES > 2
  EXCHANGE_RUNS(square, 2)
#endif
#if LANES > 1
  EXCHANGE_RUNS(square, 1)
#endif
}

/* So few elements at the end of a row move faster one by one than as a square. */
#define FEW_ELEMENTS (LANES / 8)

/* Whether whole vectors of the first rows stay inside rows that lie end to end. */
INLINED int can_run_over(int64_t stride, int64_t rows, int64_t length) {
  return stride == length && (rows - LANES + 1) * stride >= LANES;
}

/* Lane `l` of the vector at `to + i * step` becomes `from[l * stride + i]`, for each `i` below `length`.
 * Lanes from `rows` on repeat the last row. */
OUT_OF_LINE void rows_to_lanes(const number* from, int64_t stride, int64_t rows, int64_t length, number* to,
                               int64_t step) {
  const int64_t last = (rows - 1) * stride;
  int64_t i = 0;
  const int in_squares = LANES > 1 && (length >= LANES || can_run_over(stride, rows, length));
  for (; in_squares && i + FEW_ELEMENTS < length; i += LANES) {
    lanes square[LANES];
    if (length >= LANES) i = lesser(i, length - LANES);
    UNROLLED for (int l = 0; l < LANES; ++l) square[l] = load(from + i + lesser(l * stride, last));
    transpose_square(square);
    number* place = to + i * step;
    UNROLLED for (int l = 0; l < LANES; ++l, place += step) {
      if (l < length) store(place, square[l]);
    }
  }
  for (; i < length; ++i) {
    for (int l = 0; l < LANES; ++l) to[i * step + l] = from[i + lesser(l * stride, last)];
  }
}

/* The inverse, for the first `rows` lanes. It may leave anything in later rows. */
OUT_OF_LINE void lanes_to_rows(const number* from, int64_t step, int64_t length, number* to, int64_t stride,
                               int64_t rows) {
  int64_t i = 0;
  const int in_squares = LANES > 1 && (length >= LANES || can_run_over(stride, rows, length));
  for (; in_squares && i + FEW_ELEMENTS < length; i += LANES) {
    lanes square[LANES];
    if (length >= LANES) i = lesser(i, length - LANES);
    UNROLLED for (int l = 0; l < LANES; ++l) square[l] = load(from + (i + lesser(l, length - 1)) * step);
    transpose_square(square);
    number* place = to + i;
    UNROLLED for (int l = 0; l < LANES; ++l, place += stride) {
      if (l < rows) store(place, square[l]);
    }
  }
  for (; i < length; ++i) {
    for (int64_t l = 0; l < lesser(rows, LANES); ++l) to[l * stride + i] = from[i * step + l];
  }
}

#endif
