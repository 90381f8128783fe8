/* The functions of ferrule_weights_info. They turn the stored weights into the prepared ones that calls read:
 * transposed, folded and packed. */
#include "blocks.h"

FERRULE_CALLED ferrule_status ferrule_prepare(const struct recipe* recipe, ferrule_context* context,
                                              struct block* stored, struct block** result) {
  struct block* prepared = NULL;
  struct block* scratch = NULL;
  ferrule_status status = ferrule_make_block(context, stored->key, recipe->prepared_bytes, &prepared);
  if (status == FERRULE_OK) status = ferrule_make_block(context, 0, LINE + recipe->workspace_bytes, &scratch);
  if (status == FERRULE_OK) {
    ferrule_context own;
    ferrule_context_init(&own, scratch + 1, (size_t)recipe->workspace_bytes);
    own.weights = (const ferrule_weights*)prepared;
    own.state = (ferrule_state*)stored;
    status = recipe->prepare(&own, NULL, NULL, NULL);
    if (status != FERRULE_OK) ferrule_refuse(context, status, "%s", own.message);
  }
  ferrule_release_block(scratch);
  status == FERRULE_OK ? (void)(*result = prepared) : ferrule_release_block(prepared);
  return status;
}

static ferrule_status seal(struct block* prepared, const ferrule_weights** result) {
  ferrule_seal_block(prepared);
  *result = (const ferrule_weights*)prepared;
  return FERRULE_OK;
}

FERRULE_CALLED ferrule_status ferrule_weights_load(const struct recipe* recipe, ferrule_context* context,
                                                   const char* path, const ferrule_weights** result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  struct block* stored = NULL;
  ferrule_status status = ferrule_read_arrays(context, recipe->stored, path, &stored);
  if (status != FERRULE_OK) return status;
  struct block* prepared = NULL;
  status = ferrule_prepare_file(recipe, context, path, stored, &prepared);
  ferrule_release_block(stored);
  return status == FERRULE_OK ? seal(prepared, result) : status;
}

FERRULE_CALLED ferrule_status ferrule_gather_arrays(ferrule_context* context, const struct layout* layout,
                                                    const void* const* arrays, struct block** result) {
  for (int64_t i = 0; i < layout->count; ++i) {
    if ((arrays == NULL || arrays[i] == NULL) && layout->slots[i].bytes > 0)
      return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the array '%s' is NULL",
                            layout->slots[i].info->name);
  }
  *result = NULL;
  const ferrule_status status = ferrule_make_block(context, *layout->key, layout->bytes, result);
  for (int64_t i = 0; *result != NULL && i < layout->count; ++i) {
    const struct slot* slot = &layout->slots[i];
    if (slot->bytes > 0) memcpy((char*)*result + slot->offset, arrays[i], (size_t)slot->bytes);
  }
  return status;
}

FERRULE_CALLED ferrule_status ferrule_weights_create(const struct recipe* recipe, ferrule_context* context,
                                                     const void* const* arrays,
                                                     const ferrule_weights** result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  struct block* stored = NULL;
  ferrule_status status = ferrule_gather_arrays(context, recipe->stored, arrays, &stored);
  struct block* prepared = NULL;
  if (status == FERRULE_OK) status = ferrule_prepare(recipe, context, stored, &prepared);
  ferrule_release_block(stored);
  return status == FERRULE_OK ? seal(prepared, result) : status;
}

FERRULE_CALLED void ferrule_weights_release(const struct recipe* recipe, const ferrule_weights* weights) {
  if (weights != NULL && ((const struct block*)weights)->key == *recipe->stored->key)
    ferrule_release_block(weights);
}
