/* Vectors for the routines that are written in C. Where there are none, a vector is one scalar, so a loop has
 * one text: operators, casts from a scalar, and `?:` apply lane by lane. A true lane of a comparison is odd.
 */
#pragma once

#include <stdint.h>

/* A function without the routines' prefix would be compiled for the oldest CPU, so none may be left. */
#ifdef __GNUC__
#define HELPER static inline __attribute__((always_inline, unused))
#else
#define HELPER static inline
#endif

#if defined(__clang__) && __clang_major__ >= 17 && (defined(__x86_64__) || defined(__aarch64__)) && \
    !defined(FERRULE_ONE_LANE)
#define LANES 16
#define LANES_OF(type) type __attribute__((ext_vector_type(LANES), aligned(sizeof(type)), may_alias))
typedef _Bool lane_flags __attribute__((ext_vector_type(LANES)));
/* Bit `i` is set if lane `i` of the comparison is true. */
#define TRUE_LANES(comparison) \
  ((uint64_t)__builtin_bit_cast(uint16_t, __builtin_convertvector(comparison, lane_flags)))
#define UNROLLED _Pragma("unroll 4")
#else
#define LANES 1
#define LANES_OF(type) type
#define TRUE_LANES(comparison) ((uint64_t)(comparison))
#define UNROLLED
#endif

typedef LANES_OF(int32_t) integer_lanes;

/* A search tests so many elements at once, as the bits of a word, and then visits those that are set. */
enum { SEARCH_WIDTH = 64 };

/* `bits` is not 0. */
HELPER int lowest_bit(uint64_t bits) {
#ifdef __GNUC__
  return __builtin_ctzll(bits);
#else
  int position = 0;
  while (!(bits >> position & 1)) ++position;
  return position;
#endif
}

HELPER int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
