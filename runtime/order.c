/* The routines that sort a list, or select its first few. */
#include "ordering.h"

FERRULE_CALLED int64_t ferrule_routine_order_i32(void* const* arrays, int64_t length, int64_t wanted,
                                                 int64_t words) {
  order_integers(arrays, words, length, wanted);
  return 0;
}

FERRULE_CALLED int64_t ferrule_routine_order_f32(void* const* arrays, int64_t length, int64_t wanted,
                                                 int64_t descends) {
  const struct keys keys = {(const int32_t*)arrays[0], INT32_MAX, descends ? -1 : 0};
  order(arrays, keys, 1, length, wanted);
  return 0;
}
