/* Gives the runtime's safetensors reader the layout that a library would. tools/fuzz.py knows these arrays.
 */
#include "blocks.h"

static const ferrule_array_info WEIGHT = {
    .name = "layer.weight", .type = FERRULE_F32, .rank = 2, .dims = (const int64_t[]){2, 3}};
static const ferrule_array_info STEP = {.name = "step", .type = FERRULE_I64};
static const ferrule_array_info MASK = {
    .name = "\xc3\xa9\n\xf0\x9f\x98\x80", .type = FERRULE_U8, .rank = 1, .dims = (const int64_t[]){5}};

int ferrule_fuzz_read_arrays(const char* path, ferrule_context* context) {
  const uint64_t key = 1;
  const struct slot slots[] = {{&WEIGHT, 64, 24, NULL}, {&STEP, 128, 8, NULL}, {&MASK, 192, 5, NULL}};
  struct block* block = NULL;
  const ferrule_status status =
      ferrule_read_arrays(context, &(struct layout){&key, slots, 3, 256}, path, &block);
  ferrule_release_block(block);
  return status;
}
