/* One long transform at a time, with the lanes along it. The line is folded into a matrix; its columns are
 * transformed, turned by roots of unity and transposed, and then transformed again. */
#ifndef FERRULE_RUNTIME_FOURIER_ALONG_H
#define FERRULE_RUNTIME_FOURIER_ALONG_H

#include "passes.h"

typedef struct {
  int64_t n;      /* Of the transform. */
  int64_t length; /* Of the complex transform inside it. */
  int64_t padded; /* Of the matrix. */
  int inverse, is_real;
  number factor;
  passes first, second;
  tiles room;
  /* The turn of an entry is that of the start of its block of columns, times that of its place there. */
  array block_roots, place_roots;
  array turned; /* The matrix between the two halves. */
  int64_t turned_stride;
  array chirp, response, convolved; /* For Bluestein's method. */
  array mirror_roots, whole;        /* For reals. */
} along;

static void turn_columns(const along* a, int64_t column, int inverse) {
  const int64_t rows = a->first.length;
  const array tile = swapped_if(inverse, a->room.first);
  const array blocks = from_offset(a->block_roots, column / FOURIER_MOST_LANES * rows);
  const array places = rows_of(a->place_roots, column % FOURIER_MOST_LANES, FOURIER_MOST_LANES);
  for (int64_t k = 1; k < rows; ++k)
    put(tile, k, times(get(tile, k), times(get(places, k), spread(blocks, k))));
}

/* Both signals have `padded` entries, and may be the same. */
OUT_OF_LINE void transform_folded(const along* a, const array* from, const array* to, int inverse,
                                  number factor) {
  const int64_t rows = a->first.length;
  const int64_t columns = a->second.length;
  const array* tile = &a->room.first;
  for (int64_t column = 0; column < columns; column += LANES) {
    const int direct = is_direct(*from, columns - column);
    const array source = direct ? rows_of(*from, column, columns) : *tile;
    if (!direct) read_rows(from, a->padded, column, columns, rows, tile);
    run_passes(&a->first, &a->room, &source, tile, inverse, 1);
    turn_columns(a, column, inverse);
    const array turned = from_offset(a->turned, column * a->turned_stride);
    lanes_to_rows(tile->re, tile->stride, rows, turned.re, a->turned_stride, columns - column);
    lanes_to_rows(tile->im, tile->stride, rows, turned.im, a->turned_stride, columns - column);
  }
  for (int64_t next = 0; next < rows; next += LANES) {
    const int64_t row = rows < LANES ? 0 : lesser(next, rows - LANES);
    const int direct = is_direct(*to, rows);
    const array source = rows_of(a->turned, row, a->turned_stride);
    const array target = direct ? rows_of(*to, row, rows) : *tile;
    run_passes(&a->second, &a->room, &source, &target, inverse, factor);
    if (!direct) write_rows(to, a->padded, row, rows, columns, tile);
  }
}

OUT_OF_LINE void multiply_along(const array* from, const array* table, int64_t count, int conjugates,
                                number factor, const array* to) {
  const number sign = conjugates ? -1 : 1;
  for (int64_t k = 0; k < count; k += LANES) {
    const pair weights = get(*table, k);
    const pair product = times(read_before(count, from, k), pair_of(weights.re, weights.im * sign));
    write_before(count, to, k, scaled(product, factor));
  }
}

static void clear_entries(array table, int64_t first, int64_t end) {
  for (int64_t k = first; k < end; k += LANES) put(table, k, pair_of(splat(0), splat(0)));
}

/* The chirp is even, so its inverse's response is the conjugate of its own. */
static void transform_complex_along(const along* a, const array* from, const array* to, number factor) {
  const array* line = &a->convolved;
  if (a->padded == a->length) {
    transform_folded(a, from, to, a->inverse, factor);
    return;
  }
  multiply_along(from, &a->chirp, a->length, a->inverse, 1, line);
  clear_entries(*line, a->length, a->padded);
  transform_folded(a, line, line, 0, 1);
  multiply_along(line, &a->response, a->padded, a->inverse, 1, line);
  transform_folded(a, line, line, 1, 1);
  multiply_along(line, &a->chirp, a->length, a->inverse, factor, to);
}

OUT_OF_LINE void mix_mirrors_along(const along* a, const array* from, const array* to) {
  const array source = *from;
  const array target = *to;
  const array roots = a->mirror_roots;
  const int64_t half = a->length;
  const int inverse = a->inverse;
  const number factor = inverse ? a->factor : (number)0.5;
  for (int64_t next = 1; 2 * next <= half; next += LANES) {
    const int64_t k = lesser(next, half / 2 + 1 - LANES);
    const int64_t mirror = half - k - (LANES - 1);
    pair low = read_whole(source, k);
    pair high = read_whole(source, mirror);
    high = pair_of(reversed(high.re), reversed(high.im));
    mix_mirrors(&low, &high, get(roots, k), inverse, factor);
    write_whole(target, k, low);
    write_whole(target, mirror, pair_of(reversed(high.re), reversed(high.im)));
  }
  const number other = inverse ? source.re[half * source.stride] : source.im[0];
  const number sum = source.re[0] + other;
  const number difference = source.re[0] - other;
  target.re[0] = inverse ? sum * factor : sum;
  target.im[0] = inverse ? difference * factor : 0;
  if (inverse) return;
  target.re[half * target.stride] = difference;
  target.im[half * target.stride] = 0;
}

/* Entry `n - k` of the spectrum of reals is the conjugate of entry `k`. */
OUT_OF_LINE void complete_line(const array* given, int64_t n) {
  const array line = *given;
  const int64_t count = (n - 1) / 2;
  for (int64_t next = 1; next <= count; next += LANES) {
    const int64_t k = lesser(next, count + 1 - LANES);
    const pair z = read_whole(line, k);
    write_whole(line, n - k - (LANES - 1), pair_of(reversed(z.re), -reversed(z.im)));
  }
}

static void transform_along(const along* a, array from, array to) {
  const array whole = a->whole;
  const int is_halved = a->length != a->n;
  const int fills_whole = a->is_real && a->inverse;
  const int reads_whole = a->is_real && !a->inverse;
  if (is_halved && a->inverse) {
    mix_mirrors_along(a, &from, &whole);
    to = array_of(to.re, to.re + 1, 2);
  } else if (is_halved) {
    from = array_of(from.re, from.re + 1, 2);
  } else if (fills_whole) {
    copy_entries(&from, 0, a->n / 2 + 1, &whole, 0);
    whole.im[0] = 0;
    complete_line(&whole, a->n);
  }
  transform_complex_along(a, fills_whole ? &whole : &from, reads_whole ? &whole : &to,
                          is_halved ? 1 : a->factor);
  if (reads_whole && is_halved) {
    mix_mirrors_along(a, &whole, &to);
  } else if (reads_whole) {
    whole.im[0] = 0;
    for (int64_t k = 0; 2 * k < a->n; k += LANES) write_before(a->n / 2 + 1, &to, k, get(whole, k));
  }
}

static void prepare_convolution_along(along* a, number** scratch) {
  a->chirp = take_table(scratch, a->length);
  a->convolved = take_table(scratch, a->padded);
  a->response = take_table(scratch, a->padded);
  const array response = a->response;
  fill_chirp(&a->chirp, a->length);
  clear_entries(response, a->length, a->padded);
  for (int64_t k = 0; k < a->length; ++k) {
    response.re[k] = response.re[a->padded - k] = a->chirp.re[k];
    response.im[k] = response.im[a->padded - k] = -a->chirp.im[k];
  }
  transform_folded(a, &response, &response, 0, 1 / as_number(a->padded));
}

static void prepare_along(along* a, int64_t n, int64_t option, number* scratch) {
  a->n = n;
  a->length = fourier_complex_length((uint32_t)n, option);
  a->padded = fourier_padded_length((uint32_t)a->length);
  a->inverse = (option & FOURIER_INVERSE) != 0;
  a->is_real = (option & FOURIER_REAL) != 0;
  a->factor = a->inverse ? 1 / as_number(n) : 1;
  const int64_t rows = fourier_folded_rows((uint32_t)a->padded);
  const int64_t columns = (uint32_t)a->padded / (uint32_t)rows;
  const int64_t blocks = (columns + FOURIER_MOST_LANES - 1) / FOURIER_MOST_LANES;
  prepare_passes(&a->first, rows, &scratch);
  prepare_passes(&a->second, columns, &scratch);
  take_tiles(&a->room, &scratch, columns);
  a->block_roots = take_table(&scratch, blocks * rows);
  a->place_roots = take_table(&scratch, FOURIER_MOST_LANES * rows);
  for (int64_t block = 0; block < blocks; ++block) {
    const array roots = from_offset(a->block_roots, block * rows);
    fill_roots(&roots, rows, block * FOURIER_MOST_LANES, a->padded);
  }
  for (int64_t k = 1; k < rows; ++k) {
    const array roots = from_offset(a->place_roots, k * FOURIER_MOST_LANES);
    fill_roots(&roots, FOURIER_MOST_LANES, k, a->padded);
  }
  /* An odd number of vectors, so that a column is spread over the cache's sets. */
  a->turned_stride = rounded_up(rows, LANES) | (rows > 2 * LANES ? LANES : 0);
  a->turned = take_table(&scratch, columns * a->turned_stride);
  /* Idle lanes would be slow on subnormal leftovers. */
  if (rows < LANES) clear_entries(a->turned, 0, columns * a->turned_stride);
  if (a->padded != a->length) prepare_convolution_along(a, &scratch);
  a->whole = take_table(&scratch, a->is_real ? a->length : 0);
  if (a->length == n) return;
  a->mirror_roots = take_table(&scratch, a->length / 2 + 1);
  fill_roots(&a->mirror_roots, a->length / 2 + 1, 1, n);
}

#endif
