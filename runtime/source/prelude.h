#include "numbers.h"
#include "strict.h"

#if defined(__clang__) && !defined(FERRULE_MAY_FUSE)
#pragma STDC FP_CONTRACT OFF
#elif defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#endif

#define FERRULE_SOURCE 1
#define FERRULE_CALLED static inline
#include "../portable.h"

#if FERRULE_GNU
#pragma GCC diagnostic ignored "-Wpsabi"           /* No vector passes between files. */
#pragma GCC diagnostic ignored "-Wunused-function" /* A file of routines has their whole family. */
#define APART __attribute__((noinline))
#else
#define APART
#endif

/* What this package's files share, and nothing else sees. */
#if FERRULE_GNU && (defined(__ELF__) || defined(__APPLE__))
#define HIDDEN extern __attribute__((visibility("hidden")))
#else
#define HIDDEN extern
#endif
