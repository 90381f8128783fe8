#include "numbers.h"

/* A product and a sum are fused only where the code says so, unless the file allows more. */
#if defined(__clang__)
#pragma clang fp reassociate(off)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#ifndef FERRULE_MAY_FUSE
#pragma STDC FP_CONTRACT OFF
#endif
#elif defined(__GNUC__) && defined(FERRULE_MAY_FUSE)
#pragma GCC optimize("fp-contract=fast")
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#elif defined(_MSC_VER)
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

/* A kernel has a branch for each remainder of its rows, and GCC warns of combinations that cannot occur. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

/* What this package's files share, and nothing else sees. */
#if FERRULE_GNU && (defined(__ELF__) || defined(__APPLE__))
#define HIDDEN extern __attribute__((visibility("hidden")))
#else
#define HIDDEN extern
#endif
