/* The memory and the files of weights and state, on Linux. No call of a model comes here. */
#include "blocks.h"

enum { MOST_ATTEMPTS = 1000 };

ferrule_status ferrule_make_block(ferrule_context* context, uint64_t key, int64_t bytes,
                                  struct block** result) {
  struct block* block = mmap(NULL, (size_t)bytes, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) {
    return ferrule_refuse(context, FERRULE_NO_MEMORY, "there is no memory for %lld bytes", (long long)bytes);
  }
  block->key = key;
  block->bytes = bytes;
  *result = block;
  return FERRULE_OK;
}

void ferrule_release_block(const void* block) {
  if (block != NULL) munmap((void*)block, (size_t)((const struct block*)block)->bytes);
}

bool ferrule_begin_draft(struct draft* draft, const char* path) {
  for (int attempt = 0; attempt < MOST_ATTEMPTS; ++attempt) {
    if (snprintf(draft->name, PATH_BYTES, "%s.%d-%d.tmp", path, getpid(), attempt) >= PATH_BYTES) {
      errno = ENAMETOOLONG;
      return false;
    }
    draft->file = fopen(draft->name, "wxe");
    if (draft->file != NULL || errno != EEXIST) break;
  }
  return draft->file != NULL;
}

bool ferrule_finish_draft(struct draft* draft, const char* path, bool durably) {
  const bool is_whole =
      fflush(draft->file) == 0 && !ferror(draft->file) && (!durably || fsync(fileno(draft->file)) == 0);
  if (fclose(draft->file) == 0 && is_whole && rename(draft->name, path) == 0) return true;
  const int cause = errno;
  unlink(draft->name);
  errno = cause;
  return false;
}
