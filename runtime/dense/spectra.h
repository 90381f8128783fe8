/* The symmetric eigenproblem and the singular value decomposition. Their matrices lie column by column. */
#ifndef FERRULE_RUNTIME_DENSE_SPECTRA_H
#define FERRULE_RUNTIME_DENSE_SPECTRA_H

#include "bands.h"
#include "merging.h"

/* A power of 2 near a finite `size`, or 1 if that is near enough. */
static number unit_for(number size) {
  const number step = 65536;
  number unit = 1;
  while (size > step || (size > 0 && size < 1 / step)) {
    const number factor = size > 1 ? 1 / step : step;
    size *= factor;
    unit /= factor;
  }
  return unit;
}

/* Brings the largest element of a matrix whose padding is all zeros near 1, exactly, so that squares are
 * safe. Returns the factor that undoes it, or NaN if the matrix is not finite. */
OUT_OF_LINE number normalize_padded(padded a) {
  const int64_t count = a.stride * a.columns;
  lanes largest = splat(0);
  lanes nan_unless_finite = splat(0);
  for (int64_t i = 0; i < count; i += LANES) {
    const lanes size = sizes(load(a.data + i));
    largest = larger_lanes(largest, size);
    nan_unless_finite += size * 0;
  }
  const number size = largest_of(largest) + sum_of(nan_unless_finite);
  if (is_nan(size)) return size;
  const number undo = unit_for(size);
  for (int64_t i = 0; i < count && undo != 1; i += LANES) store(a.data + i, load(a.data + i) / undo);
  return undo;
}

static int32_t* increasing_order(const number* values, int64_t n, scratch* room) {
  int32_t* order = take_integers(room, n);
  sort_indices(order, n, values);
  return order;
}

/* From the lower triangle. Returns whether it succeeded. */
static int symmetric_eigen(const number* operand, number* vectors, number* values, int64_t n, int has_vectors,
                           scratch room) {
  const reflections all = take_reflections(&room, n, n - 1);
  number* diagonal = take_numbers(&room, n);
  number* beside = take_numbers(&room, n);
  scratch briefly = room;
  const padded a = take_zeros(&briefly, n, rounded_up(n, SYMMETRIC_COLUMNS));
  for (int64_t j = 0; j < n; ++j) {
    copy_exactly(operand + j * n + j, at(a, j, j), n - j);
    for (int64_t i = vector_start(j); i < j; ++i) *at(a, i, j) = operand[i * n + j];
  }
  const number undo = normalize_padded(a);
  if (is_nan(undo)) return 0;
  reduce_symmetric(a, &all, diagonal, beside, briefly);
  const padded z = take_zeros(&room, has_vectors ? n : 2 * LANES, n);
  const band b = {n, 1, diagonal, beside, z, block(z, 0, 0, 0, 0), !has_vectors};
  if (!diagonalize(&b, room)) return 0;
  if (has_vectors) reflect_by_all(&all, z, 0, room);
  const int32_t* order = increasing_order(diagonal, n, &room);
  for (int64_t k = 0; k < n; ++k) {
    values[k] = diagonal[order[k]] * undo;
    if (has_vectors) copy_exactly(at(z, 0, order[k]), vectors + k * n, n);
  }
  return 1;
}

INLINED padded take_with_spare_columns(scratch* room, int64_t rows, int64_t columns) {
  return block(take_zeros(room, rows, columns + GENERAL_COLUMNS), 0, 0, rows, columns);
}

/* For m >= n, with `left_count` left vectors: none, `n` or `m`. Returns whether it succeeded. */
static int singular_decomposition(const number* operand, number* values, number* left_vectors,
                                  number* right_vectors, int64_t m, int64_t n, int64_t left_count,
                                  scratch room) {
  padded a = take_with_spare_columns(&room, m, n);
  read_by_columns(operand, &a);
  const number undo = normalize_padded(a);
  if (is_nan(undo)) return 0;
  /* Of a tall matrix, products make a square one at less cost than the reduction would have. */
  const int is_tall = 2 * m >= 3 * n;
  const reflections first = take_reflections(&room, m, is_tall ? n : 0);
  if (is_tall) {
    factor_qr(a, &first, room);
    const padded r = take_with_spare_columns(&room, n, n);
    for (int64_t j = 0; j < n; ++j) copy_exactly(at(a, 0, j), at(r, 0, j), j + 1);
    a = r;
  }
  const reflections left = take_reflections(&room, a.rows, n);
  const reflections right = take_reflections(&room, n, n - 1);
  number* diagonal = take_numbers(&room, n);
  number* beside = take_numbers(&room, n);
  reduce_general(a, &left, &right, diagonal, beside, room);
  const int has_vectors = left_count > 0;
  const padded u = take_zeros(&room, has_vectors ? m : 0, left_count);
  const padded v = take_zeros(&room, has_vectors ? n : 2 * LANES, n);
  const band b = {n, 0, diagonal, beside, v, u, !has_vectors};
  if (!diagonalize(&b, room)) return 0;
  const int32_t* order = increasing_order(diagonal, n, &room);
  for (int64_t k = 0; k < n; ++k) values[k] = diagonal[order[n - 1 - k]] * undo;
  if (!has_vectors) return 1;
  for (int64_t k = n; k < left_count; ++k) *at(u, k, k) = 1;
  reflect_by_all(&right, v, 0, room);
  reflect_by_all(&left, is_tall ? block(u, 0, 0, n, n) : u, 0, room);
  reflect_by_all(&first, u, 0, room);
  for (int64_t k = 0; k < left_count; ++k) {
    const int64_t column = k < n ? order[n - 1 - k] : k;
    copy_exactly(at(u, 0, column), left_vectors + k * m, m);
    if (k < n) copy_exactly(at(v, 0, column), right_vectors + k * n, n);
  }
  return 1;
}

#endif
