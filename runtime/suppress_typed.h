/* The part of suppress.c that depends on the precision: REAL, the unsigned BITS of its width, and TYPED
 * names. Beyond one search of the scores, its time follows the number of boxes that pass the threshold. */

typedef LANES_OF(REAL) TYPED(real_lanes);

/* Lists the boxes whose score is above `least`, or if `takes_equal`, not below it. */
HELPER int32_t TYPED(list_candidates)(const REAL* scores, int64_t count, REAL least, bool takes_equal,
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

/* The words by which the order routine puts the highest score first, and takes -0 for 0. */
HELPER void TYPED(write_keys)(const REAL* scores, const int32_t* listed, int32_t count, uint32_t* keys) {
  const int last = 8 * (int)sizeof(BITS) - 1;
  for (int32_t i = 0; i < count; ++i) {
    const union {
      REAL number;
      BITS bits;
    } score = {scores[listed[i]] + 0};
    const BITS key = score.bits >> last ? score.bits ^ (BITS)1 << last : ~score.bits;
    keys[i] = (uint32_t)(key >> (last - 31));
    if (last > 31) keys[(int64_t)count + i] = (uint32_t)key ^ (uint32_t)1 << 31;
  }
}

/* If a corner is NaN, so is the area. */
HELPER void TYPED(measure)(const REAL* corners, REAL* box) {
  for (int axis = 0; axis < 2; ++axis) {
    const REAL a = corners[axis], b = corners[axis + 2];
    box[LOW + axis] = a < b ? a : b;
    box[HIGH + axis] = a < b ? b : a;
  }
  box[AREA] = (box[HIGH] - box[LOW]) * (box[HIGH + 1] - box[LOW + 1]);
}

HELPER bool TYPED(overlaps_any)(const REAL* box, const REAL* kept, int64_t count, REAL threshold) {
  typedef TYPED(real_lanes) reals;
  const reals zero = (reals)0;
  for (; count > 0; count -= LANES, kept += FIELDS * LANES) {
    const reals* const others = (const reals*)kept;
    reals shared = (reals)1;
    UNROLLED for (int axis = 0; axis < 2; ++axis) {
      const reals low = (reals)box[LOW + axis], high = (reals)box[HIGH + axis];
      const reals side = (others[HIGH + axis] < high ? others[HIGH + axis] : high) -
                         (others[LOW + axis] > low ? others[LOW + axis] : low);
      shared *= side > zero ? side : zero;
    }
    const uint64_t present = ((uint64_t)1 << lesser(count, LANES)) - 1;
    const reals ratio = shared > zero ? shared / (box[AREA] + others[AREA] - shared) : zero;
    if (TRUE_LANES(ratio > threshold) & present) return true;
  }
  return false;
}

HELPER void TYPED(keep)(const REAL* box, REAL* kept, int64_t place) {
  REAL* const block = kept + place / LANES * LANES * FIELDS;
  for (int field = 0; field < FIELDS; ++field) {
    /* Stale lanes could hold subnormal numbers, which are slow. */
    if (place % LANES == 0) ((TYPED(real_lanes)*)block)[field] = (TYPED(real_lanes))0;
    block[field * LANES + place % LANES] = box[field];
  }
}

int64_t TYPED(ferrule_routine_suppress)(void* const* arrays, int64_t boxes, int64_t classes, int64_t bound) {
  const REAL* const corners = arrays[0];
  const REAL* const thresholds = arrays[2];
  const int64_t* const settings = arrays[3];
  int32_t* const chosen = arrays[4];
  REAL* const kept = arrays[6];
  int32_t *const listed = arrays[7], *const order = arrays[9];
  const int64_t room = lesser(bound, boxes), most = lesser(settings[0], room);
  int64_t total = 0;
  for (int64_t kind = 0; kind < classes && most > 0; ++kind) {
    const REAL* const scores = (const REAL*)arrays[1] + kind * boxes;
    int32_t count = TYPED(list_candidates)(scores, boxes, thresholds[1], settings[1] != 0, listed);
    TYPED(write_keys)(scores, listed, count, arrays[8]);
    void* const for_order[] = {arrays[8], &count, order, arrays[10], arrays[11], arrays[12], arrays[13]};
    int64_t ordered = 0, found = 0;
    for (int64_t i = 0; i < count && found < most; ++i) {
      if (i == ordered) {
        ordered = lesser((ordered > 0 ? ordered : most) * SURPLUS, count);
        ferrule_routine_order_i32(for_order, count, ordered, sizeof(REAL) / 4);
      }
      const int32_t position = listed[order[i]];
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
  for (; i + LANES <= 2 * classes * room; i += LANES) *(integer_lanes*)(chosen + i) = (integer_lanes)0;
  for (; i < 2 * classes * room; ++i) chosen[i] = 0;
  return 0;
}
