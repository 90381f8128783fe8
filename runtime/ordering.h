/* The positions of the lowest keys of a list, in order; of equal keys, the earlier first. All of it takes a
 * time in proportion to the list's length. */
#ifndef FERRULE_RUNTIME_ORDERING_H
#define FERRULE_RUNTIME_ORDERING_H

#include "lanes.h"

enum {
  /* Up to this length, comparing each key with all others is faster than clearing and summing counters. */
  MOST_COMPARED = LANES > 1 ? 10 * LANES : 24,
  /* The lines that a pass writes to all fit the first cache, which is worth more than a pass less. */
  DIGIT = 8,
  /* Keys of so few bits take one pass, if there are enough of them to repay the counters. */
  WHOLE_DIGIT = 11,
  FEWEST_FOR_WHOLE_DIGIT = 1600,
  /* With fewer groups, the minima of a long list would wait for each other's stores. */
  GROUPS_OF_LONG_LIST = 64,
  LONG_LIST = 1024,
};

/* A key's words may be a float's bits, and words and positions may lie among the items, so these copy bytes.
 */
INLINED int32_t word_at(const int32_t* words, int64_t i) {
  int32_t bits;
  STANDARD(memcpy)(&bits, words + i, sizeof bits);
  return bits;
}
INLINED integer_lanes words_from(const int32_t* words, int64_t i) {
  integer_lanes bits;
  STANDARD(memcpy)(&bits, words + i, sizeof bits);
  return bits;
}
INLINED void set_word(int32_t* words, int64_t i, int32_t bits) {
  STANDARD(memcpy)(words + i, &bits, sizeof bits);
}

/* One word of each key. */
struct keys {
  const int32_t* words;
  int32_t if_negative; /* The bits to flip in a negative word, */
  int32_t always;      /* and in every word. */
};

INLINED int32_t key_at(struct keys keys, int64_t i) {
  const int32_t bits = word_at(keys.words, i);
  return bits ^ (-(bits < 0) & keys.if_negative) ^ keys.always;
}
INLINED integer_lanes keys_from(struct keys keys, int64_t i) {
  const integer_lanes bits = words_from(keys.words, i);
  return bits ^ (-((bits < 0) & 1) & keys.if_negative) ^ keys.always;
}

struct scratch {
  uint64_t* items; /* Two for each key. */
  uint32_t* counters;
};

INLINED int32_t position_at(const int32_t* from, int64_t i) { return from ? word_at(from, i) : (int32_t)i; }

/* A key's place is the number of keys that go before it. */
INLINED void place_by_comparing(const int32_t* keys, const int32_t* from, int32_t count, int32_t* to) {
  static const int32_t lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int32_t width = count < LANES ? count : LANES;
  for (int32_t next = 0; next < count; next += LANES) {
    const int32_t first = next + width > count ? count - width : next;
    const integer_lanes own = words_from(keys, first);
    integer_lanes places = SPLAT(integer_lanes, first);
    integer_lanes later = SPLAT(integer_lanes, 0);
    UNROLLED_BY_FOUR for (int32_t j = 0; j < first; ++j) places -= (word_at(keys, j) > own) & 1;
    UNROLLED_BY_FOUR for (int32_t j = first + width; j < count; ++j) later += (word_at(keys, j) < own) & 1;
    for (int32_t j = 0; j < width; ++j) {
      const int32_t key = word_at(keys, first + j);
      places += ((key < own) | ((key == own) & (j < words_from(lane_numbers, 0)))) & 1;
    }
    int32_t place[LANES];
    *(integer_lanes*)place = places + later;
    for (int32_t j = 0; j < width; ++j) to[place[j]] = position_at(from, first + j);
  }
}

struct range {
  uint32_t lowest;
  int bits; /* of the greatest distance from that */
};

/* There are at least LANES keys. */
INLINED struct range range_of(const int32_t* keys, int64_t count) {
  integer_lanes low = words_from(keys, count - LANES);
  integer_lanes high = low;
  for (int64_t i = 0; i + LANES <= count; i += LANES) {
    const integer_lanes some = words_from(keys, i);
    low = CHOOSE(some < low, some, low);
    high = CHOOSE(some > high, some, high);
  }
  int32_t lows[LANES], highs[LANES];
  *(integer_lanes*)lows = low;
  *(integer_lanes*)highs = high;
  int32_t lowest = lows[0], highest = highs[0];
  for (int lane = 1; lane < LANES; ++lane) {
    if (lows[lane] < lowest) lowest = lows[lane];
    if (highs[lane] > highest) highest = highs[lane];
  }
  struct range range = {(uint32_t)lowest, 0};
  for (uint32_t span = (uint32_t)highest - (uint32_t)lowest; span != 0; span >>= 1) ++range.bits;
  return range;
}

INLINED void clear(uint32_t* counters, uint32_t count) {
  for (uint32_t i = 0; i < count; i += LANES) *(integer_lanes*)(counters + i) = SPLAT(integer_lanes, 0);
}

/* Turns the count of each digit into the place of its first key. */
INLINED void accumulate(uint32_t* counters, uint32_t count) {
  uint32_t total = 0;
  UNROLLED_BY_FOUR for (uint32_t i = 0; i < count; ++i) {
    const uint32_t own = counters[i];
    counters[i] = total;
    total += own;
  }
}

/* The processor's own prefetcher cannot follow as many streams as there are digits. */
INLINED void fetch_next_line(const void* place) {
#if LANES > 1
  __builtin_prefetch((const void*)((uintptr_t)place + 64), 1);
#else
  (void)place;
#endif
}

INLINED void append_item(uint64_t* place, uint64_t item) {
  fetch_next_line(place);
  *place = item;
}

/* A radix sort from the lowest digit, over only the bits in which the keys differ. An item has a key's digits
 * that are still to come in its low half, and its position in the high one. Each pass counts the next one's
 * digits. The keys and `from` may lie in the second half of the items. */
INLINED void place_by_digits(const int32_t* keys, const int32_t* from, int64_t count, int32_t* to,
                             struct scratch scratch) {
  const struct range range = range_of(keys, count);
  const int is_one_digit = range.bits <= (count < FEWEST_FOR_WHOLE_DIGIT ? DIGIT : WHOLE_DIGIT);
  int passes = is_one_digit ? 1 : (range.bits + DIGIT - 1) / DIGIT;
  int width = 4;
  while (passes * width < range.bits) ++width;
  const uint32_t digits = (uint32_t)1 << width, mask = digits - 1;
  uint32_t* places = scratch.counters;
  clear(places, is_one_digit ? digits : 2 * digits);
  UNROLLED_BY_FOUR for (int64_t i = 0; i < count; ++i) {
    ++places[((uint32_t)word_at(keys, i) - range.lowest) & mask];
  }
  accumulate(places, digits);
  if (is_one_digit) {
    for (int64_t i = 0; i < count; ++i)
      to[places[(uint32_t)word_at(keys, i) - range.lowest]++] = position_at(from, i);
    return;
  }
  uint32_t* counts = places + digits;
  uint64_t *items = scratch.items, *others = items + count;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t key = (uint32_t)word_at(keys, i) - range.lowest, rest = key >> width;
    ++counts[rest & mask];
    append_item(items + places[key & mask]++, (uint64_t)position_at(from, i) << 32 | rest);
  }
  int shift = 0;
  for (; passes > 2; --passes, shift += width) {
    uint32_t* const used = places;
    places = counts;
    counts = used;
    accumulate(places, digits);
    clear(counts, digits);
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t item = items[i];
      ++counts[(uint32_t)item >> (shift + width) & mask];
      append_item(others + places[(uint32_t)item >> shift & mask]++, item);
    }
    uint64_t* const read = items;
    items = others;
    others = read;
  }
  accumulate(counts, digits);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t item = items[i];
    int32_t* const place = to + counts[(uint32_t)item >> shift]++;
    fetch_next_line(place);
    *place = (int32_t)(item >> 32);
  }
}

/* Writes the positions `from`, or 0, 1, ... if that is null, in the order of their keys. `to` may be `from`.
 */
OUT_OF_LINE void arrange(const struct keys* given, const int32_t* from, int64_t count, int32_t* to,
                         const struct scratch* scratch) {
  const struct keys keys = *given;
  const int32_t* list = keys.words;
  /* A short list is copied too, since a whole vector is read. */
  if (from || keys.if_negative || count < LANES) {
    int32_t* const copy = (int32_t*)(scratch->items + count);
    for (int64_t i = 0; i < count; ++i) {
      const int32_t position = position_at(from, i);
      set_word(copy, i, key_at(keys, position));
      set_word(copy, count + i, position);
    }
    list = copy;
    from = copy + count;
  }
  if (count <= MOST_COMPARED) {
    place_by_comparing(list, from, (int32_t)count, to);
    return;
  }
  int64_t ordered = 1;
  while (ordered < count && word_at(list, ordered - 1) <= word_at(list, ordered)) ++ordered;
  if (ordered < count) {
    place_by_digits(list, from, count, to, *scratch);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = position_at(from, i);
  }
}

/* Orders each run of positions whose keys agree so far by the keys' next word, until no run is left. */
INLINED void settle_ties(const int32_t* words, int64_t word_count, int64_t stride, int32_t* positions,
                         int64_t count, uint8_t* starts_run, const struct scratch* scratch) {
  for (int64_t i = 0; i < count; ++i) starts_run[i] = 0;
  for (int has_ties = 1; has_ties && --word_count > 0; words += stride) {
    const struct keys next = {words + stride, 0, 0};
    has_ties = 0;
    for (int64_t first = 0, end; first < count; first = end) {
      const int32_t shared = word_at(words, positions[first]);
      for (end = first + 1; end < count && !starts_run[end] && word_at(words, positions[end]) == shared;)
        ++end;
      starts_run[first] = 1;
      if (end - first == 1) continue;
      arrange(&next, positions + first, end - first, positions + first, scratch);
      has_ties = 1;
    }
  }
}

/* A key that at least `wanted` keys do not exceed, and seldom half as many again: the keys are dealt into
 * groups, and this is the highest of the `wanted` lowest minima. `room` has two integers for each group. */
INLINED int32_t threshold_of(struct keys keys, int64_t count, int64_t wanted, int64_t groups, int32_t* room,
                             const struct scratch* scratch) {
  for (int64_t group = 0; group < groups; group += LANES)
    *(integer_lanes*)(room + group) = SPLAT(integer_lanes, INT32_MAX);
  for (int64_t first = 0; first + groups <= count; first += groups) {
    for (int64_t group = 0; group < groups; group += LANES) {
      const integer_lanes some = keys_from(keys, first + group), least = *(integer_lanes*)(room + group);
      *(integer_lanes*)(room + group) = CHOOSE(some < least, some, least);
    }
  }
  const struct keys minima = {room, 0, 0};
  arrange(&minima, 0, groups, room + groups, scratch);
  return room[room[groups + wanted - 1]];
}

/* Lists the positions of the keys below `threshold`, and of the first `ties` that equal it. */
INLINED int64_t list_up_to(struct keys keys, int64_t count, int32_t threshold, int64_t ties,
                           int32_t* listed) {
  int64_t found = 0;
  int32_t limit = threshold;
  for (int64_t first = 0; first < count; first += SEARCH_WIDTH) {
    const int width = (int)lesser(count - first, SEARCH_WIDTH);
    uint64_t hits = 0;
    int i = 0;
    for (; i + LANES <= width; i += LANES) hits |= TRUE_LANES(keys_from(keys, first + i) <= limit) << i;
    for (; i < width; ++i) hits |= (uint64_t)(key_at(keys, first + i) <= limit) << i;
    for (; hits != 0; hits &= hits - 1) {
      const int64_t position = first + lowest_bit(hits);
      listed[found++] = (int32_t)position;
      ties -= key_at(keys, position) == threshold;
    }
    if (ties > 0) continue;
    if (threshold == INT32_MIN) break;
    limit = threshold - 1;
  }
  return found;
}

/* src/ir/routines.cpp lists the arrays. */
INLINED void order(void* const* arrays, struct keys keys, int64_t word_count, int64_t length, int64_t room) {
  const int32_t given = *(const int32_t*)arrays[1];
  const int64_t count = given < 0 ? 0 : lesser(given, length);
  const int64_t wanted = lesser(room, count);
  int32_t* const result = (int32_t*)arrays[2];
  const struct scratch scratch = {(uint64_t*)arrays[3], (uint32_t*)arrays[4]};
  int32_t* const positions = room >= count ? result : (int32_t*)arrays[5];
  for (int64_t i = wanted; i < room; ++i) result[i] = 0;
  if (wanted == 0) return;

  int64_t groups = (2 * wanted + 15) / 16 * 16;
  if (count >= LONG_LIST && groups < GROUPS_OF_LONG_LIST) groups = GROUPS_OF_LONG_LIST;
  const int selects = count >= 3 * groups;
  int64_t listed = count;
  if (selects) {
    const int32_t threshold = threshold_of(keys, count, wanted, groups, positions, &scratch);
    listed = list_up_to(keys, count, threshold, word_count > 1 ? count : wanted, positions);
  }
  arrange(&keys, selects ? positions : 0, listed, positions, &scratch);
  if (word_count > 1)
    settle_ties(keys.words, word_count, length, positions, listed, (uint8_t*)arrays[6], &scratch);
  for (int64_t i = 0; positions != result && i < wanted; ++i) result[i] = positions[i];
}

OUT_OF_LINE void order_integers(void* const* arrays, int64_t word_count, int64_t length, int64_t room) {
  const struct keys keys = {(const int32_t*)arrays[0], 0, 0};
  order(arrays, keys, word_count, length, room);
}

#endif
