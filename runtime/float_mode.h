#pragma once

#include <stdint.h>

#define INLINE __attribute__((always_inline))

/* The IEEE mode rounds to nearest, keeps subnormals and traps on nothing. */
#if defined(__x86_64__)
typedef uint32_t float_mode;
enum { IEEE_MODE = 0x1f80, FLUSH_BITS = 0x8040, MODE_BITS = 0xffc0 };
INLINE static inline float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("stmxcsr %0" : "=m"(mode));
  return mode;
}
INLINE static inline void write_mode(float_mode mode) {
  __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
}
#elif defined(__aarch64__)
typedef uint64_t float_mode;
enum { IEEE_MODE = 0, FLUSH_BITS = 0x1000000, MODE_BITS = 0x7ffffff };
INLINE static inline float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
INLINE static inline void write_mode(float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#elif defined(__arm__)
typedef uint32_t float_mode;
enum { IEEE_MODE = 0, FLUSH_BITS = 0x1000000, MODE_BITS = 0x7c00000 };
INLINE static inline float_mode read_mode(void) {
  float_mode mode;
  __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
  return mode;
}
INLINE static inline void write_mode(float_mode mode) {
  __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory");
}
#endif

/* src/lower/interface/interface.cpp defines it. */
extern const uint8_t ferrule_flushes_subnormals;
#define DEFAULT_MODE ((float_mode)(IEEE_MODE | (ferrule_flushes_subnormals ? FLUSH_BITS : 0)))
