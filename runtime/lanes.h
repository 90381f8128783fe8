/* Vectors for the routines that order and select. Where there are none, or FERRULE_ONE_LANE is defined, a
 * vector is one scalar, so a loop has one text: operators apply lane by lane. A true lane of a comparison is
 * odd. */
#ifndef FERRULE_RUNTIME_LANES_H
#define FERRULE_RUNTIME_LANES_H

#include "portable.h"

#if !FERRULE_GNU || defined(FERRULE_ONE_LANE) || !(defined(__x86_64__) || defined(__aarch64__))
#define LANES 1
#elif defined(__clang__)
#define LANES (__clang_major__ >= 17 ? 16 : 1)
#else
/* GCC compares a vector that is wider than a register lane by lane. */
#define LANES (__GNUC__ >= 12 ? 4 : 1)
#endif

/* SPLAT has a scalar in all lanes, and CHOOSE is `?:` in each. Bit `i` of TRUE_LANES is set if lane `i` of
 * the comparison is true. */
#if LANES == 1
#define LANES_OF(type) type
#define SPLAT(type, value) ((type)(value))
#define CHOOSE(comparison, a, b) ((comparison) ? (a) : (b))
#define TRUE_LANES(comparison) ((uint64_t)(comparison))
#elif defined(__clang__)
#define LANES_OF(type) type __attribute__((ext_vector_type(LANES), aligned(sizeof(type)), may_alias))
#define SPLAT(type, value) ((type)(value))
#define CHOOSE(comparison, a, b) ((comparison) ? (a) : (b))
#ifdef __cplusplus
typedef bool lane_flags __attribute__((ext_vector_type(LANES)));
#else
typedef _Bool lane_flags __attribute__((ext_vector_type(LANES)));
#endif
#define TRUE_LANES(comparison) \
  ((uint64_t)__builtin_bit_cast(uint16_t, __builtin_convertvector(comparison, lane_flags)))
#else
#define LANES_OF(type) \
  type __attribute__((vector_size(LANES * sizeof(type)), aligned(sizeof(type)), may_alias))
#define SPLAT(type, value) (__extension__(type){value, value, value, value})
#define CHOOSE(comparison, a, b)                                        \
  ((__typeof__((a) + 0))(((comparison) & (__typeof__(comparison))(a)) | \
                         (~(comparison) & (__typeof__(comparison))(b))))
#define TRUE_LANES(comparison) true_lanes(__builtin_convertvector(comparison, integer_lanes))
#endif

#if LANES == 1
#define UNROLLED_BY_FOUR
#else
#define UNROLLED_BY_FOUR _Pragma("GCC unroll 4")
#endif

typedef LANES_OF(int32_t) integer_lanes;

#if LANES == 4
INLINED uint64_t true_lanes(integer_lanes comparison) {
#ifdef __x86_64__
  typedef float signs __attribute__((vector_size(16)));
  return (uint64_t)__builtin_ia32_movmskps((signs)comparison);
#else
  return (uint64_t)((comparison[0] & 1) | (comparison[1] & 2) | (comparison[2] & 4) | (comparison[3] & 8));
#endif
}
#endif

/* A search tests so many elements at once, as the bits of a word, and then visits those that are set. */
enum { SEARCH_WIDTH = 64 };

/* `bits` is not 0. */
INLINED int lowest_bit(uint64_t bits) {
#if FERRULE_GNU
  return __builtin_ctzll(bits);
#else
  int position = 0;
  while (!(bits >> position & 1)) ++position;
  return position;
#endif
}

INLINED int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

#endif
