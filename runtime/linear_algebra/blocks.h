/* Blocks of 32 bytes of reals, and the loops over real lists that are made of them. */
#ifndef FERRULE_RUNTIME_LINEAR_ALGEBRA_BLOCKS_H
#define FERRULE_RUNTIME_LINEAR_ALGEBRA_BLOCKS_H

#include "reals.h"

/* A block is in pieces, and rounds the same whatever they are. Clang splits a vector or keeps it whole as the
 * target allows; GCC would keep one that is wider than a register in memory. */
#if !FERRULE_GNU
#define PIECE_BYTES FERRULE_REAL_BYTES
#elif defined(__clang__) || defined(__AVX__)
#define PIECE_BYTES 32
#else
#define PIECE_BYTES 16
#endif
#define PIECE_LENGTH (PIECE_BYTES / FERRULE_REAL_BYTES)

enum { BLOCK_LENGTH = 32 / FERRULE_REAL_BYTES, PIECES = 32 / PIECE_BYTES };

#if FERRULE_GNU
typedef real piece __attribute__((vector_size(PIECE_BYTES)));
#define LANE(x, i) (x).pieces[(i) / PIECE_LENGTH][(i) % PIECE_LENGTH]
#else
typedef real piece;
#define LANE(x, i) (x).pieces[i]
#endif

typedef struct {
  piece pieces[PIECES];
} block;

INLINED block load_block(const void* from) {
  block x;
  UNROLLED for (int i = 0; i < PIECES; ++i) {
    STANDARD(memcpy)(x.pieces + i, (const char*)from + i * PIECE_BYTES, PIECE_BYTES);
  }
  return x;
}

INLINED void store_block(void* to, block x) {
  UNROLLED for (int i = 0; i < PIECES; ++i) {
    STANDARD(memcpy)((char*)to + i * PIECE_BYTES, x.pieces + i, PIECE_BYTES);
  }
}

INLINED block block_splat(real value) {
  const piece zeros = {0};
  block x;
  UNROLLED for (int i = 0; i < PIECES; ++i) x.pieces[i] = value - zeros;
  return x;
}

INLINED block block_subtract(block a, block b) {
  UNROLLED for (int i = 0; i < PIECES; ++i) a.pieces[i] -= b.pieces[i];
  return a;
}

INLINED block block_times(block a, block b) {
  UNROLLED for (int i = 0; i < PIECES; ++i) a.pieces[i] *= b.pieces[i];
  return a;
}

INLINED block block_plus_product(block a, block b, block c) {
  UNROLLED for (int i = 0; i < PIECES; ++i) a.pieces[i] += b.pieces[i] * c.pieces[i];
  return a;
}

/* Taken as complex numbers, each times i. Compilers make a shuffle of such a list of lanes. */
INLINED block block_times_i(block x) {
  block turned;
  UNROLLED for (int i = 0; i < PIECES; ++i) {
    const piece plus = x.pieces[i], minus = -plus;
#if PIECE_LENGTH == 1
    turned.pieces[i ^ 1] = i % 2 == 0 ? plus : minus;
#else
#if PIECE_LENGTH == 2
    const piece pairs = {minus[1], plus[0]};
#elif PIECE_LENGTH == 4
    const piece pairs = {minus[1], plus[0], minus[3], plus[2]};
#else
    const piece pairs = {minus[1], plus[0], minus[3], plus[2], minus[5], plus[4], minus[7], plus[6]};
#endif
    turned.pieces[i] = pairs;
#endif
  }
  return turned;
}

INLINED real block_total(block x) {
  real sum = 0;
  UNROLLED for (int i = 0; i < BLOCK_LENGTH; ++i) sum += LANE(x, i);
  return sum;
}

/* Whether the next elements go as a block, in a loop that rounds the same either way. */
INLINED int takes_block(int64_t i, int64_t count) { return FERRULE_GNU && i + BLOCK_LENGTH <= count; }

/* y += factor x */
static inline void real_add_multiple(int64_t count, real factor, const real* x, real* y) {
  int64_t i = 0;
  for (; takes_block(i, count); i += BLOCK_LENGTH)
    store_block(y + i, block_plus_product(load_block(y + i), block_splat(factor), load_block(x + i)));
  for (; i < count; ++i) y[i] += factor * x[i];
}

static inline real real_inner_product(int64_t count, const real* x, const real* y) {
  int64_t i = 0;
  block sums = block_splat(0);
  for (; i + BLOCK_LENGTH <= count; i += BLOCK_LENGTH)
    sums = block_plus_product(sums, load_block(x + i), load_block(y + i));
  real sum = block_total(sums);
  for (; i < count; ++i) sum += x[i] * y[i];
  return sum;
}

/* (x, y) = (c x + s y, c y - s x) */
static inline void rotate_reals(int64_t count, real* x, real* y, real c, real s) {
  int64_t i = 0;
  for (; takes_block(i, count); i += BLOCK_LENGTH) {
    const block first = load_block(x + i);
    const block second = load_block(y + i);
    store_block(x + i, block_plus_product(block_times(block_splat(s), second), block_splat(c), first));
    store_block(y + i, block_plus_product(block_times(block_splat(-s), first), block_splat(c), second));
  }
  for (; i < count; ++i) {
    const real first = x[i];
    x[i] = c * first + s * y[i];
    y[i] = c * y[i] - s * first;
  }
}

#endif
