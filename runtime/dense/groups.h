/* Moves the arrays of a vector of problems between a call and the scratch, a problem to a lane. */
#ifndef FERRULE_RUNTIME_DENSE_GROUPS_H
#define FERRULE_RUNTIME_DENSE_GROUPS_H

#include "padded.h"

/* One vector for each element of a problem's array. */
typedef struct {
  number* data;
  int64_t row_step; /* In vectors, as is the next. */
  int64_t column_step;
} lane_matrix;

INLINED lane_matrix lane_matrix_of(number* data, int64_t row_step, int64_t column_step) {
  const lane_matrix a = {data, row_step, column_step};
  return a;
}

INLINED unaligned_lanes* cell(lane_matrix a, int64_t row, int64_t column) {
  return (unaligned_lanes*)(a.data + (row * a.row_step + column * a.column_step) * LANES);
}

/* Of a matrix with one column. */
INLINED unaligned_lanes* item(lane_matrix a, int64_t row) { return cell(a, row, 0); }

/* The matrix read from its last element back. */
INLINED lane_matrix from_the_end(lane_matrix a, int64_t rows, int64_t columns) {
  return lane_matrix_of((number*)cell(a, rows - 1, columns - 1), -a.row_step, -a.column_step);
}

/* Up to a vector of problems, from `problem` on; `left` counts all that follow. */
typedef struct {
  void* const* arrays;
  int64_t problem;
  int64_t left;
  int is_interleaved;
  scratch room;
} group;

INLINED group first_group(void* const* arrays, void* room, int64_t option, int64_t count) {
  const int is_interleaved = (option & DENSE_INTERLEAVED) != 0;
  const group g = {arrays, 0, is_interleaved ? count * DENSE_INTERLEAVED_PROBLEMS : count, is_interleaved,
                   scratch_at(room)};
  return g;
}

INLINED group next_group(group g) {
  g.problem += LANES;
  g.left -= LANES;
  return g;
}

/* Where the first of the `count` elements of the group's first problem lies in an array. */
INLINED int64_t start_of(const group* g, int64_t count) {
  const int64_t lane = g->is_interleaved ? g->problem & (DENSE_INTERLEAVED_PROBLEMS - 1) : 0;
  return (g->problem - lane) * count + lane;
}

/* An array with no elements may be null. */
INLINED number* numbers_in(const group* g, int position, int64_t count) {
  number* whole = (number*)g->arrays[position];
  return count == 0 ? whole : whole + start_of(g, count);
}

/* A square matrix in an interleaved array. */
INLINED lane_matrix where_it_lies(const group* g, int position, int64_t n, int by_columns) {
  const int64_t step = DENSE_INTERLEAVED_PROBLEMS / LANES;
  return lane_matrix_of(numbers_in(g, position, n * n), by_columns ? step : n * step,
                        by_columns ? n * step : step);
}

INLINED lane_matrix take_lanes(group* g, int64_t rows, int64_t columns, int by_columns) {
  return lane_matrix_of(take_numbers(&g->room, rows * columns * LANES), by_columns ? 1 : columns,
                        by_columns ? rows : 1);
}

INLINED lane_matrix take_list(group* g, int64_t count) { return take_lanes(g, count, 1, 0); }

INLINED lane_matrix read_lanes(group* g, int position, int64_t rows, int64_t columns, int by_columns) {
  const lane_matrix a = take_lanes(g, rows, columns, by_columns);
  const int64_t count = rows * columns;
  const number* from = numbers_in(g, position, count);
  if (g->is_interleaved) {
    for (int64_t i = 0; i < count; ++i)
      store(a.data + i * LANES, load(from + i * DENSE_INTERLEAVED_PROBLEMS));
  } else {
    rows_to_lanes(from, count, g->left, count, a.data, LANES);
  }
  return a;
}

INLINED lane_matrix read_list(group* g, int position, int64_t count) {
  return read_lanes(g, position, count, 1, 0);
}

/* Reads little more than one triangle. What it gives may be the operand itself. */
INLINED lane_matrix read_triangle(group* g, int position, int64_t n, int is_upper, int by_columns) {
  if (g->is_interleaved) return where_it_lies(g, position, n, by_columns);
  if (n <= 2 * LANES) return read_lanes(g, position, n, n, by_columns);
  const lane_matrix a = take_lanes(g, n, n, by_columns);
  const number* from = numbers_in(g, position, n * n);
  for (int64_t i = 0; i < n; ++i) {
    const int64_t length = rounded_up(is_upper == by_columns ? i + 1 : n - i, LANES);
    const int64_t first =
        is_upper == by_columns ? lesser(i * n, n * n - length) : at_least_zero((i + 1) * n - length);
    rows_to_lanes(from + first, n * n, g->left, length, a.data + first * LANES, LANES);
  }
  return a;
}

INLINED void write_lanes(const group* g, int position, lane_matrix a, int64_t count) {
  number* to = numbers_in(g, position, count);
  if (g->is_interleaved) {
    for (int64_t i = 0; i < count; ++i) store(to + i * DENSE_INTERLEAVED_PROBLEMS, load(a.data + i * LANES));
  } else {
    lanes_to_rows(a.data, LANES, count, to, count, g->left);
  }
}

INLINED void write_integers(const group* g, int position, lane_matrix a, int64_t count) {
  if (count == 0) return;
  int32_t* to = (int32_t*)g->arrays[position] + start_of(g, count);
  const int64_t element_step = g->is_interleaved ? DENSE_INTERLEAVED_PROBLEMS : 1;
  const int64_t lane_step = g->is_interleaved ? 1 : count;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t lane = 0; lane < lesser(g->left, LANES); ++lane)
      to[i * element_step + lane * lane_step] = (int32_t)a.data[i * LANES + lane];
  }
}

#endif
