/* The functions of ferrule/resident.h for a GPU. A state keeps its block on the host too, for its files. */
#include "device.h"

/* In ../state.c. */
ferrule_status ferrule_state_create(const struct layout* layout, ferrule_context* context,
                                    ferrule_state** result);
void ferrule_state_reset(const struct layout* layout, ferrule_state* state);
void* ferrule_state_array(const struct layout* layout, ferrule_state* state, int32_t index);
ferrule_status ferrule_state_save(const struct layout* layout, ferrule_context* context,
                                  const ferrule_state* state, const char* path);
ferrule_status ferrule_state_restore(const struct layout* layout, ferrule_context* context,
                                     ferrule_state* state, const char* path);

static bool is_own(const struct layout* layout, const void* block) {
  return block != NULL && ((const struct block*)block)->key == *layout->key;
}

/* Gives a block so much memory on the context's device. */
static ferrule_status lodge(ferrule_context* context, struct block* block, int64_t bytes) {
  struct lodging* lodging = lodging_of(block);
  lodging->device = device_of(context);
  __atomic_add_fetch(&lodging->device->references, 1, __ATOMIC_RELAXED);
  return ferrule_allocate(context, bytes, &lodging->memory);
}

static void release(const struct program* program, const void* block) {
  if (block == NULL) return;
  ferrule_device* device = (ferrule_device*)lodging_of(block)->device;
  lodging_of(block)->device->driver->keep(lodging_of(block)->device, NULL, lodging_of(block)->stream);
  ferrule_device_release(program, device, lodging_of(block)->memory);
  ferrule_device_close(program, device);
  ferrule_release_block(block);
}

/* On the state's own device, and on the context's stream if it has that device too. It waits. */
static ferrule_status copy_state(const struct program* program, ferrule_context* context,
                                 enum direction direction, const ferrule_state* state) {
  const struct lodging* lodging = lodging_of(state);
  if (lodging->is_mirrored) return FERRULE_OK;
  ferrule_context own = own_context(lodging->device);
  if (context != NULL && context->struct_size >= sizeof *context && context->device == own.device)
    own.stream = context->stream;
  ferrule_status status = ferrule_enter(program, &own);
  if (status == FERRULE_OK) {
    status = ferrule_follow_state(&own, state);
    if (status == FERRULE_OK) status = ferrule_mirror(&own, direction, state);
    status = ferrule_leave(&own, ferrule_finish(&own, status));
  }
  return status == FERRULE_OK ? status : ferrule_refuse(context, status, "%s", own.message);
}

/* Weights. */

/* It releases `stored`. */
static ferrule_status prepare(const struct program* program, const struct recipe* recipe,
                              ferrule_context* context, struct block* stored,
                              const ferrule_weights** result) {
  struct block* prepared = NULL;
  ferrule_context own = own_context(device_of(context));
  own.stream = context->stream;
  own.workspace_bytes = (size_t)recipe->workspace_bytes;
  ferrule_status status = ferrule_make_block(&own, stored->key, sizeof *prepared, &prepared);
  if (status == FERRULE_OK) status = lodge(&own, prepared, recipe->prepared_bytes);
  if (status == FERRULE_OK) status = lodge(&own, stored, stored->bytes);
  if (status == FERRULE_OK) status = ferrule_allocate(&own, recipe->workspace_bytes, &own.workspace);
  if (status == FERRULE_OK) status = ferrule_mirror(&own, TO_DEVICE, stored);
  own.weights = (const ferrule_weights*)prepared;
  own.state = (ferrule_state*)stored;
  if (status == FERRULE_OK) status = recipe->prepare(&own, NULL, NULL, NULL);
  status = ferrule_finish(&own, status);
  ferrule_device_release(program, own.device, own.workspace);
  release(program, stored);
  if (status == FERRULE_OK) {
    *result = own.weights;
    return status;
  }
  release(program, prepared);
  return ferrule_refuse(context, status, "%s", own.message);
}

static ferrule_status begin(const struct program* program, ferrule_context* context, const void* result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  return ferrule_enter(program, context);
}

ferrule_status ferrule_device_weights_load(const struct program* program, const struct recipe* recipe,
                                           ferrule_context* context, const char* path,
                                           const ferrule_weights** result) {
  ferrule_status status = begin(program, context, (const void*)result);
  if (status != FERRULE_OK) return status;
  struct block* stored = NULL;
  status = ferrule_read_arrays(context, recipe->stored, path, &stored);
  return ferrule_leave(context,
                       status == FERRULE_OK ? prepare(program, recipe, context, stored, result) : status);
}

ferrule_status ferrule_device_weights_create(const struct program* program, const struct recipe* recipe,
                                             ferrule_context* context, const void* const* arrays,
                                             const ferrule_weights** result) {
  ferrule_status status = begin(program, context, (const void*)result);
  if (status != FERRULE_OK) return status;
  struct block* stored = NULL;
  status = ferrule_gather_arrays(context, recipe->stored, arrays, &stored);
  return ferrule_leave(context,
                       status == FERRULE_OK ? prepare(program, recipe, context, stored, result) : status);
}

void ferrule_device_weights_release(const struct program* program, const struct recipe* recipe,
                                    const ferrule_weights* weights) {
  if (is_own(recipe->stored, weights)) release(program, weights);
}

/* State. */

ferrule_status ferrule_device_state_create(const struct program* program, const struct layout* layout,
                                           ferrule_context* context, ferrule_state** result) {
  ferrule_status status = begin(program, context, (const void*)result);
  if (status != FERRULE_OK) return status;
  ferrule_state* state = NULL;
  status = ferrule_state_create(layout, context, &state);
  if (status == FERRULE_OK) status = lodge(context, (struct block*)state, layout->bytes);
  if (status == FERRULE_OK) status = copy_state(program, context, TO_DEVICE, state);
  status == FERRULE_OK ? (void)(*result = state) : release(program, state);
  return ferrule_leave(context, status);
}

void ferrule_device_state_release(const struct program* program, const struct layout* layout,
                                  ferrule_state* state) {
  if (is_own(layout, state)) release(program, state);
}

/* If the copy fails, the next call tries it again, and reports that. */
void ferrule_device_state_reset(const struct program* program, const struct layout* layout,
                                ferrule_state* state) {
  if (!is_own(layout, state)) return;
  ferrule_state_reset(layout, state);
  if (copy_state(program, NULL, TO_DEVICE, state) != FERRULE_OK) lodging_of(state)->is_mirrored = 1;
}

void* ferrule_device_state_array(const struct program* program, const struct layout* layout,
                                 ferrule_state* state, int32_t index) {
  void* array = ferrule_state_array(layout, state, index);
  if (array == NULL || copy_state(program, NULL, TO_HOST, state) != FERRULE_OK) return NULL;
  lodging_of(state)->is_mirrored = 1;
  return array;
}

ferrule_status ferrule_device_state_save(const struct program* program, const struct layout* layout,
                                         ferrule_context* context, const ferrule_state* state,
                                         const char* path) {
  const ferrule_status status =
      is_own(layout, state) ? copy_state(program, context, TO_HOST, state) : FERRULE_OK;
  return status == FERRULE_OK ? ferrule_state_save(layout, context, state, path) : status;
}

ferrule_status ferrule_device_state_restore(const struct program* program, const struct layout* layout,
                                            ferrule_context* context, ferrule_state* state,
                                            const char* path) {
  const ferrule_status status = ferrule_state_restore(layout, context, state, path);
  return status == FERRULE_OK ? copy_state(program, context, TO_DEVICE, state) : status;
}

static ferrule_status copy_array(const struct layout* layout, ferrule_context* context,
                                 enum direction direction, int32_t index, void* host) {
  char* mirror = layout != NULL ? ferrule_state_array(layout, context->state, index) : NULL;
  if (mirror == NULL || lodging_of(context->state)->device != device_of(context))
    return ferrule_refuse(context, FERRULE_BAD_CONTEXT,
                          "the context has no state of this device with an array %d", index);
  const struct slot* slot = &layout->slots[index];
  const struct lodging* lodging = lodging_of(context->state);
  const struct driver* driver = lodging->device->driver;
  if (slot->bytes == 0) return FERRULE_OK;
  if (host == NULL)
    return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the array for '%.300s' is NULL", slot->info->name);
  if (lodging->is_mirrored) {
    __builtin_memmove(direction == TO_HOST ? host : mirror, direction == TO_HOST ? mirror : host,
                      (size_t)slot->bytes);
    return FERRULE_OK;
  }
  const ferrule_status status = ferrule_follow_state(context, context->state);
  if (status != FERRULE_OK) return status;
  return ferrule_finish(
      context, direction == TO_HOST
                   ? driver->copy(context, direction, host, 0, lodging->memory, slot->offset, slot->bytes)
                   : driver->copy(context, direction, lodging->memory, slot->offset, host, 0, slot->bytes));
}

ferrule_status ferrule_device_read_state(const struct program* program, const struct layout* layout,
                                         ferrule_context* context, int32_t index, void* to) {
  const ferrule_status status = ferrule_enter(program, context);
  return status == FERRULE_OK ? ferrule_leave(context, copy_array(layout, context, TO_HOST, index, to))
                              : status;
}

ferrule_status ferrule_device_write_state(const struct program* program, const struct layout* layout,
                                          ferrule_context* context, int32_t index, const void* from) {
  const ferrule_status status = ferrule_enter(program, context);
  return status == FERRULE_OK
             ? ferrule_leave(context, copy_array(layout, context, TO_DEVICE, index, (void*)from))
             : status;
}
