/* The products that the factorisations spend their time in. */
#ifndef FERRULE_RUNTIME_DENSE_PRODUCTS_H
#define FERRULE_RUNTIME_DENSE_PRODUCTS_H

#include "padded.h"

/* A matrix that is read one number at a time, so that it may lie in any way. */
typedef struct {
  const number* data;
  int64_t row_step;
  int64_t column_step;
} view;

INLINED view view_with_steps(const number* data, int64_t row_step, int64_t column_step) {
  const view a = {data, row_step, column_step};
  return a;
}

INLINED view view_of(padded a) { return view_with_steps(a.data, 1, a.stride); }
INLINED view transposed(view a) { return view_with_steps(a.data, a.column_step, a.row_step); }

INLINED const number* view_at(view a, int64_t row, int64_t column) {
  return a.data + row * a.row_step + column * a.column_step;
}

INLINED view view_from(view a, int64_t row, int64_t column) {
  return view_with_steps(view_at(a, row, column), a.row_step, a.column_step);
}

enum {
  TILE_VECTORS = 3,
  TILE_COLUMNS = HAS_MANY_REGISTERS ? 8 : 4,
  PACKED_COUNT = DENSE_PACKED_BYTES(FERRULE_VECTOR_BYTES) / FERRULE_REAL_BYTES,
  DEPTH_THAT_FITS = PACKED_COUNT / (TILE_VECTORS * LANES),
  STRIP_DEPTH = DEPTH_THAT_FITS > 256 ? 256 : DEPTH_THAT_FITS,
  /* So many columns of the right operand stay in the second cache. */
  SWEPT_COLUMNS = (384 << 10) / FERRULE_REAL_BYTES / STRIP_DEPTH
};

/* A few vectors of rows of a product: `c = sign a b`, or `c += sign a b`. */
typedef struct {
  padded c;
  const number* a;
  int64_t a_step;
  view b;
  int64_t depth;
  number sign;
  int adds;
} strip;

/* For a constant number of `vectors`. */
INLINED void multiply_strip(strip s, int vectors) {
  for (int64_t first = 0; first < s.c.columns; first += TILE_COLUMNS) {
    const int64_t width = s.c.columns - first;
    lanes sums[TILE_COLUMNS][TILE_VECTORS];
    int64_t offsets[TILE_COLUMNS];
    UNROLLED for (int j = 0; j < TILE_COLUMNS; ++j) {
      offsets[j] = lesser(j, width - 1) * s.b.column_step;
      UNROLLED for (int v = 0; v < vectors; ++v) {
        sums[j][v] = splat(0);
        if (v * FERRULE_VECTOR_BYTES % 64 == 0 && LANES > 1)
          PREFETCH(at(s.c, v * LANES, first) + lesser(j, width - 1) * s.c.stride);
      }
    }
    for (int64_t k = 0; k < s.depth; ++k) {
      const number* a = s.a + k * s.a_step;
      const number* b = view_at(s.b, k, first);
      lanes left[TILE_VECTORS];
      UNROLLED for (int v = 0; v < vectors; ++v) left[v] = load_once(a + v * LANES);
      UNROLLED for (int j = 0; j < TILE_COLUMNS; ++j) {
        const lanes right = splat(b[offsets[j]]);
        UNROLLED for (int v = 0; v < vectors; ++v) sums[j][v] += left[v] * right;
      }
    }
    UNROLLED for (int j = 0; j < TILE_COLUMNS; ++j) {
      if (j >= width) break;
      number* c = at(s.c, 0, first + j);
      UNROLLED for (int v = 0; v < vectors; ++v) {
        store(c + v * LANES, s.adds ? load(c + v * LANES) + s.sign * sums[j][v] : s.sign * sums[j][v]);
      }
    }
  }
}

OUT_OF_LINE void multiply_strip_of_1(const strip* s) { multiply_strip(*s, 1); }
OUT_OF_LINE void multiply_strip_of_2(const strip* s) { multiply_strip(*s, 2); }
OUT_OF_LINE void multiply_strip_of_3(const strip* s) { multiply_strip(*s, 3); }

/* The bits of a product's form. */
enum {
  PRODUCT_SETS = 0,
  PRODUCT_SUBTRACTS = 1,
  PRODUCT_TRANSPOSES_LEFT = 2,
  PRODUCT_LOWER_PART = 4 /* What lies above the diagonal of `c` may or may not be computed. */
};

/* `c = a b` or `c -= a b`. */
OUT_OF_LINE void multiply(padded c, padded a, view b, int form, scratch room) {
  number* packed = take_numbers(&room, PACKED_COUNT);
  const int transposes = (form & PRODUCT_TRANSPOSES_LEFT) != 0;
  const int subtracts = (form & PRODUCT_SUBTRACTS) != 0;
  const int64_t depth = transposes ? a.rows : a.columns;
  for (int64_t j = 0; j < c.columns && depth == 0 && !subtracts; ++j) clear_vectors(at(c, 0, j), c.rows);
  for (int64_t column = 0; column < c.columns; column += SWEPT_COLUMNS) {
    for (int64_t k = 0; k < depth; k += STRIP_DEPTH) {
      for (int64_t row = 0, rows = 0; row < c.rows; row += rows) {
        const int64_t left = (c.rows - row + LANES - 1) / LANES;
        const int64_t vectors = left == 4 ? 2 : lesser(left, TILE_VECTORS);
        rows = vectors * LANES;
        const int64_t wanted = form & PRODUCT_LOWER_PART ? lesser(c.columns, row + rows) : c.columns;
        const int64_t end = lesser(column + SWEPT_COLUMNS, wanted);
        if (end <= column) continue;
        strip s = {block(c, row, column, rows, end - column),
                   packed,
                   rows,
                   view_from(b, k, column),
                   lesser(STRIP_DEPTH, depth - k),
                   (number)(subtracts ? -1 : 1),
                   subtracts || k > 0};
        if (transposes) {
          for (int64_t i = 0; i < rows; i += LANES)
            rows_to_lanes(at(a, k, row + i), a.stride, c.rows - row - i, s.depth, packed + i, rows);
        } else if (end - column > 4 * TILE_COLUMNS) {
          for (int64_t i = 0; i < s.depth; ++i) copy_vectors(at(a, row, k + i), packed + i * rows, rows);
        } else {
          s.a = at(a, row, k);
          s.a_step = a.stride;
        }
        vectors == 3   ? multiply_strip_of_3(&s)
        : vectors == 2 ? multiply_strip_of_2(&s)
                       : multiply_strip_of_1(&s);
      }
    }
  }
}

/* `y = (y - a x) factor`, where the entries of `x` are `step` apart. */
OUT_OF_LINE void subtract_columns(number* y, const padded* given, const number* x, int64_t step,
                                  number factor) {
  const padded a = *given;
  int64_t i = 0;
  for (; i + (SUMS_TOGETHER - 1) * LANES < a.rows; i += SUMS_TOGETHER * LANES) {
    lanes rest[SUMS_TOGETHER];
    UNROLLED for (int v = 0; v < SUMS_TOGETHER; ++v) rest[v] = load(y + i + v * LANES);
    for (int64_t k = 0; k < a.columns; ++k) {
      UNROLLED for (int v = 0; v < SUMS_TOGETHER; ++v) rest[v] -= load(at(a, i + v * LANES, k)) * x[k * step];
    }
    UNROLLED for (int v = 0; v < SUMS_TOGETHER; ++v) store(y + i + v * LANES, rest[v] * factor);
  }
  for (; i < a.rows; i += LANES) {
    lanes rest = load(y + i);
    for (int64_t k = 0; k < a.columns; ++k) rest -= load(at(a, i, k)) * x[k * step];
    store(y + i, rest * factor);
  }
}

#endif
