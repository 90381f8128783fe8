/* Batches of small problems, one to a lane. Each is the scalar algorithm, with selections in place of
 * branches. */
#ifndef FERRULE_RUNTIME_DENSE_ACROSS_H
#define FERRULE_RUNTIME_DENSE_ACROSS_H

#include "groups.h"

static void cholesky_across(group g, int64_t n, int64_t option) {
  const lane_matrix a = read_triangle(&g, 0, n, 0, (option & DENSE_BY_COLUMNS) != 0);
  const lane_matrix l = g.is_interleaved ? where_it_lies(&g, 1, n, 0) : lane_matrix_of(a.data, n, 1);
  for (int64_t j = 0; j < n; ++j) {
    lanes inverse = splat(0);
    for (int64_t first = j; first < n; first += SUMS_TOGETHER) {
      int64_t rows[SUMS_TOGETHER];
      lanes rest[SUMS_TOGETHER];
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
        rows[r] = lesser(first + r, n - 1);
        rest[r] = *cell(a, rows[r], j);
      }
      for (int64_t k = 0; k < j; ++k) {
        UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) rest[r] -= *cell(l, rows[r], k) * *cell(l, j, k);
      }
      lanes diagonal = rest[0];
      if (first == j) {
        diagonal = roots(diagonal);
        inverse = 1 / diagonal;
      }
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) * cell(l, rows[r], j) = rest[r] * inverse;
      if (first == j) *cell(l, j, j) = diagonal;
    }
    for (int64_t i = j + 1; i < n; ++i) *cell(l, j, i) = splat(0);
  }
  if (!g.is_interleaved) write_lanes(&g, 1, l, n * n);
}

static void solve_across(group g, int64_t m, int64_t n, int64_t option) {
  const int is_upper = (option & DENSE_UPPER_TRIANGLE) != 0;
  const lane_matrix triangle = read_triangle(&g, 0, m, is_upper, (option & DENSE_BY_COLUMNS) != 0);
  const lane_matrix sides = read_lanes(&g, 1, m, n, (option & DENSE_SIDES_BY_COLUMNS) != 0);
  const lane_matrix a = is_upper ? from_the_end(triangle, m, m) : triangle;
  const lane_matrix x = is_upper ? from_the_end(sides, m, n) : sides;
  for (int64_t first = 0; first < m; first += SUMS_TOGETHER) {
    const int64_t count = m - first;
    int64_t rows[SUMS_TOGETHER];
    lanes inverses[SUMS_TOGETHER];
    UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
      rows[r] = lesser(first + r, m - 1);
      inverses[r] = option & DENSE_UNIT_DIAGONAL ? splat(1) : 1 / *cell(a, rows[r], rows[r]);
    }
    for (int64_t j = 0; j < n; ++j) {
      lanes rest[SUMS_TOGETHER];
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) rest[r] = *cell(x, rows[r], j);
      for (int64_t k = 0; k < first; ++k) {
        UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) rest[r] -= *cell(a, rows[r], k) * *cell(x, k, j);
      }
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
        if (r >= count) break;
        UNROLLED for (int k = 0; k < r; ++k) rest[r] -= *cell(a, first + r, first + k) * rest[k];
        rest[r] *= inverses[r];
        *cell(x, first + r, j) = rest[r];
      }
    }
  }
  write_lanes(&g, 2, sides, m * n);
}

INLINED void exchange_where(lane_mask mask, unaligned_lanes* a, unaligned_lanes* b) {
  const lanes first = *a;
  const lanes second = *b;
  *a = choose(mask, second, first);
  *b = choose(mask, first, second);
}

/* Takes the products of the first `k` columns and rows from column `k`, from the row `first` to `end`. */
INLINED void finish_column(lane_matrix a, int64_t k, int64_t first, int64_t end) {
  for (; first < end; first += SUMS_TOGETHER) {
    int64_t rows[SUMS_TOGETHER];
    lanes rest[SUMS_TOGETHER];
    UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) {
      rows[r] = lesser(first + r, end - 1);
      rest[r] = *cell(a, rows[r], k);
    }
    for (int64_t j = 0; j < k; ++j) {
      UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) rest[r] -= *cell(a, rows[r], j) * *cell(a, j, k);
    }
    UNROLLED for (int r = 0; r < SUMS_TOGETHER; ++r) * cell(a, rows[r], k) = rest[r];
  }
}

/* The first row from `k` to `end` with the largest size in column `k`. */
INLINED lanes pivot_across(lane_matrix a, int64_t k, int64_t end) {
  lanes largest = sizes(*cell(a, k, k));
  lanes pivot = splat(as_number(k));
  for (int64_t i = k + 1; i < end; ++i) {
    const lanes size = sizes(*cell(a, i, k));
    pivot = choose(size > largest, splat(as_number(i)), pivot);
    largest = larger_lanes(largest, size);
  }
  return pivot;
}

/* For at most 64 rows. It finishes a column and a row at a time, as Crout did. */
static void lu_across(group g, int64_t m, int64_t n, int64_t option) {
  const int by_columns = (option & DENSE_BY_COLUMNS) != 0;
  const lane_matrix given = read_lanes(&g, 0, m, n, by_columns);
  const lane_matrix a = lane_matrix_of(by_columns ? take_lanes(&g, m, n, 0).data : given.data, n, 1);
  for (int64_t i = 0; i < m && by_columns; ++i) {
    for (int64_t j = 0; j < n; ++j) *cell(a, i, j) = *cell(given, i, j);
  }
  const lane_matrix pivots = take_list(&g, m);
  const lane_matrix order = take_list(&g, m);
  for (int64_t i = 0; i < m; ++i) *item(order, i) = splat(as_number(i));
  for (int64_t k = 0; k < lesser(m, n); ++k) {
    finish_column(a, k, k, m);
    const lanes pivot = pivot_across(a, k, m);
    *item(pivots, k) = pivot;
    uint64_t chosen = 0;
    for (int64_t lane = 0; lane < LANES; ++lane)
      chosen |= (uint64_t)1 << (int32_t)pivots.data[k * LANES + lane];
    for (int64_t i = k + 1; i < m; ++i) {
      if ((chosen >> i & 1) == 0) continue;
      const lane_mask is_pivot = pivot == as_number(i);
      for (int64_t j = 0; j < n; ++j) exchange_where(is_pivot, cell(a, k, j), cell(a, i, j));
      exchange_where(is_pivot, item(order, k), item(order, i));
    }
    const lanes divisor = choose(*cell(a, k, k) == 0, splat(1), *cell(a, k, k));
    for (int64_t i = k + 1; i < m; ++i) *cell(a, i, k) /= divisor;
    finish_column(lane_matrix_of(a.data, 1, n), k, k + 1, n);
  }
  write_lanes(&g, 1, a, m * n);
  write_integers(&g, 2, pivots, lesser(m, n));
  write_integers(&g, 3, order, m);
}

/* The arithmetic is that of `tridiagonal_solve`. The band below takes the upper factor's second diagonal. */
static void tridiagonal_across(group g, int64_t m, int64_t n) {
  const lane_matrix second = read_list(&g, 0, m);
  const lane_matrix diagonal = read_list(&g, 1, m);
  const lane_matrix above = read_list(&g, 2, m);
  const lane_matrix x = read_lanes(&g, 3, m, n, 1);
  const lane_matrix info = take_list(&g, 1);
  for (int64_t k = 0; k + 1 < m; ++k) {
    const lane_mask exchanges = sizes(*item(second, k + 1)) > sizes(*item(diagonal, k));
    const lanes eliminated = choose(exchanges, *item(diagonal, k), *item(second, k + 1));
    *item(diagonal, k) = choose(exchanges, *item(second, k + 1), *item(diagonal, k));
    exchange_where(exchanges, item(above, k), item(diagonal, k + 1));
    *item(second, k) = splat(0);
    if (k + 2 < m) exchange_where(exchanges, item(second, k), item(above, k + 1));
    const lanes factor = eliminated / *item(diagonal, k);
    *item(diagonal, k + 1) -= factor * *item(above, k);
    *item(above, k + 1) -= factor * *item(second, k);
    for (int64_t j = 0; j < n; ++j) {
      exchange_where(exchanges, cell(x, k, j), cell(x, k + 1, j));
      *cell(x, k + 1, j) -= factor * *cell(x, k, j);
    }
  }
  *item(info, 0) = splat(0);
  for (int64_t k = m - 1; k >= 0; --k) {
    *item(info, 0) = choose(*item(diagonal, k) == 0, splat(as_number(k + 1)), *item(info, 0));
    for (int64_t j = 0; j < n; ++j) {
      lanes rest = *cell(x, k, j);
      if (k + 1 < m) rest -= *item(above, k) * *cell(x, k + 1, j);
      if (k + 2 < m) rest -= *item(second, k) * *cell(x, k + 2, j);
      *cell(x, k, j) = rest / *item(diagonal, k);
    }
  }
  write_lanes(&g, 4, x, m * n);
  write_integers(&g, 5, info, 1);
}

INLINED void turn_across(unaligned_lanes* x, unaligned_lanes* y, lanes c, lanes s) {
  const lanes first = *x;
  const lanes second = *y;
  *x = c * first - s * second;
  *y = s * first + c * second;
}

/* One of Jacobi's sweeps over the lower triangle. Returns whether any lane had anything to do; the others
 * stay exactly as they are. */
static int sweep_across(lane_matrix a, lane_matrix vectors, int64_t n, int64_t vector_rows) {
  int turned = 0;
  for (int64_t p = 0; p < n; ++p) {
    for (int64_t q = p + 1; q < n; ++q) {
      const lanes coupling = *cell(a, q, p);
      const lane_mask matters =
          sizes(coupling) > EPSILON / 4 * sizes(*cell(a, p, p)) + EPSILON / 4 * sizes(*cell(a, q, q));
      if (largest_of(choose(matters, splat(1), splat(0))) == 0) continue;
      turned = 1;
      const lanes cotangent = (*cell(a, q, q) / 2 - *cell(a, p, p) / 2) / choose(matters, coupling, splat(1));
      const lanes length = roots(cotangent * cotangent + 1);
      const lanes tangent =
          choose(matters, 1 / (cotangent + choose(cotangent < 0, -length, length)), splat(0));
      const lanes c = 1 / roots(tangent * tangent + 1);
      const lanes s = tangent * c;
      *cell(a, p, p) -= tangent * coupling;
      *cell(a, q, q) += tangent * coupling;
      *cell(a, q, p) = choose(matters, splat(0), coupling);
      for (int64_t i = 0; i < p; ++i) turn_across(cell(a, p, i), cell(a, q, i), c, s);
      for (int64_t i = p + 1; i < q; ++i) turn_across(cell(a, i, p), cell(a, q, i), c, s);
      for (int64_t i = q + 1; i < n; ++i) turn_across(cell(a, i, p), cell(a, i, q), c, s);
      for (int64_t i = 0; i < vector_rows; ++i) turn_across(cell(vectors, i, p), cell(vectors, i, q), c, s);
    }
  }
  return turned;
}

/* Jacobi's method, whose steps, unlike those of a shifted iteration, are the same for every matrix. */
static void eigen_across(group g, int64_t n, int64_t option) {
  enum { MOST_SWEEPS = 60 }; /* Fewer than ten are usual. */
  const int64_t vector_rows = option & DENSE_VALUES_ONLY ? 0 : n;
  const lane_matrix a = read_lanes(&g, 0, n, n, 1);
  const lane_matrix vectors = take_lanes(&g, vector_rows, n, 1);
  const lane_matrix values = take_list(&g, n);
  const lane_matrix info = take_list(&g, 1);
  lanes nan_unless_finite = splat(0);
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) nan_unless_finite += *cell(a, i, j) * 0;
    for (int64_t i = 0; i < vector_rows; ++i) *cell(vectors, i, j) = splat(i == j ? 1 : 0);
  }
  int sweeps = 0;
  while (sweeps < MOST_SWEEPS && sweep_across(a, vectors, n, vector_rows)) ++sweeps;
  for (int64_t j = 0; j < n; ++j) {
    *item(values, j) = *cell(a, j, j) + nan_unless_finite;
    for (int64_t k = j; k > 0; --k) {
      const lane_mask is_less = *item(values, k) < *item(values, k - 1);
      exchange_where(is_less, item(values, k), item(values, k - 1));
      for (int64_t i = 0; i < vector_rows; ++i)
        exchange_where(is_less, cell(vectors, i, k), cell(vectors, i, k - 1));
    }
  }
  *item(info, 0) = choose(nan_unless_finite == 0, splat(sweeps < MOST_SWEEPS ? 0 : 1), splat(1));
  write_lanes(&g, 1, vectors, vector_rows * n);
  write_lanes(&g, 2, values, n);
  write_integers(&g, 3, info, 1);
}

#endif
