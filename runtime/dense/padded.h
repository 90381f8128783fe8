/* Matrices in the scratch, whose columns are whole vectors, so that no loop over one has a remainder. */
#ifndef FERRULE_RUNTIME_DENSE_PADDED_H
#define FERRULE_RUNTIME_DENSE_PADDED_H

#include "lanewise.h"
#include "options.h"

/* The columns that are eliminated one by one before products take over. Columns are padded to as many
 * rows. */
#define PANEL (LANES > 8 ? LANES : 8)
#if defined(__aarch64__) || FERRULE_VECTOR_BYTES == 64
#define HAS_MANY_REGISTERS 1
#else
#define HAS_MANY_REGISTERS 0
#endif

/* So many sums are under way at once, and share one of their factors. */
enum { SUMS_TOGETHER = 4 };

/* The start of the vector that holds this row. */
INLINED int64_t vector_start(int64_t row) { return row & -LANES; }
INLINED lanes row_numbers(int64_t first) { return CONVERT(lane_numbers() + (int32_t)first, lanes); }

INLINED void clear_vectors(number* x, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) store(x + i, splat(0));
}

INLINED void copy_vectors(const number* from, number* to, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) store(to + i, load(from + i));
}

/* Touches nothing past `count`. */
OUT_OF_LINE void copy_exactly(const number* from, number* to, int64_t count) {
  if (count < LANES) {
    copy_numbers(from, to, count);
    return;
  }
  for (int64_t i = 0; i + LANES < count; i += LANES) store(to + i, load(from + i));
  store(to + count - LANES, load(from + count - LANES));
}

INLINED number dot(const number* x, const number* y, int64_t count) {
  lanes sums = splat(0);
  for (int64_t i = 0; i < count; i += LANES) sums += load(x + i) * load(y + i);
  return sum_of(sums);
}

typedef struct {
  number* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
} padded;

INLINED padded padded_of(number* data, int64_t rows, int64_t columns, int64_t stride) {
  const padded a = {data, rows, columns, stride};
  return a;
}

INLINED number* at(padded a, int64_t row, int64_t column) { return a.data + column * a.stride + row; }

INLINED padded block(padded a, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  return padded_of(at(a, row, column), rows, columns, a.stride);
}

/* The part from this element to the bottom right. */
INLINED padded block_from(padded a, int64_t row, int64_t column) {
  return block(a, row, column, a.rows - row, a.columns - column);
}

/* For a matrix of zeros. */
INLINED void make_identity(padded a) {
  for (int64_t k = 0; k < lesser(a.rows, a.columns); ++k) *at(a, k, k) = 1;
}

/* What is left of the scratch. A copy gives back, when it ends, what was taken from it. */
typedef struct {
  char* next;
} scratch;

INLINED scratch scratch_at(void* start) {
  const scratch room = {(char*)start};
  return room;
}

/* Rounded up to whole cache lines. */
INLINED void* take_bytes(scratch* room, int64_t count) {
  void* taken = room->next;
  room->next += rounded_up(count, 64);
  return taken;
}

INLINED number* take_numbers(scratch* room, int64_t count) {
  return (number*)take_bytes(room, count * FERRULE_REAL_BYTES);
}
INLINED double* take_doubles(scratch* room, int64_t count) { return (double*)take_bytes(room, count * 8); }
INLINED int32_t* take_integers(scratch* room, int64_t count) { return (int32_t*)take_bytes(room, count * 4); }

/* Long columns are an odd number of panels apart, which spreads a row over the cache's sets. */
INLINED padded take_matrix(scratch* room, int64_t rows, int64_t columns) {
  const int64_t stride = rounded_up(rows, PANEL) | (rows > 4 * PANEL ? PANEL : 0);
  return padded_of(take_numbers(room, stride * columns), rows, columns, stride);
}

INLINED padded take_zeros(scratch* room, int64_t rows, int64_t columns) {
  const padded a = take_matrix(room, rows, columns);
  clear_vectors(a.data, a.stride * columns);
  return a;
}

/* From a matrix that lies column by column. The padding becomes zeros. */
OUT_OF_LINE void read_by_columns(const number* from, const padded* a) {
  for (int64_t j = 0; j < a->columns && a->rows > 0; ++j) {
    store(at(*a, vector_start(a->rows - 1), j), splat(0));
    copy_exactly(from + j * a->rows, at(*a, 0, j), a->rows);
  }
}

OUT_OF_LINE void write_by_columns(const padded* a, number* to) {
  for (int64_t j = 0; j < a->columns; ++j) copy_exactly(at(*a, 0, j), to + j * a->rows, a->rows);
}

typedef enum { WHOLE_ROWS, TO_THE_DIAGONAL } row_extent;

/* From rows that are `stride` apart. The padding becomes zeros. */
OUT_OF_LINE void read_by_rows(const number* from, int64_t stride, const padded* a, row_extent extent) {
  for (int64_t i = 0; i < a->rows; i += LANES) {
    const int64_t length = extent == TO_THE_DIAGONAL ? lesser(a->columns, i + LANES) : a->columns;
    rows_to_lanes(from + i * stride, stride, a->rows - i, length, at(*a, i, 0), a->stride);
  }
  const int64_t last = vector_start(a->rows);
  const lane_mask is_row = row_numbers(0) < as_number(a->rows - last);
  for (int64_t j = 0; j < a->columns && last < a->rows; ++j)
    store(at(*a, last, j), choose(is_row, load(at(*a, last, j)), splat(0)));
}

OUT_OF_LINE void write_by_rows(const padded* a, number* to, int64_t stride) {
  for (int64_t i = 0; i < a->rows; i += LANES)
    lanes_to_rows(at(*a, i, 0), a->stride, a->columns, to + i * stride, stride, a->rows - i);
}

/* The part of an array that belongs to one problem. An array with no elements may be null. */
INLINED number* numbers_of(void* whole, int64_t problem, int64_t count) {
  return count == 0 ? (number*)whole : (number*)whole + problem * count;
}

INLINED int32_t* integers_of(void* whole, int64_t problem, int64_t count) {
  return count == 0 ? (int32_t*)whole : (int32_t*)whole + problem * count;
}

#endif
