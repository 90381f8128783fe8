/* The memory and the files of weights and state, in standard C. No call of a model comes here. */
#include <time.h>

#include "../blocks.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error \
    "files of weights and state are little-endian; embed the weights, and pass the state as an input and an output"
#endif

#ifdef _WIN32
/* There, `rename` replaces nothing. This spares the package <windows.h> and its macros. */
__declspec(dllimport) int __stdcall MoveFileExA(const char* from, const char* to, unsigned long flags);
enum { REPLACE_EXISTING = 1 };
#endif

FERRULE_CALLED ferrule_status ferrule_make_block(ferrule_context* context, uint64_t key, int64_t bytes,
                                                 struct block** result) {
  const uint64_t room = (uint64_t)bytes + LINE;
  char* memory = room == (size_t)room ? (char*)calloc((size_t)room, 1) : NULL;
  if (memory == NULL)
    return ferrule_refuse(context, FERRULE_NO_MEMORY, "there is no memory for %lld bytes", (long long)bytes);
  struct block* block = (struct block*)(memory + (LINE - (uintptr_t)memory % LINE));
  block->key = key;
  block->bytes = bytes;
  block->allocation = memory;
  *result = block;
  return FERRULE_OK;
}

FERRULE_CALLED void ferrule_release_block(const void* block) {
  if (block != NULL) free(((const struct block*)block)->allocation);
}

FERRULE_CALLED void ferrule_seal_block(struct block* block) { (void)block; }

FERRULE_CALLED ferrule_status ferrule_prepare_file(const struct recipe* recipe, ferrule_context* context,
                                                   const char* path, struct block* stored,
                                                   struct block** result) {
  (void)path;
  return ferrule_prepare(recipe, context, stored, result);
}

/* C99 cannot open only a new file, so the name tells threads and processes apart. */
FERRULE_CALLED bool ferrule_begin_draft(struct draft* draft, const char* path) {
  if (snprintf(draft->name, PATH_BYTES, "%s.%p-%llx-%llx.tmp", path, (void*)draft,
               (unsigned long long)time(NULL), (unsigned long long)clock()) >= PATH_BYTES) {
    errno = ERANGE;
    return false;
  }
  draft->file = fopen(draft->name, "wb");
  return draft->file != NULL;
}

static bool replace_file(const char* from, const char* to) {
#ifdef _WIN32
  errno = EACCES;
  return MoveFileExA(from, to, REPLACE_EXISTING) != 0;
#else
  return rename(from, to) == 0;
#endif
}

FERRULE_CALLED bool ferrule_finish_draft(struct draft* draft, const char* path, bool durably) {
  (void)durably;
  const bool is_whole = fflush(draft->file) == 0 && !ferror(draft->file);
  if (fclose(draft->file) == 0 && is_whole && replace_file(draft->name, path)) return true;
  const int cause = errno;
  remove(draft->name);
  errno = cause;
  return false;
}
