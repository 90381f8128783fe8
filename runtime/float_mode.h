#ifndef FERRULE_RUNTIME_FLOAT_MODE_H
#define FERRULE_RUNTIME_FLOAT_MODE_H

#include "portable.h"

/* The IEEE mode rounds to nearest, keeps subnormals and traps on nothing. */
#if FERRULE_GNU && (defined(__x86_64__) || defined(__SSE2_MATH__))
typedef uint32_t float_mode;
enum { IEEE_MODE = 0x1f80, FLUSH_BITS = 0x8040, MODE_BITS = 0xffc0 };
INLINED float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("stmxcsr %0" : "=m"(mode));
  return mode;
}
INLINED void write_mode(float_mode mode) { __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif FERRULE_GNU && defined(__aarch64__)
typedef uint64_t float_mode;
enum { IEEE_MODE = 0, FLUSH_BITS = 0x1000000, MODE_BITS = 0x7ffffff };
INLINED float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
INLINED void write_mode(float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#elif FERRULE_GNU && defined(__arm__) && defined(__ARM_FP)
typedef uint32_t float_mode;
enum { IEEE_MODE = 0, FLUSH_BITS = 0x1000000, MODE_BITS = 0x7c00000 };
INLINED float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
  return mode;
}
INLINED void write_mode(float_mode mode) { __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory"); }
#else
/* Standard C cannot tell whether subnormals are flushed, so the caller's mode stands. */
#if FERRULE_FLUSHES_SUBNORMALS
#error "this compiler and CPU cannot flush subnormal numbers; compile the model without --flush-subnormals"
#endif
typedef uint32_t float_mode;
enum { IEEE_MODE = 0, FLUSH_BITS = 0, MODE_BITS = 0 };
INLINED float_mode read_mode(void) { return 0; }
INLINED void write_mode(float_mode mode) { (void)mode; }
#endif

#ifndef FERRULE_SOURCE
/* src/lower/interface/interface.cpp defines it. */
extern const uint8_t ferrule_flushes_subnormals;
#define FERRULE_FLUSHES_SUBNORMALS ferrule_flushes_subnormals
#endif
#define DEFAULT_MODE ((float_mode)(IEEE_MODE | (FERRULE_FLUSHES_SUBNORMALS != 0) * FLUSH_BITS))

#endif
