/* The positions at which a list of flags is true. src/ir/routines.cpp lists the arrays. */
#include "lanes.h"

typedef LANES_OF(uint8_t) byte_lanes;
typedef LANES_OF(int64_t) position_lanes;

FERRULE_CALLED int64_t ferrule_routine_true_positions_bool(void* const* arrays, int64_t length,
                                                           int64_t unused, int64_t option) {
  (void)unused;
  (void)option;
  const uint8_t* const flags = (const uint8_t*)arrays[0];
  int64_t* const positions = (int64_t*)arrays[1];
  int64_t found = 0;
  int64_t first = 0;
  for (; first + SEARCH_WIDTH <= length; first += SEARCH_WIDTH) {
    uint64_t hits = 0;
    UNROLLED_BY_FOUR for (int i = 0; i < SEARCH_WIDTH; i += LANES) {
      hits |= TRUE_LANES(*(const byte_lanes*)(flags + first + i) != 0) << i;
    }
    for (; hits != 0; hits &= hits - 1) positions[found++] = first + lowest_bit(hits);
  }
  for (; first < length; ++first) {
    if (flags[first]) positions[found++] = first;
  }
  *(int64_t*)arrays[2] = found;
  for (; found + LANES <= length; found += LANES)
    *(position_lanes*)(positions + found) = SPLAT(position_lanes, 0);
  for (; found < length; ++found) positions[found] = 0;
  return 0;
}
