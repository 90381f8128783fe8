/* The memory, files and messages of weights and state. No call of a model comes here. */
#include "blocks.h"

#include <stdarg.h>

int vsnprintf(char* to, size_t bytes, const char* format, va_list arguments);
int* __errno_location(void);
char* strerror(int number);
int getpid(void);
int fflush(FILE* file);
int ferror(FILE* file);
int fsync(int descriptor);
int link(const char* from, const char* to);
int rename(const char* from, const char* to);
int unlink(const char* path);

enum {
  READ_AND_WRITE = 3,
  PRIVATE_AND_ANONYMOUS = 0x22,
  EEXIST = 17,
  ENAMETOOLONG = 36,
  MOST_ATTEMPTS = 1000
};

ferrule_status ferrule_refuse(ferrule_context* context, ferrule_status status, const char* format, ...) {
  if (context == NULL) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->message, FERRULE_MESSAGE_BYTES, format, arguments);
  va_end(arguments);
  return status;
}

ferrule_status ferrule_refuse_file(ferrule_context* context, const char* path, const char* action) {
  return ferrule_refuse(context, FERRULE_BAD_FILE, "%.400s: cannot be %s: %s; check the path", path, action,
                        strerror(*__errno_location()));
}

ferrule_status ferrule_make_block(ferrule_context* context, uint64_t key, int64_t bytes,
                                  struct block** result) {
  struct block* block = mmap(NULL, (size_t)bytes, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) {
    return ferrule_refuse(context, FERRULE_NO_MEMORY, "there is no memory for %ld bytes", bytes);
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
      *__errno_location() = ENAMETOOLONG;
      return false;
    }
    draft->file = fopen(draft->name, "wxe");
    if (draft->file != NULL || *__errno_location() != EEXIST) break;
  }
  return draft->file != NULL;
}

bool ferrule_finish_draft(struct draft* draft, const char* path, bool durably) {
  const bool is_whole =
      fflush(draft->file) == 0 && !ferror(draft->file) && (!durably || fsync(fileno(draft->file)) == 0);
  if (fclose(draft->file) == 0 && is_whole && rename(draft->name, path) == 0) return true;
  const int cause = *__errno_location();
  unlink(draft->name);
  *__errno_location() = cause;
  return false;
}

void ferrule_offer_draft(struct draft* draft, const char* path) {
  if (fflush(draft->file) == 0 && !ferror(draft->file)) link(draft->name, path);
}

void ferrule_drop_draft(struct draft* draft) {
  fclose(draft->file);
  unlink(draft->name);
}
