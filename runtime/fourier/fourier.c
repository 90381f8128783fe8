/* The Fourier transform of each column of `count` matrices of `m` rows and `n` columns. It makes its tables
 * in the scratch as it starts, so the length need not be known before the call. */
#include "across.h"
#include "along.h"

/* Whether `count` lines are better taken one at a time than one to a lane. */
static int goes_along(int64_t n, int64_t option, int64_t count) {
  enum { SHORTEST_FOLDED = 64, LONGEST_IN_FIRST_CACHE = 256 };
  const uint32_t length = fourier_complex_length((uint32_t)n, option);
  if (length < SHORTEST_FOLDED || length > FOURIER_LONGEST_IN_LANES) return length >= SHORTEST_FOLDED;
  if (option & FOURIER_SAME_BITS) return length > LONGEST_IN_FIRST_CACHE;
  const uint32_t padded = fourier_padded_length(length);
  /* The weights are the measured costs of a vector, in tenths. */
  const int64_t folded = fourier_folded_vectors(padded, fourier_folded_rows(padded), LANES);
  const int64_t side_by_side = (count + LANES - 1) / LANES * padded;
  return 6 * count * folded < (padded > LONGEST_IN_FIRST_CACHE ? 14 : 10) * side_by_side;
}

static side take_side(void* const** arrays, int is_real, int is_paired, int64_t length) {
  number* re = (number*)*(*arrays)++;
  side s = {{re, 0, 1}, length};
  if (!is_real) s.signal = is_paired ? array_of(re, re + 1, 2) : array_of(re, (number*)*(*arrays)++, 1);
  return s;
}

static side from_problem(side s, int64_t problem, int64_t columns) {
  s.signal = from_offset(s.signal, problem * s.length * columns * s.signal.stride);
  return s;
}

ROUTINE(fourier) {
  if (m == 0 || n == 0 || count == 0) return 0;
  const int reads_reals = (option & FOURIER_REAL) && !(option & FOURIER_INVERSE);
  const int writes_reals = (option & FOURIER_REAL) && (option & FOURIER_INVERSE);
  const int is_whole = (option & FOURIER_WHOLE_SPECTRUM) != 0;
  const side from =
      take_side(&arrays, reads_reals, option & FOURIER_PAIRED_OPERAND, writes_reals ? m / 2 + 1 : m);
  const side to = take_side(&arrays, writes_reals, option & FOURIER_PAIRED_RESULT,
                            reads_reals && !is_whole ? m / 2 + 1 : m);
  if (n == 1 && goes_along(m, option, count)) {
    along a;
    prepare_along(&a, m, option, (number*)*arrays);
    for (int64_t i = 0; i < count; ++i) {
      const array line = from_problem(to, i, 1).signal;
      transform_along(&a, from_problem(from, i, 1).signal, line);
      if (is_whole) complete_line(&line, m);
    }
    return 0;
  }
  across a;
  prepare_across(&a, m, option, (number*)*arrays);
  for (int64_t i = 0; i < count; i += n == 1 ? LANES : 1) {
    if (n == 1) {
      transform_lines_across(&a, from_problem(from, i, 1), from_problem(to, i, 1), count - i);
    } else {
      transform_columns(&a, from_problem(from, i, n), from_problem(to, i, n), n);
    }
  }
  return 0;
}
