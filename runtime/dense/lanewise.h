/* What C has no operator for, on vectors of numbers and on vectors of doubles that are as wide. */
#ifndef FERRULE_RUNTIME_DENSE_LANEWISE_H
#define FERRULE_RUNTIME_DENSE_LANEWISE_H

#include "scalars.h"

/* The bytes of a vector, if this is GCC and one register of an x86 holds them. */
#if !defined(__clang__) && ((FERRULE_VECTOR_BYTES == 16 && defined(__SSE2__)) || \
                            (FERRULE_VECTOR_BYTES == 32 && defined(__AVX__)) ||  \
                            (FERRULE_VECTOR_BYTES == 64 && defined(__AVX512F__)))
#define GCC_X86_REGISTER FERRULE_VECTOR_BYTES
#else
#define GCC_X86_REGISTER 0
#endif

/* A mask is what a comparison gives. Combine masks with `a & b`, `a | b` and `a & ~b`. */
#if LANES == 1
#define DOUBLES 1
typedef double doubles;
typedef number narrowed_doubles;
typedef int lane_mask;
typedef int double_mask;

INLINED lanes choose(lane_mask mask, lanes a, lanes b) { return mask ? a : b; }
INLINED doubles choose_doubles(double_mask mask, doubles a, doubles b) { return mask ? a : b; }
INLINED int is_any(double_mask mask) { return mask; }
INLINED lanes sizes(lanes x) { return magnitude(x); }
INLINED doubles double_roots(doubles x) { return STANDARD(sqrt)(x); }
INLINED lanes roots(lanes x) { return root(x); }
#else
#define DOUBLES (FERRULE_VECTOR_BYTES / 8)
typedef double doubles __attribute__((vector_size(FERRULE_VECTOR_BYTES)));
typedef number narrowed_doubles __attribute__((vector_size(DOUBLES * FERRULE_REAL_BYTES)));
typedef int64_t double_mask __attribute__((vector_size(FERRULE_VECTOR_BYTES)));
#if FERRULE_REAL_BYTES == 4
typedef integer_lanes lane_mask;
#define ALL_BUT_SIGN INT32_MAX
#else
typedef double_mask lane_mask;
#define ALL_BUT_SIGN INT64_MAX
#endif

INLINED lanes choose(lane_mask mask, lanes a, lanes b) {
  return (lanes)((mask & (lane_mask)a) | (~mask & (lane_mask)b));
}

INLINED doubles choose_doubles(double_mask mask, doubles a, doubles b) {
  return (doubles)((mask & (double_mask)a) | (~mask & (double_mask)b));
}

INLINED int is_any(double_mask mask) {
  int64_t any = 0;
  UNROLLED for (int lane = 0; lane < DOUBLES; ++lane) any |= mask[lane];
  return any != 0;
}

INLINED lanes sizes(lanes x) { return (lanes)((lane_mask)x & ALL_BUT_SIGN); }

/* GCC keeps a loop of roots out of vectors, since each may set `errno`. */
#if __has_builtin(__builtin_elementwise_sqrt)
#define VECTOR_ROOTS(kind, x) __builtin_elementwise_sqrt(x)
#elif GCC_X86_REGISTER == 16
#define VECTOR_ROOTS(kind, x) __builtin_ia32_sqrt##kind(x)
#elif GCC_X86_REGISTER == 32
#define VECTOR_ROOTS(kind, x) __builtin_ia32_sqrt##kind##256(x)
#elif GCC_X86_REGISTER == 64
/* In all lanes, with the current rounding. */
#define VECTOR_ROOTS(kind, x) __builtin_ia32_sqrt##kind##512_mask(x, x, -1, 4)
#endif

INLINED doubles double_roots(doubles x) {
#ifdef VECTOR_ROOTS
  return VECTOR_ROOTS(pd, x);
#else
  UNROLLED for (int lane = 0; lane < DOUBLES; ++lane) x[lane] = STANDARD(sqrt)(x[lane]);
  return x;
#endif
}

INLINED lanes roots(lanes x) {
#if FERRULE_REAL_BYTES == 8
  return double_roots(x);
#elif defined(VECTOR_ROOTS)
  return VECTOR_ROOTS(ps, x);
#else
  UNROLLED for (int lane = 0; lane < LANES; ++lane) x[lane] = root(x[lane]);
  return x;
#endif
}
#endif

INLINED lanes larger_lanes(lanes a, lanes b) { return choose(b > a, b, a); }

/* For a vector that has many uses. GCC would load it again for each. */
INLINED lanes load_once(const number* from) {
  lanes x = load(from);
#if GCC_X86_REGISTER
  __asm__("" : "+v"(x));
#endif
  return x;
}

/* Keeps a product out of a fused multiply-add, which GCC forms across statements too. */
INLINED lanes unfused(lanes product) {
#if LANES > 1 && !defined(__clang__)
  __asm__("" : "+m"(product));
#endif
  return product;
}

INLINED number first_lane(lanes x) {
  number each[LANES];
  store(each, x);
  return each[0];
}

#define OTHER_RUN(i, run) ((i) ^ ((run) % LANES))
INLINED lanes with_runs_exchanged(lanes x, int run) {
  if (run == 8) return SHUFFLE(x, x, OTHER_RUN, 8);
  if (run == 4) return SHUFFLE(x, x, OTHER_RUN, 4);
  if (run == 2) return SHUFFLE(x, x, OTHER_RUN, 2);
  return SHUFFLE(x, x, OTHER_RUN, 1);
}

INLINED number sum_of(lanes x) {
  UNROLLED for (int run = LANES / 2; run > 0; run /= 2) x += with_runs_exchanged(x, run);
  return first_lane(x);
}

INLINED number largest_of(lanes x) {
  UNROLLED for (int run = LANES / 2; run > 0; run /= 2) x = larger_lanes(x, with_runs_exchanged(x, run));
  return first_lane(x);
}

INLINED doubles load_doubles(const double* from) {
  doubles x;
  STANDARD(memcpy)(&x, from, sizeof x);
  return x;
}

INLINED void store_doubles(double* to, doubles x) { STANDARD(memcpy)(to, &x, sizeof x); }

INLINED doubles all_of(double x) {
  const doubles zeros = {0};
  return x - zeros;
}

INLINED doubles double_sizes(doubles x) { return choose_doubles(x < 0, -x, x); }

#endif
