/* Stockham's passes, on one transform in each lane. They leave their results in order, so the first can read
 * the operand where it lies and the last can write the result. */
#ifndef FERRULE_RUNTIME_FOURIER_PASSES_H
#define FERRULE_RUNTIME_FOURIER_PASSES_H

#include "pairs.h"

INLINED void butterfly_2(pair* z) {
  const pair first = z[0];
  z[0] = plus(first, z[1]);
  z[1] = minus(first, z[1]);
}

INLINED void butterfly_3(pair* z) {
  const number sine = (number)0.86602540378443864676;
  const pair sum = plus(z[1], z[2]);
  const pair turned = times_minus_i(minus(z[1], z[2]));
  const pair middle = plus_multiple(z[0], (number)-0.5, sum);
  z[0] = plus(z[0], sum);
  z[1] = plus_multiple(middle, sine, turned);
  z[2] = plus_multiple(middle, -sine, turned);
}

/* On every `step`-th entry. */
INLINED void butterfly_4(pair* z, int step) {
  const pair even_sum = plus(z[0], z[2 * step]);
  const pair even_difference = minus(z[0], z[2 * step]);
  const pair odd_sum = plus(z[step], z[3 * step]);
  const pair turned = times_minus_i(minus(z[step], z[3 * step]));
  z[0] = plus(even_sum, odd_sum);
  z[step] = plus(even_difference, turned);
  z[2 * step] = minus(even_sum, odd_sum);
  z[3 * step] = minus(even_difference, turned);
}

INLINED void butterfly_5(pair* z) {
  const number cosines[] = {(number)0.30901699437494742410, (number)-0.80901699437494742410};
  const number sines[] = {(number)0.95105651629515357212, (number)0.58778525229247312917};
  pair sums[2], turned[2];
  UNROLLED for (int k = 0; k < 2; ++k) {
    sums[k] = plus(z[1 + k], z[4 - k]);
    turned[k] = times_minus_i(minus(z[1 + k], z[4 - k]));
  }
  UNROLLED for (int k = 0; k < 2; ++k) {
    const pair even = plus_multiple(plus_multiple(z[0], cosines[k], sums[0]), cosines[1 - k], sums[1]);
    const pair odd = plus_multiple(scaled(turned[0], sines[k]), k == 0 ? sines[1] : -sines[0], turned[1]);
    z[1 + k] = plus(even, odd);
    z[4 - k] = minus(even, odd);
  }
  z[0] = plus(z[0], plus(sums[0], sums[1]));
}

/* z exp(-2 pi i k/16), for a constant `k`. */
INLINED pair turned_sixteenths(pair z, int k) {
  const number cosine = (number)0.92387953251128675613;
  const number sine = (number)0.38268343236508977173;
  if (k & 8) z = pair_of(-z.re, -z.im);
  if (k & 4) z = times_minus_i(z);
  if (k % 4 == 0) return z;
  if (k % 4 == 2) return scaled(plus(z, times_minus_i(z)), (number)0.70710678118654752440);
  return times(z, k % 4 == 1 ? pair_of(splat(cosine), splat(-sine)) : pair_of(splat(sine), splat(-cosine)));
}

/* Of 8 or 16 entries. Frequency `k` ends at `place_of(k, radix)`. */
INLINED void butterfly_in_fours(pair* z, int radix) {
  const int rest = radix / 4;
  UNROLLED for (int j = 0; j < rest; ++j) {
    butterfly_4(z + j, rest);
    UNROLLED for (int k = 1; k < 4; ++k) z[j + rest * k] =
        turned_sixteenths(z[j + rest * k], j * k * 16 / radix);
  }
  UNROLLED for (int k = 0; k < 4; ++k) rest == 2 ? butterfly_2(z + 2 * k) : butterfly_4(z + 4 * k, 1);
}

INLINED int place_of(int k, int radix) { return radix < 8 ? k : k % 4 * (radix / 4) + k / 4; }

/* It takes `done` interleaved transforms of the length `radix * left` to `done * radix` of the length `left`.
 * If `left` is 1, it may work in place. */
typedef struct {
  array from, to;
  array roots; /* All those of the whole length. */
  int64_t radix, done, left;
  number factor; /* Of the last pass. */
  array spare;   /* Room for a vector of each entry of a butterfly. */
} pass;

INLINED void run_pass(const pass* given, int radix) {
  const pass p = *given;
  const int64_t read_step = p.done * p.left * p.from.stride;
  const int64_t write_step = p.done * p.to.stride;
  for (int64_t group = 0; group < p.left; ++group) {
    for (int64_t i = 0; i < p.done; ++i) {
      pair z[16];
      int64_t at = (group * p.done + i) * p.from.stride;
      UNROLLED for (int j = 0; j < radix; ++j, at += read_step) z[j] =
          pair_of(load(p.from.re + at), load(p.from.im + at));
      switch (radix) {
        case 2: butterfly_2(z); break;
        case 3: butterfly_3(z); break;
        case 4: butterfly_4(z, 1); break;
        case 5: butterfly_5(z); break;
        default: butterfly_in_fours(z, radix);
      }
      const array to = {p.to.re + (group * radix * p.done + i) * p.to.stride,
                        p.to.im + (group * radix * p.done + i) * p.to.stride, write_step};
      if (group != 0) {
        put(to, 0, z[0]);
        UNROLLED for (int k = 1; k < radix; ++k)
            put(to, k, times(z[place_of(k, radix)], spread(p.roots, k * group * p.done)));
      } else {
        UNROLLED for (int k = 0; k < radix; ++k) put(to, k, scaled(z[place_of(k, radix)], p.factor));
      }
    }
  }
}

OUT_OF_LINE void pass_of_2(const pass* p) { run_pass(p, 2); }
OUT_OF_LINE void pass_of_3(const pass* p) { run_pass(p, 3); }
OUT_OF_LINE void pass_of_4(const pass* p) { run_pass(p, 4); }
OUT_OF_LINE void pass_of_5(const pass* p) { run_pass(p, 5); }
OUT_OF_LINE void pass_of_8(const pass* p) { run_pass(p, 8); }
OUT_OF_LINE void pass_of_16(const pass* p) { run_pass(p, 16); }

/* The defining sums of any odd length, in which an entry and its mirror image share their products. */
OUT_OF_LINE void pass_of_odd(const pass* given) {
  const pass p = *given;
  const int64_t step = p.done * p.left;
  const int64_t whole = step * p.radix;
  for (int64_t group = 0; group < p.left; ++group) {
    for (int64_t i = 0; i < p.done; ++i) {
      const int64_t source = group * p.done + i;
      const int64_t target = group * p.radix * p.done + i;
      const pair first = get(p.from, source);
      pair total = first;
      for (int64_t j = 1; 2 * j < p.radix; ++j) {
        const pair low = get(p.from, source + j * step);
        const pair high = get(p.from, source + whole - j * step);
        put(p.spare, 2 * j - 1, plus(low, high));
        put(p.spare, 2 * j, times_minus_i(minus(high, low)));
        total = plus(total, plus(low, high));
      }
      put(p.to, target, scaled(total, p.factor));
      for (int64_t k = 1; 2 * k < p.radix; ++k) {
        pair even = first;
        pair odd = pair_of(splat(0), splat(0));
        for (int64_t j = 1, root = 0; 2 * j < p.radix; ++j) {
          root += k * step;
          root -= root >= whole ? whole : 0;
          even = plus_multiple(even, p.roots.re[root], get(p.spare, 2 * j - 1));
          odd = plus_multiple(odd, p.roots.im[root], get(p.spare, 2 * j));
        }
        UNROLLED for (int side = 0; side < 2; ++side) {
          const int64_t frequency = side ? p.radix - k : k;
          const pair z = side ? minus(even, odd) : plus(even, odd);
          put(p.to, target + frequency * p.done,
              group == 0 ? scaled(z, p.factor) : times(z, spread(p.roots, frequency * group * p.done)));
        }
      }
    }
  }
}

/* The passes of one length. */
typedef struct {
  int64_t length;
  int count;
  uint8_t radices[20];
  array roots;
} passes;

OUT_OF_LINE void prepare_passes(passes* all, int64_t length, number** scratch) {
  uint32_t rest = (uint32_t)length;
  int twos = 0;
  for (; rest % 2 == 0; rest /= 2) ++twos;
  all->length = length;
  all->count = 0;
  /* With the twos last, the middle frequency meets no root but 1 and -1, and so is real if the signal is. */
  for (uint32_t p = 3; rest > 1; p += 2) {
    for (; rest % p == 0; rest /= p) all->radices[all->count++] = (uint8_t)p;
  }
  for (int left = (twos + 3) / 4; left > 0; --left) {
    const int taken = twos / left;
    all->radices[all->count++] = (uint8_t)(1 << taken);
    twos -= taken;
  }
  if (length == 1) all->radices[all->count++] = 1;
  all->roots = take_table(scratch, length);
  fill_roots(&all->roots, length, 1, length);
}

/* A tile is an array in the scratch with a vector for each entry. Passes go to and fro between two. */
typedef struct {
  array first, second, spare;
} tiles;

static array take_tile(number** scratch, int64_t length) {
  number* start = *scratch;
  *scratch += rounded_up(2 * LANES * length, FOURIER_MOST_LANES);
  return array_of(start, start + LANES, 2 * LANES);
}

static void take_tiles(tiles* room, number** scratch, int64_t length) {
  room->first = take_tile(scratch, length + 1);
  room->second = take_tile(scratch, length + 1);
  room->spare = take_tile(scratch, lesser(length, FOURIER_LARGEST_RADIX));
}

/* `from` and `to` may be the first tile. */
OUT_OF_LINE void run_passes(const passes* all, const tiles* room, const array* from, const array* to,
                            int inverse, number factor) {
  pass p = {*from, *from, all->roots, 1, 1, all->length, 1, room->spare};
  array current = *from;
  for (int i = 0; i < all->count; ++i) {
    p.from = swapped_if(inverse, current);
    current = i + 1 == all->count ? *to : current.re == room->first.re ? room->second : room->first;
    p.to = swapped_if(inverse, current);
    p.done *= p.radix;
    p.radix = all->radices[i];
    p.left = (uint32_t)p.left / (uint32_t)p.radix;
    if (i + 1 == all->count) p.factor = factor;
    switch (p.radix) {
      case 2: pass_of_2(&p); break;
      case 3: pass_of_3(&p); break;
      case 4: pass_of_4(&p); break;
      case 5: pass_of_5(&p); break;
      case 8: pass_of_8(&p); break;
      case 16: pass_of_16(&p); break;
      default: pass_of_odd(&p);
    }
  }
}

/* Entry `i` of the tile becomes the vector at `first + i * step` of a signal of the length `end`. */
OUT_OF_LINE void read_rows(const array* signal, int64_t end, int64_t first, int64_t step, int64_t count,
                           const array* tile) {
  const array source = *signal;
  const array target = *tile;
  int64_t i = 0;
  for (; i < count && first + i * step + LANES <= end; ++i)
    put(target, i, read_whole(source, first + i * step));
  for (; i < count; ++i) put(target, i, read_before(end, signal, first + i * step));
}

/* The inverse. Where rows are shorter than vectors, each overwrites what the one before ran over. */
OUT_OF_LINE void write_rows(const array* signal, int64_t end, int64_t first, int64_t step, int64_t count,
                            const array* tile) {
  const array source = *tile;
  const array target = *signal;
  int64_t i = 0;
  for (; i < count && first + i * step + LANES <= end; ++i)
    write_whole(target, first + i * step, get(source, i));
  for (; i < count; ++i) write_before(end, signal, first + i * step, get(source, i));
}

/* Whether passes can reach a signal's rows of this length with no copy. */
INLINED int is_direct(array signal, int64_t row) { return signal.stride == 1 && signal.im && row >= LANES; }
INLINED array rows_of(array signal, int64_t first, int64_t step) {
  return array_of(signal.re + first, signal.im + first, step);
}

#endif
