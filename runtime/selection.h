/* The routines that put elements in order or choose among them. src/ir/routines.cpp lists their arrays. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

int64_t ferrule_routine_order_i32(void* const* arrays, int64_t length, int64_t wanted, int64_t words);
int64_t ferrule_routine_order_f32(void* const* arrays, int64_t length, int64_t wanted, int64_t descends);
int64_t ferrule_routine_true_positions_bool(void* const* arrays, int64_t length, int64_t unused,
                                            int64_t option);
int64_t ferrule_routine_suppress_f32(void* const* arrays, int64_t boxes, int64_t classes, int64_t bound);
int64_t ferrule_routine_suppress_f64(void* const* arrays, int64_t boxes, int64_t classes, int64_t bound);

#ifdef __cplusplus
}
#endif
