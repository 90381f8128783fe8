/* What lets one text serve as a library's bitcode, and as source for any C99 or C++ compiler. */
#ifndef FERRULE_RUNTIME_PORTABLE_H
#define FERRULE_RUNTIME_PORTABLE_H

#include <stdint.h> /* NOLINT(modernize-deprecated-headers): this is C. */

/* GCC's and Clang's extensions make the code faster, and set the floating-point mode.
 * Define FERRULE_PLAIN_C to do without them. */
#if defined(__GNUC__) && !defined(FERRULE_PLAIN_C)
#define FERRULE_GNU 1
/* A function of <math.h> or <string.h>. Bitcode is built without those headers. */
#define STANDARD(name) __builtin_##name
/* All that takes or gives a vector by value is inlined, since how to pass one depends on the CPU. */
#define INLINED static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define UNROLLED _Pragma("GCC unroll 32")
#define PREFETCH(address) __builtin_prefetch(address)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE __attribute__((always_inline))
#define RARE __attribute__((cold))
#else
#include <math.h>   /* NOLINT(modernize-deprecated-headers) */
#include <string.h> /* NOLINT(modernize-deprecated-headers) */
#define FERRULE_GNU 0
#define STANDARD(name) name
#define INLINED static inline
#define OUT_OF_LINE static inline
#define UNROLLED
#define PREFETCH(address) (void)(address)
#define UNLIKELY(condition) (condition)
#define ALWAYS_INLINE
#define RARE
#endif

/* Marks what generated code calls. A source package makes these local, so that two can share a program. */
#ifndef FERRULE_CALLED
#define FERRULE_CALLED
#endif

#endif
