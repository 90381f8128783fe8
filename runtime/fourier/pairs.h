/* Vectors of complex numbers, the arrays that hold them, and roots of unity. */
#ifndef FERRULE_RUNTIME_FOURIER_PAIRS_H
#define FERRULE_RUNTIME_FOURIER_PAIRS_H

#include "../vectors.h"
#include "lengths.h"

typedef struct {
  lanes re, im;
} pair;

INLINED pair pair_of(lanes re, lanes im) {
  const pair z = {re, im};
  return z;
}
INLINED pair plus(pair a, pair b) { return pair_of(a.re + b.re, a.im + b.im); }
INLINED pair minus(pair a, pair b) { return pair_of(a.re - b.re, a.im - b.im); }
INLINED pair conjugate(pair a) { return pair_of(a.re, -a.im); }
INLINED pair times_minus_i(pair a) { return pair_of(a.im, -a.re); }
INLINED pair scaled(pair a, number factor) { return pair_of(a.re * factor, a.im * factor); }
INLINED pair times(pair a, pair b) {
  return pair_of(multiply_add(a.re, b.re, -(a.im * b.im)), multiply_add(a.re, b.im, a.im * b.re));
}
/* a + factor b */
INLINED pair plus_multiple(pair a, number factor, pair b) {
  return pair_of(multiply_add(b.re, splat(factor), a.re), multiply_add(b.im, splat(factor), a.im));
}

/* Entry `i` is at `i * stride` from each part. */
typedef struct {
  number *re, *im;
  int64_t stride;
} array;

INLINED array array_of(number* re, number* im, int64_t stride) {
  const array a = {re, im, stride};
  return a;
}
/* Exchanging the parts before and after a transform turns it the other way. */
INLINED array swapped_if(int condition, array a) { return condition ? array_of(a.im, a.re, a.stride) : a; }
INLINED array from_offset(array a, int64_t offset) {
  return array_of(a.re + offset, a.im ? a.im + offset : 0, a.stride);
}

/* The vector that starts at entry `i`. */
INLINED pair get(array a, int64_t i) { return pair_of(load(a.re + i * a.stride), load(a.im + i * a.stride)); }
INLINED void put(array a, int64_t i, pair z) {
  store(a.re + i * a.stride, z.re);
  store(a.im + i * a.stride, z.im);
}
/* Entry `i` of a table, in all lanes. */
INLINED pair spread(array table, int64_t i) { return pair_of(splat(table.re[i]), splat(table.im[i])); }

/* A signal is an array whose stride is 1, or 2 if its parts lie side by side. A real one has no `im`. */

OUT_OF_LINE void copy_entries(const array* from, int64_t first, int64_t count, const array* to, int64_t at) {
  for (int64_t i = 0; i < count; ++i) {
    to->re[(at + i) * to->stride] = from->re[(first + i) * from->stride];
    if (to->im) to->im[(at + i) * to->stride] = from->im ? from->im[(first + i) * from->stride] : 0;
  }
}

/* Entries `i` on of a signal, one to a lane. */
INLINED pair read_whole(array signal, int64_t i) {
  if (signal.stride == 1) return pair_of(load(signal.re + i), signal.im ? load(signal.im + i) : splat(0));
  const lanes low = load(signal.re + 2 * i);
  const lanes high = load(signal.re + 2 * i + LANES);
  return pair_of(SHUFFLE(low, high, EVERY_OTHER, 0), SHUFFLE(low, high, EVERY_OTHER, 1));
}

INLINED void write_whole(array signal, int64_t i, pair z) {
  if (signal.stride == 1) {
    store(signal.re + i, z.re);
    if (signal.im) store(signal.im + i, z.im);
    return;
  }
  store(signal.re + 2 * i, SHUFFLE(z.re, z.im, IN_TURNS, 0));
  store(signal.re + 2 * i + LANES, SHUFFLE(z.re, z.im, IN_TURNS, (LANES + 1) / 2));
}

/* The same where the signal may end first. */
INLINED pair read_before(int64_t end, const array* signal, int64_t i) {
  if (i + LANES <= end) return read_whole(*signal, i);
  number parts[2 * LANES];
  const array room = {parts, parts + LANES, 1};
  put(room, 0, pair_of(splat(0), splat(0)));
  copy_entries(signal, i, end - i, &room, 0);
  return get(room, 0);
}

INLINED void write_before(int64_t end, const array* signal, int64_t i, pair z) {
  if (i + LANES <= end) {
    write_whole(*signal, i, z);
    return;
  }
  number parts[2 * LANES];
  const array room = {parts, parts + LANES, 1};
  put(room, 0, z);
  copy_entries(&room, 0, end - i, signal, i);
}

/* Takes a table of `count` entries, and room to run over its end, from the scratch. */
static array take_table(number** scratch, int64_t count) {
  const int64_t room = rounded_up(count, FOURIER_MOST_LANES) + FOURIER_MOST_LANES;
  *scratch += 2 * room;
  return array_of(*scratch - 2 * room, *scratch - room, 1);
}

/* exp(-2 pi i k/n), exact on the axes and within an ulp elsewhere. Whole quarter turns come off in integers,
 * and Taylor's series in the rest converge quickly. */
INLINED pair unit_roots(integer_lanes k, int32_t n) {
  /* (pi/2)^j / j!, with alternating signs, from the highest power down to the third or the second. */
  static const number kSine[] = {(number)6.0669357311061955e-12, (number)-6.688035109811468e-10,
                                 (number)5.692172921967927e-08,  (number)-3.598843235212085e-06,
                                 (number)1.6044118478735983e-04, (number)-4.681754135318688e-03,
                                 (number)7.969262624616705e-02,  (number)-0.6459640975062463};
  static const number kCosine[] = {(number)6.565963114979473e-11, (number)-6.386603083791852e-09,
                                   (number)4.710874778818172e-07, (number)-2.5202042373060607e-05,
                                   (number)9.192602748394266e-04, (number)-2.0863480763352960e-02,
                                   (number)0.25366950790104803,   (number)-1.2337005501361697};
  const number half_pi = (number)1.5707963267948966;
  const number rest_of_half_pi =
      (number)(FERRULE_REAL_BYTES == 4 ? -4.371139000186243e-08 : 6.123233995736766e-17);
  const integer_lanes quarters =
      CONVERT(multiply_add(CONVERT(k, lanes), splat(4 / (number)n), splat((number)0.5)), integer_lanes);
  const lanes t = CONVERT(4 * k - quarters * n, lanes) / (number)n;
  const lanes square = t * t;
  const int first = FERRULE_REAL_BYTES == 4 ? 3 : 0;
  lanes sine = splat(kSine[first]);
  lanes cosine = splat(kCosine[first]);
  UNROLLED for (int j = first + 1; j < 8; ++j) {
    sine = multiply_add(sine, square, splat(kSine[j]));
    cosine = multiply_add(cosine, square, splat(kCosine[j]));
  }
  sine = multiply_add(t, splat(half_pi), t * multiply_add(sine, square, splat(rest_of_half_pi)));
  cosine = multiply_add(cosine, square, splat(1));
  const integer_lanes odd = quarters & 1;
  const integer_lanes sign = 1 - (quarters & 2);
  return times(pair_of(cosine, -sine),
               pair_of(CONVERT(sign & (odd - 1), lanes), CONVERT(-sign & -odd, lanes)));
}

/* Entry `j` becomes exp(-2 pi i j step/n). */
OUT_OF_LINE void fill_roots(const array* table, int64_t count, int64_t step, int64_t n) {
  for (int64_t j = 0; j < count; j += LANES)
    put(*table, j, unit_roots((lane_numbers() + (int32_t)j) * (int32_t)step, (int32_t)n));
}

/* Entry `j` becomes exp(-pi i j^2/n). */
OUT_OF_LINE void fill_chirp(const array* table, int64_t n) {
  const int32_t period = (int32_t)(2 * n);
  int32_t square = 0;
  for (int32_t j = 0; j < n; j += LANES) {
    int32_t each[LANES];
    for (int l = 0; l < LANES; ++l) {
      each[l] = square;
      square += 2 * (j + l) + 1;
      square -= square >= period ? period : 0;
    }
    integer_lanes squares;
    STANDARD(memcpy)(&squares, each, sizeof squares);
    put(*table, j, unit_roots(squares, period));
  }
}

/* Turns entries `k` and `half - k` of the transform of `2 half` reals, taken as complex numbers, into those
 * of their own transform, or back. `root` is exp(-pi i k/half). */
INLINED void mix_mirrors(pair* low, pair* high, pair root, int inverse, number factor) {
  const pair even = plus(*low, conjugate(*high));
  const pair odd =
      times(minus(*low, conjugate(*high)), pair_of(root.im, root.re * (number)(inverse ? 1 : -1)));
  *low = scaled(plus(even, odd), factor);
  *high = scaled(pair_of(even.re - odd.re, odd.im - even.im), factor);
}

#endif
