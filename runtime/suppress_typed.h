/* The part of suppress.c that depends on the precision: REAL, the unsigned BITS of its width, and TYPED
 * names. Beyond one search of the scores, its time follows the number of boxes that pass the threshold.
 * It is included once for each precision, and so has no guard. */

typedef LANES_OF(REAL) TYPED(real_lanes);

/* Lists the boxes whose score is above `least`, or if `takes_equal`, not below it. */
INLINED int32_t TYPED(list_candidates)(const REAL* scores, int64_t count, REAL least, int takes_equal,
                                       int32_t* listed) {
  int32_t found = 0;
  for (int64_t first = 0; first < count; first += SEARCH_WIDTH) {
    const int width = (int)lesser(count - first, SEARCH_WIDTH);
    uint64_t hits = 0;
    int i = 0;
    for (; i + LANES <= width; i += LANES)
      hits |= TRUE_LANES(*(const TYPED(real_lanes)*)(scores + first + i) >= least) << i;
    for (; i < width; ++i) hits |= (uint64_t)(scores[first + i] >= least) << i;
    for (; hits != 0; hits &= hits - 1) {
      listed[found] = (int32_t)(first + lowest_bit(hits));
      found += takes_equal || scores[listed[found]] > least;
    }
  }
  return found;
}

/* The words by which `order` puts the highest score first, and takes -0 for 0. */
INLINED void TYPED(write_keys)(const REAL* scores, const int32_t* listed, int32_t count, uint32_t* keys) {
  const int last = 8 * (int)sizeof(BITS) - 1;
  for (int32_t i = 0; i < count; ++i) {
    const REAL score = scores[listed[i]] + 0;
    BITS bits;
    STANDARD(memcpy)(&bits, &score, sizeof bits);
    const BITS key = bits >> last ? bits ^ (BITS)1 << last : ~bits;
    keys[i] = (uint32_t)(key >> (last - 31));
    if (last > 31) keys[(int64_t)count + i] = (uint32_t)key ^ (uint32_t)1 << 31;
  }
}

/* If a corner is NaN, so is the area. */
INLINED void TYPED(measure)(const REAL* corners, REAL* box) {
  for (int axis = 0; axis < 2; ++axis) {
    const REAL a = corners[axis], b = corners[axis + 2];
    box[LOW_SIDES + axis] = a < b ? a : b;
    box[HIGH_SIDES + axis] = a < b ? b : a;
  }
  box[AREA] = (box[HIGH_SIDES] - box[LOW_SIDES]) * (box[HIGH_SIDES + 1] - box[LOW_SIDES + 1]);
}

INLINED int TYPED(overlaps_any)(const REAL* box, const REAL* kept, int64_t count, REAL threshold) {
  typedef TYPED(real_lanes) reals;
  const reals zero = SPLAT(reals, 0);
  for (; count > 0; count -= LANES, kept += FIELDS * LANES) {
    const reals* const others = (const reals*)kept;
    reals shared = SPLAT(reals, 1);
    UNROLLED_BY_FOUR for (int axis = 0; axis < 2; ++axis) {
      const reals low = SPLAT(reals, box[LOW_SIDES + axis]), high = SPLAT(reals, box[HIGH_SIDES + axis]);
      const reals other_low = others[LOW_SIDES + axis], other_high = others[HIGH_SIDES + axis];
      const reals side =
          CHOOSE(other_high < high, other_high, high) - CHOOSE(other_low > low, other_low, low);
      shared *= CHOOSE(side > zero, side, zero);
    }
    const uint64_t present = ((uint64_t)1 << lesser(count, LANES)) - 1;
    const reals ratio = CHOOSE(shared > zero, shared / (box[AREA] + others[AREA] - shared), zero);
    if (TRUE_LANES(ratio > threshold) & present) return 1;
  }
  return 0;
}

INLINED void TYPED(keep)(const REAL* box, REAL* kept, int64_t place) {
  REAL* const block = kept + place / LANES * LANES * FIELDS;
  for (int field = 0; field < FIELDS; ++field) {
    /* Stale lanes could hold subnormal numbers, which are slow. */
    if (place % LANES == 0) ((TYPED(real_lanes)*)block)[field] = SPLAT(TYPED(real_lanes), 0);
    block[field * LANES + place % LANES] = box[field];
  }
}

FERRULE_CALLED int64_t TYPED(ferrule_routine_suppress)(void* const* arrays, int64_t boxes, int64_t classes,
                                                       int64_t bound) {
  const REAL* const corners = (const REAL*)arrays[0];
  const REAL* const thresholds = (const REAL*)arrays[2];
  const int64_t* const settings = (const int64_t*)arrays[3];
  int32_t* const chosen = (int32_t*)arrays[4];
  REAL* const kept = (REAL*)arrays[6];
  int32_t* const listed = (int32_t*)arrays[7];
  int32_t* const ranking = (int32_t*)arrays[9];
  const int64_t room = lesser(bound, boxes), most = lesser(settings[0], room);
  int64_t total = 0;
  for (int64_t kind = 0; kind < classes && most > 0; ++kind) {
    const REAL* const scores = (const REAL*)arrays[1] + kind * boxes;
    int32_t count = TYPED(list_candidates)(scores, boxes, thresholds[1], settings[1] != 0, listed);
    TYPED(write_keys)(scores, listed, count, (uint32_t*)arrays[8]);
    void* const for_order[] = {arrays[8], &count, ranking, arrays[10], arrays[11], arrays[12], arrays[13]};
    int64_t ordered = 0, found = 0;
    for (int64_t i = 0; i < count && found < most; ++i) {
      if (i == ordered) {
        ordered = lesser((ordered > 0 ? ordered : most) * SURPLUS, count);
        order_integers(for_order, sizeof(REAL) / 4, count, ordered);
      }
      const int32_t position = listed[ranking[i]];
      REAL box[FIELDS];
      TYPED(measure)(corners + 4 * (int64_t)position, box);
      if (TYPED(overlaps_any)(box, kept, found, thresholds[0])) continue;
      TYPED(keep)(box, kept, found++);
      chosen[2 * total] = (int32_t)kind;
      chosen[2 * total++ + 1] = position;
    }
  }
  *(int64_t*)arrays[5] = total;
  int64_t i = 2 * total;
  for (; i + LANES <= 2 * classes * room; i += LANES) *(integer_lanes*)(chosen + i) = SPLAT(integer_lanes, 0);
  for (; i < 2 * classes * room; ++i) chosen[i] = 0;
  return 0;
}
