#include "portable.h"

/* Only a library that is compiled for a profile reads the clock. */
FERRULE_CALLED int64_t ferrule_ticks(void) {
#if defined(__x86_64__)
  return (int64_t)__builtin_ia32_rdtsc();
#else
  int64_t ticks;
  __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#endif
}
