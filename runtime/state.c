/* The functions of ferrule_state_info. The interface gives each its library's layout. */
#include "blocks.h"

static bool is_own(const struct layout* layout, const ferrule_state* state) {
  return state != NULL && ((const struct block*)state)->key == *layout->key;
}

static ferrule_status refuse_foreign(ferrule_context* context) {
  return ferrule_refuse(context, FERRULE_BAD_CONTEXT, "the state is NULL, or was made by another library");
}

static void copy_initial_values(const struct layout* layout, char* block) {
  for (const struct slot* slot = layout->slots; slot < layout->slots + layout->count; ++slot) {
    if (slot->initial != NULL) memcpy(block + slot->offset, slot->initial, (size_t)slot->bytes);
  }
}

FERRULE_CALLED ferrule_status ferrule_state_create(const struct layout* layout, ferrule_context* context,
                                                   ferrule_state** result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  struct block* block = NULL;
  const ferrule_status status = ferrule_make_block(context, *layout->key, layout->bytes, &block);
  if (status != FERRULE_OK) return status;
  copy_initial_values(layout, (char*)block);
  *result = (ferrule_state*)block;
  return FERRULE_OK;
}

FERRULE_CALLED void ferrule_state_release(const struct layout* layout, ferrule_state* state) {
  if (is_own(layout, state)) ferrule_release_block(state);
}

FERRULE_CALLED void ferrule_state_reset(const struct layout* layout, ferrule_state* state) {
  if (!is_own(layout, state)) return;
  memset((struct block*)state + 1, 0, (size_t)layout->bytes - sizeof(struct block));
  copy_initial_values(layout, (char*)state);
}

FERRULE_CALLED void* ferrule_state_array(const struct layout* layout, ferrule_state* state, int32_t index) {
  if (!is_own(layout, state) || index < 0 || index >= layout->count) return NULL;
  return (char*)state + layout->slots[index].offset;
}

FERRULE_CALLED ferrule_status ferrule_state_save(const struct layout* layout, ferrule_context* context,
                                                 const ferrule_state* state, const char* path) {
  if (!is_own(layout, state)) return refuse_foreign(context);
  return ferrule_write_arrays(context, layout, path, (const struct block*)state);
}

FERRULE_CALLED ferrule_status ferrule_state_restore(const struct layout* layout, ferrule_context* context,
                                                    ferrule_state* state, const char* path) {
  if (!is_own(layout, state)) return refuse_foreign(context);
  struct block* read = NULL;
  const ferrule_status status = ferrule_read_arrays(context, layout, path, &read);
  if (read != NULL) memcpy((struct block*)state + 1, read + 1, (size_t)layout->bytes - sizeof *read);
  ferrule_release_block(read);
  return status;
}
