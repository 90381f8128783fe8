/* Which instructions this CPU has, and its operating system has enabled. */
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

struct leaf {
  uint32_t a, b, c, d;
};

static struct leaf cpuid(uint32_t number) {
  struct leaf leaf;
  __asm__("cpuid" : "=a"(leaf.a), "=b"(leaf.b), "=c"(leaf.c), "=d"(leaf.d) : "a"(number), "c"(0));
  return leaf;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/* The N of the highest x86-64-vN. */
int ferrule_detect_level(void) {
  const uint32_t basic = cpuid(1).c;
  const uint32_t extended = cpuid(0x80000001).c;
  /* SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT; LAHF. */
  if (!has_all(basic, 0x00982201) || !has_all(extended, 0x1)) return 1;
  /* FMA, MOVBE, OSXSAVE, AVX and F16C; LZCNT. */
  if (!has_all(basic, 0x38401000) || !has_all(extended, 0x20) || cpuid(0).a < 7) return 2;
  uint32_t saved_state;
  __asm__ volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const uint32_t structured = cpuid(7).b;
  /* BMI1, AVX2 and BMI2; the XMM and YMM registers. */
  if (!has_all(structured, 0x128) || !has_all(saved_state, 0x6)) return 2;
  /* AVX-512 F, DQ, CD, BW and VL; the mask and ZMM registers. */
  return has_all(structured, 0xd0030000) && has_all(saved_state, 0xe0) ? 4 : 3;
}

#else

int ferrule_detect_level(void) { return 0; }

#endif
