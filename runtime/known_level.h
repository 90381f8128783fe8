/* Remembers which level of x86-64 this CPU has. */
#ifndef FERRULE_RUNTIME_KNOWN_LEVEL_H
#define FERRULE_RUNTIME_KNOWN_LEVEL_H

#include "portable.h"

/* In cpu.c. */
RARE int ferrule_detect_level(void);

/* 0 until the first call; threads that race to fill it write the same value. */
static int known_level;

INLINED int cpu_has_level(int level) {
  if (level == 0) return 1;
  int found = __atomic_load_n(&known_level, __ATOMIC_RELAXED);
  if (UNLIKELY(found == 0)) {
    found = ferrule_detect_level();
    __atomic_store_n(&known_level, found, __ATOMIC_RELAXED);
  }
  return found >= level;
}

#endif
