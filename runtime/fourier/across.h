/* Many transforms, one to a lane: the columns of a matrix, or short lines. */
#ifndef FERRULE_RUNTIME_FOURIER_ACROSS_H
#define FERRULE_RUNTIME_FOURIER_ACROSS_H

#include "passes.h"

typedef struct {
  int64_t n;      /* Of the transform. */
  int64_t length; /* Of the complex transform inside it. */
  int inverse, is_real;
  number factor;
  passes all;
  tiles room;
  array chirp, response; /* For Bluestein's method. */
  array mirror_roots;    /* For an even number of reals. */
} across;

/* Since jk = (j^2 + k^2 - (k-j)^2)/2, a transform is a convolution with a chirp, which may be padded. */
OUT_OF_LINE void prepare_convolution_across(across* a, number** scratch) {
  const int64_t padded = a->all.length;
  const array tile = a->room.first;
  a->chirp = take_table(scratch, a->length);
  a->response = take_table(scratch, padded);
  fill_chirp(&a->chirp, a->length);
  for (int64_t k = 0; k < padded; ++k) {
    const int64_t distance = lesser(k, padded - k);
    put(tile, k, distance < a->length ? conjugate(spread(a->chirp, distance)) : pair_of(splat(0), splat(0)));
  }
  run_passes(&a->all, &a->room, &tile, &tile, 0, 1 / as_number(padded));
  copy_entries(&tile, 0, padded, &a->response, 0);
}

OUT_OF_LINE void multiply_across(const array* from, const array* table, int64_t count, number factor,
                                 const array* to) {
  const array source = *from;
  const array target = *to;
  const array weights = *table;
  for (int64_t k = 0; k < count; ++k)
    put(target, k, scaled(times(get(source, k), spread(weights, k)), factor));
}

static void transform_complex_across(const across* a, const array* from, const array* to, number factor) {
  const array* tile = &a->room.first;
  if (a->all.length == a->length) {
    run_passes(&a->all, &a->room, from, to, a->inverse, factor);
    return;
  }
  const array source = swapped_if(a->inverse, *from);
  const array target = swapped_if(a->inverse, *to);
  multiply_across(&source, &a->chirp, a->length, 1, tile);
  for (int64_t k = a->length; k < a->all.length; ++k) put(*tile, k, pair_of(splat(0), splat(0)));
  run_passes(&a->all, &a->room, tile, tile, 0, 1);
  multiply_across(tile, &a->response, a->all.length, 1, tile);
  run_passes(&a->all, &a->room, tile, tile, 1, 1);
  multiply_across(tile, &a->chirp, a->length, factor, &target);
}

OUT_OF_LINE void mix_mirrors_across(const across* a, const array* from, const array* to) {
  const array source = *from;
  const array target = *to;
  const array roots = a->mirror_roots;
  const int64_t half = a->length;
  const int inverse = a->inverse;
  const number factor = inverse ? a->factor : (number)0.5;
  const pair first = get(source, 0);
  if (inverse) {
    const lanes last = get(source, half).re;
    put(target, 0, scaled(pair_of(first.re + last, first.re - last), factor));
  } else {
    put(target, 0, pair_of(first.re + first.im, splat(0)));
    put(target, half, pair_of(first.re - first.im, splat(0)));
  }
  for (int64_t k = 1; 2 * k <= half; ++k) {
    pair low = get(source, k);
    pair high = get(source, half - k);
    mix_mirrors(&low, &high, spread(roots, k), inverse, factor);
    put(target, k, low);
    put(target, half - k, high);
  }
}

/* Entry `n - k` of the spectrum of reals is the conjugate of entry `k`. */
static void complete_spectrum(array tile, int64_t n) {
  for (int64_t k = 1; 2 * k < n; ++k) put(tile, n - k, conjugate(get(tile, k)));
}

/* For an odd number of reals, both arrays are the first tile. */
OUT_OF_LINE void transform_across(const across* a, const array* from, const array* to) {
  const array* tile = &a->room.first;
  const int is_halved = a->length != a->n;
  if (a->is_real && a->inverse && !is_halved) {
    store(tile->im, splat(0));
    complete_spectrum(*tile, a->n);
  }
  if (is_halved && a->inverse) mix_mirrors_across(a, from, tile);
  transform_complex_across(a, is_halved && a->inverse ? tile : from, is_halved && !a->inverse ? tile : to,
                           is_halved ? 1 : a->factor);
  if (is_halved && !a->inverse) mix_mirrors_across(a, tile, to);
  if (a->is_real && !a->inverse && !is_halved) store(tile->im, splat(0));
}

static void prepare_across(across* a, int64_t n, int64_t option, number* scratch) {
  a->n = n;
  a->length = fourier_complex_length((uint32_t)n, option);
  a->inverse = (option & FOURIER_INVERSE) != 0;
  a->is_real = (option & FOURIER_REAL) != 0;
  a->factor = a->inverse ? 1 / as_number(n) : 1;
  prepare_passes(&a->all, fourier_padded_length((uint32_t)a->length), &scratch);
  take_tiles(&a->room, &scratch, option & FOURIER_WHOLE_SPECTRUM && n > a->all.length ? n : a->all.length);
  if (a->all.length != a->length) prepare_convolution_across(a, &scratch);
  if (a->length == n) return;
  a->mirror_roots = take_table(&scratch, a->length / 2 + 1);
  fill_roots(&a->mirror_roots, a->length / 2 + 1, 1, n);
}

/* The operand or the result: a signal with `length` entries for each transform. */
typedef struct {
  array signal;
  int64_t length;
} side;

/* Up to a vector of `count` lines, each of which lies in one piece. */
static void transform_lines_across(const across* a, side from, side to, int64_t count) {
  const array* tile = &a->room.first;
  const int is_halved = a->length != a->n;
  const int64_t read = from.length * from.signal.stride;
  const int64_t written = to.length * to.signal.stride;
  /* Parts that lie side by side have the tile's own order, and so have the reals that are taken in twos. */
  const int reads_both = from.signal.stride == 2 || (!from.signal.im && is_halved);
  const int writes_both = to.signal.stride == 2 || (!to.signal.im && is_halved);
  rows_to_lanes(from.signal.re, read, count, read, tile->re, reads_both ? LANES : 2 * LANES);
  if (!reads_both && from.signal.im) rows_to_lanes(from.signal.im, read, count, read, tile->im, 2 * LANES);
  for (int64_t k = 0; !reads_both && !from.signal.im && k < read; ++k)
    store(tile->im + k * tile->stride, splat(0));
  transform_across(a, tile, tile);
  if (!from.signal.im && to.length == a->n) complete_spectrum(*tile, a->n);
  lanes_to_rows(tile->re, writes_both ? LANES : 2 * LANES, written, to.signal.re, written, count);
  if (!writes_both && to.signal.im) lanes_to_rows(tile->im, 2 * LANES, written, to.signal.im, written, count);
}

/* Where the passes find or leave these columns: in the matrix if they can, or else in the first tile. */
static array place_of_columns(const across* a, side s, int64_t first, int64_t columns) {
  if (columns < LANES || s.signal.stride != 1 || (a->is_real && a->length == a->n)) return a->room.first;
  return s.signal.im ? rows_of(s.signal, first, columns)
                     : array_of(s.signal.re + first, s.signal.re + first + columns, 2 * columns);
}

static void copy_columns(const across* a, side s, int64_t first, int64_t columns, int reads) {
  /* Reals that are taken in twos fill both parts of the tile in turn; what is written past them is harmless.
   */
  const array tile = a->room.first;
  const int is_in_twos = !s.signal.im && a->length != a->n;
  const array place = is_in_twos ? array_of(tile.re, tile.im, LANES) : tile;
  if (reads) {
    read_rows(&s.signal, s.length * columns, first, columns, s.length, &place);
  } else {
    write_rows(&s.signal, s.length * columns, first, columns, s.length, &place);
  }
}

/* Each column of one matrix. The last vector overlaps the one before it. */
static void transform_columns(const across* a, side from, side to, int64_t columns) {
  for (int64_t next = 0; next < columns; next += LANES) {
    const int64_t first = columns < LANES ? 0 : lesser(next, columns - LANES);
    const array source = place_of_columns(a, from, first, columns);
    const array target = place_of_columns(a, to, first, columns);
    if (source.re == a->room.first.re) copy_columns(a, from, first, columns, 1);
    transform_across(a, &source, &target);
    if (target.re == a->room.first.re) copy_columns(a, to, first, columns, 0);
  }
}

#endif
