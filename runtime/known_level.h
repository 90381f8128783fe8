/* Remembers which level this CPU has. */
#ifndef FERRULE_RUNTIME_KNOWN_LEVEL_H
#define FERRULE_RUNTIME_KNOWN_LEVEL_H

#include "portable.h"

#include "levels.h"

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
  return (found & LEVEL_BITS) >= (level & LEVEL_BITS) && (level & ~LEVEL_BITS & ~found) == 0;
}

/* For a CPU that does not have it. */
INLINED ferrule_status refuse_level(ferrule_context* context, int level) {
  const int found = __atomic_load_n(&known_level, __ATOMIC_RELAXED) & LEVEL_BITS;
  if (found < (level & LEVEL_BITS)) {
    return ferrule_fail(context, FERRULE_UNSUPPORTED_CPU,
                        "this library needs an x86-64-v{0} CPU, and this one is x86-64-v{1}; compile the "
                        "model for it with --target",
                        "", "", level & LEVEL_BITS, found);
  }
  const int is_arm = level & LEVEL_DOT_PRODUCT;
  return ferrule_fail(
      context, FERRULE_UNSUPPORTED_CPU,
      is_arm ? "this library needs the dot product instructions, which this CPU lacks; compile the "
               "model with --target aarch64"
             : "this library needs the VNNI instructions, which this CPU lacks; compile the model "
               "with --target x86-64-v{0}",
      "", "", found, 0);
}

#endif
