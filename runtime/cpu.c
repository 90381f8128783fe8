/* Which instructions this CPU has, and its operating system has enabled. */
#include <stdbool.h>
#include <stdint.h>

#include "levels.h"

#if defined(__x86_64__)

struct leaf {
  uint32_t a, b, c, d;
};

static struct leaf cpuid(uint32_t number, uint32_t part) {
  struct leaf leaf;
  __asm__("cpuid" : "=a"(leaf.a), "=b"(leaf.b), "=c"(leaf.c), "=d"(leaf.d) : "a"(number), "c"(part));
  return leaf;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

int ferrule_detect_level(void) {
  const uint32_t basic = cpuid(1, 0).c;
  const uint32_t extended = cpuid(0x80000001, 0).c;
  /* SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT; LAHF. */
  if (!has_all(basic, 0x00982201) || !has_all(extended, 0x1)) return 1;
  /* FMA, MOVBE, OSXSAVE, AVX and F16C; LZCNT. */
  if (!has_all(basic, 0x38401000) || !has_all(extended, 0x20) || cpuid(0, 0).a < 7) return 2;
  uint32_t saved_state;
  __asm__ volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const struct leaf structured = cpuid(7, 0);
  /* BMI1, AVX2 and BMI2; the XMM and YMM registers. */
  if (!has_all(structured.b, 0x128) || !has_all(saved_state, 0x6)) return 2;
  const int vnni = structured.a >= 1 && has_all(cpuid(7, 1).a, 0x10) ? LEVEL_AVX_VNNI : 0;
  /* AVX-512 F, DQ, CD, BW and VL; the mask and ZMM registers. */
  if (!has_all(structured.b, 0xd0030000) || !has_all(saved_state, 0xe0)) return 3 | vnni;
  return 4 | vnni | (has_all(structured.c, 0x800) ? LEVEL_AVX512_VNNI : 0);
}

#elif defined(__aarch64__)

/* Linux answers this read for a program, which then needs no C library to ask. */
int ferrule_detect_level(void) {
  uint64_t features;
  __asm__("mrs %0, ID_AA64ISAR0_EL1" : "=r"(features));
  return (features >> 44 & 0xf) != 0 ? 1 | LEVEL_DOT_PRODUCT : 1;
}

#else

int ferrule_detect_level(void) { return 0; }

#endif
