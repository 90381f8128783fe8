/* The functions of ferrule_weights_info. They turn the stored weights into the prepared ones that calls read:
 * transposed, folded and packed. A file's are kept in a cache beside it, which processes then share. */
#include "blocks.h"

int mprotect(void* address, size_t bytes, int protection);
enum { MAP_SHARED = 1, LINE = 64 };

/* src/lower/interface/residents.cpp writes it. */
struct recipe {
  const struct layout* stored;
  int64_t prepared_bytes;
  int64_t workspace_bytes;
  /* Reads the stored weights as its context's state, and fills its context's weights. */
  ferrule_status (*prepare)(ferrule_context* context, const int64_t* sizes, const void* const* inputs,
                            void* const* outputs);
};

/* One to one in either argument. */
static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
  return hash ^ hash >> 29;
}

/* Of all that follows the header. Four chains keep the multiplier busy. */
static uint64_t hash_of(const struct block* block) {
  uint64_t a = 1, b = 2, c = 3, d = 4;
  const char* end = (const char*)block + block->bytes;
  for (const char* at = (const char*)(block + 1); at < end; at += 32) {
    uint64_t words[4];
    __builtin_memcpy_inline(words, at, sizeof words);
    a = mix(a, words[0]), b = mix(b, words[1]), c = mix(c, words[2]), d = mix(d, words[3]);
  }
  return mix(mix(mix(mix(0, a), b), c), d);
}

static ferrule_status prepare(const struct recipe* recipe, ferrule_context* context, struct block* stored,
                              struct block** result) {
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

/* NULL unless the file is whole, and was made by this library from these weights. */
static struct block* map_cache(const struct recipe* recipe, const char* path, uint64_t source) {
  FILE* file = fopen(path, "rbe");
  if (file == NULL) return NULL;
  const int64_t bytes = recipe->prepared_bytes;
  struct block* block = fseek(file, 0, SEEK_END) == 0 && ftell(file) == bytes
                            ? mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, fileno(file), 0)
                            : MAP_FAILED;
  fclose(file);
  if (block == MAP_FAILED) return NULL;
  if (block->key == *recipe->stored->key && block->bytes == bytes && block->source == source &&
      block->check == hash_of(block))
    return block;
  munmap(block, (size_t)bytes);
  return NULL;
}

/* The mapped cache in place of `prepared`, or else, as in a read-only folder, `prepared` itself. */
static struct block* share(const struct recipe* recipe, const char* path, struct block* prepared) {
  struct draft draft;
  if (!ferrule_begin_draft(&draft, path)) return prepared;
  prepared->check = hash_of(prepared);
  fwrite(prepared, 1, (size_t)prepared->bytes, draft.file);
  /* Processes that load at once must all map one file, so only a cache that is of no use is replaced. */
  ferrule_offer_draft(&draft, path);
  struct block* mapped = map_cache(recipe, path, prepared->source);
  if (mapped != NULL) {
    ferrule_drop_draft(&draft);
  } else if (ferrule_finish_draft(&draft, path, false)) {
    mapped = map_cache(recipe, path, prepared->source);
  }
  if (mapped == NULL) return prepared;
  ferrule_release_block(prepared);
  return mapped;
}

static ferrule_status seal(struct block* prepared, const ferrule_weights** result) {
  mprotect(prepared, (size_t)prepared->bytes, PROT_READ);
  *result = (const ferrule_weights*)prepared;
  return FERRULE_OK;
}

ferrule_status ferrule_weights_load(const struct recipe* recipe, ferrule_context* context, const char* path,
                                    const ferrule_weights** result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  struct block* stored = NULL;
  ferrule_status status = ferrule_read_arrays(context, recipe->stored, path, &stored);
  if (status != FERRULE_OK) return status;
  char cache[PATH_BYTES + LINE];
  snprintf(cache, sizeof cache, "%s.%016lx.cache", path, stored->key);
  const uint64_t source = hash_of(stored);
  struct block* cached = map_cache(recipe, cache, source);
  struct block* prepared = NULL;
  if (cached == NULL) status = prepare(recipe, context, stored, &prepared);
  ferrule_release_block(stored);
  if (status != FERRULE_OK) return status;
  if (cached != NULL) return seal(cached, result);
  prepared->source = source;
  return seal(share(recipe, cache, prepared), result);
}

ferrule_status ferrule_weights_create(const struct recipe* recipe, ferrule_context* context,
                                      const void* const* arrays, const ferrule_weights** result) {
  if (result == NULL) return ferrule_refuse(context, FERRULE_BAD_ARRAY, "the place for the result is NULL");
  const struct layout* layout = recipe->stored;
  struct block* stored = NULL;
  ferrule_status status = ferrule_make_block(context, *layout->key, layout->bytes, &stored);
  for (int64_t i = 0; status == FERRULE_OK && i < layout->count; ++i) {
    const struct slot* slot = &layout->slots[i];
    if (arrays != NULL && arrays[i] != NULL) {
      memcpy((char*)stored + slot->offset, arrays[i], (size_t)slot->bytes);
    } else if (slot->bytes > 0) {
      status = ferrule_refuse(context, FERRULE_BAD_ARRAY, "the array '%s' is NULL", slot->info->name);
    }
  }
  struct block* prepared = NULL;
  if (status == FERRULE_OK) status = prepare(recipe, context, stored, &prepared);
  ferrule_release_block(stored);
  return status == FERRULE_OK ? seal(prepared, result) : status;
}

void ferrule_weights_release(const struct recipe* recipe, const ferrule_weights* weights) {
  if (weights != NULL && ((const struct block*)weights)->key == *recipe->stored->key)
    ferrule_release_block(weights);
}
