/* Keeps a file's prepared weights in a cache beside it, which processes then share. A cache file is a block.
 */
#include "blocks.h"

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
  if (fflush(draft.file) == 0 && !ferror(draft.file)) link(draft.name, path);
  struct block* mapped = map_cache(recipe, path, prepared->source);
  if (mapped != NULL) {
    fclose(draft.file);
    unlink(draft.name);
  } else if (ferrule_finish_draft(&draft, path, false)) {
    mapped = map_cache(recipe, path, prepared->source);
  }
  if (mapped == NULL) return prepared;
  ferrule_release_block(prepared);
  return mapped;
}

ferrule_status ferrule_prepare_file(const struct recipe* recipe, ferrule_context* context, const char* path,
                                    struct block* stored, struct block** result) {
  char cache[PATH_BYTES + LINE];
  snprintf(cache, sizeof cache, "%s.%016lx.cache", path, stored->key);
  const uint64_t source = hash_of(stored);
  *result = map_cache(recipe, cache, source);
  if (*result != NULL) return FERRULE_OK;
  const ferrule_status status = ferrule_prepare(recipe, context, stored, result);
  if (status != FERRULE_OK) return status;
  (*result)->source = source;
  *result = share(recipe, cache, *result);
  return FERRULE_OK;
}

void ferrule_seal_block(struct block* block) { mprotect(block, (size_t)block->bytes, PROT_READ); }
