/* Copies an array, which may be empty or be its own destination. */
#include <stddef.h>

#include "portable.h"

FERRULE_CALLED int64_t ferrule_copy(void* to, const void* from, int64_t bytes) {
  if (to == from || bytes == 0) return 0;
#ifdef FERRULE_SOURCE
  STANDARD(memcpy)(to, from, (size_t)bytes);
#else /* A library does without the C library. */
  int64_t done = 0;
  for (; done + 32 <= bytes; done += 32)
    __builtin_memcpy_inline((char*)to + done, (const char*)from + done, 32);
  for (; done < bytes; ++done) ((char*)to)[done] = ((const char*)from)[done];
#endif
  return 0;
}
