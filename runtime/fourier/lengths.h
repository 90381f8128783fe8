/* How a Fourier transform is divided, which the compiler needs too, to give it room. */
#ifndef FERRULE_RUNTIME_FOURIER_LENGTHS_H
#define FERRULE_RUNTIME_FOURIER_LENGTHS_H

#include "../portable.h"

/* The bits of the routine's option. */
enum {
  FOURIER_INVERSE = 1,
  FOURIER_REAL = 2,            /* The signal is real, and the spectrum has its first n/2 + 1 frequencies. */
  FOURIER_PAIRED_OPERAND = 4,  /* One array has the parts of each number side by side. Otherwise two have */
  FOURIER_PAIRED_RESULT = 8,   /* one part each. */
  FOURIER_WHOLE_SPECTRUM = 16, /* A line of reals gives all n frequencies. */
  FOURIER_SAME_BITS = 32       /* The method follows from the length alone. */
};

enum {
  /* A pass of this radix costs about as much as Bluestein's two transforms of twice the length. */
  FOURIER_LARGEST_RADIX = 97,
  /* Longer lines are never taken a line to a lane, since they would overflow the second cache. */
  FOURIER_LONGEST_IN_LANES = 1024,
  /* Tables are laid out for the widest vector, so that results do not depend on the width. */
  FOURIER_MOST_LANES = 16
};

/* An even number of reals is transformed as half as many complex numbers. */
static inline uint32_t fourier_complex_length(uint32_t n, int64_t option) {
  return (option & FOURIER_REAL) && n % 2 == 0 ? n / 2 : n;
}

/* The length that the passes run at: `n` if its factors are small. Otherwise that of Bluestein's convolution,
 * from 2n - 1 to 2.5n. */
static inline uint32_t fourier_padded_length(uint32_t n) {
  uint32_t rest = n;
  while (rest > FOURIER_LARGEST_RADIX && rest % 2 == 0) rest /= 2;
  for (uint32_t p = 3; p <= FOURIER_LARGEST_RADIX && rest > FOURIER_LARGEST_RADIX; p += 2) {
    while (rest % p == 0) rest /= p;
  }
  if (rest <= FOURIER_LARGEST_RADIX) return n;
  uint32_t unit = 1;
  while (16 * unit < 2 * n - 1) unit *= 2;
  const uint32_t units = (2 * n - 2) / unit + 1;
  return unit * (units == 11 ? 12 : units == 13 || units == 14 ? 15 : units);
}

/* The vectors that go through both halves of a line that is folded into `rows`. */
static inline uint32_t fourier_folded_vectors(uint32_t n, uint32_t rows, uint32_t width) {
  const uint32_t columns = n / rows;
  return (columns + width - 1) / width * rows + (rows + width - 1) / width * columns;
}

/* The rows of the matrix that a long line is folded into: nearly square, and with few idle lanes. The columns
 * are no fewer, and at most sqrt(FOURIER_LARGEST_RADIX n). */
static inline uint32_t fourier_folded_rows(uint32_t n) {
  uint32_t rows = 1;
  while ((rows + 1) * (rows + 1) <= n) ++rows;
  while (n % rows != 0) --rows;
  uint32_t best = rows;
  for (uint32_t fewer = rows - 1; 3 * fewer > rows && FOURIER_LARGEST_RADIX * fewer * fewer >= n; --fewer) {
    if (n % fewer != 0) continue;
    const uint32_t vectors = fourier_folded_vectors(n, fewer, FOURIER_MOST_LANES);
    if (vectors + vectors / 16 < fourier_folded_vectors(n, best, FOURIER_MOST_LANES)) best = fewer;
  }
  return best;
}

#endif
