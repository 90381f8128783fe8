/* Written for the first release, and never to be changed. It runs in the folder of the stored files. */
#include <stdlib.h>

#include "picker.h"
#include "smooth.h"

static int smooths(void) {
  const size_t bytes = (size_t)smooth_main_workspace_bytes();
  float x = 404, error = 0;
  ferrule_context* context = malloc(sizeof *context);
  ferrule_context_init(context, malloc(bytes), bytes);
  return !smooth_weights_load(context, "smooth/params.safetensors", &context->weights) &&
         !smooth_state_create(context, &context->state) &&
         !smooth_state_restore(context, context->state, "level_4.safetensors") &&
         !smooth_main(context, &x, &error) && error == 353 &&
         *(float*)smooth_state_array(context->state, 0) == 51;
}

static int picks(void) {
  const size_t bytes = (size_t)picker_main_workspace_bytes(3);
  const float x[3] = {0, 2, 5};
  float y[3];
  int64_t places[3], count = 0;
  ferrule_context context;
  ferrule_context_init(&context, malloc(bytes), bytes);
  context.output_sizes = &count;
  context.output_sizes_count = 1;
  return picker_main(&context, 3, x, places, y) == FERRULE_OK && count == 2 && places[1] == 2 && y[2] == 15 &&
         picker_main(&context, -1, x, places, y) == FERRULE_BAD_SIZE && picker_library()->abi_version == 1;
}

int main(void) { return !smooths() + 2 * !picks(); }
