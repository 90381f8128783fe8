/* What the inline code leaves to a function, because it is rare and takes a loop.
 *
 * NAME_inline.h carries this text into a user's file, and it is OpenCL C too, so no table
 * stands outside a function. */
#include "portable.h"

FERRULE_CALLED uint64_t ferrule_bits_of(double x) {
#ifdef __OPENCL_VERSION__
  return as_ulong(x);
#else
  uint64_t bits;
  STANDARD(memcpy)(&bits, &x, sizeof bits);
  return bits;
#endif
}

FERRULE_CALLED double ferrule_double_of(uint64_t bits) {
#ifdef __OPENCL_VERSION__
  return as_double(bits);
#else
  double x;
  STANDARD(memcpy)(&x, &bits, sizeof x);
  return x;
#endif
}

FERRULE_CALLED int ferrule_is_infinity(double x) { return ferrule_bits_of(x) == UINT64_C(0x7ff) << 52; }
FERRULE_CALLED double ferrule_nan(void) { return ferrule_double_of(UINT64_C(0xfff) << 51); }

/* A positive finite double is its significand times 2 to its exponent. */
FERRULE_CALLED uint64_t ferrule_significand(double x) {
  const uint64_t bits = ferrule_bits_of(x);
  return (bits & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(bits >> 52 != 0) << 52;
}

FERRULE_CALLED int ferrule_exponent(double x) {
  const int field = (int)(ferrule_bits_of(x) >> 52);
  return field == 0 ? -1074 : field - 1075;
}

FERRULE_CALLED double ferrule_power_of_two(int exponent) {
  return ferrule_double_of(exponent < -1022 ? UINT64_C(1) << (exponent + 1074)
                                            : (uint64_t)(exponent + 1023) << 52);
}

/* The 64 bits of 2/pi that start at this one, counted from 64 places before the point. */
FERRULE_CALLED uint64_t ferrule_two_over_pi(int first) {
  const uint64_t words[] = {0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
                            0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
                            0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
                            0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
                            0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  return words[first / 64] << first % 64 | words[first / 64 + 1] >> 1 >> (63 - first % 64);
}

/* The upper half of a product. */
FERRULE_CALLED uint64_t ferrule_high_product(uint64_t a, uint64_t b) {
  const uint64_t low = 0xffffffff;
  const uint64_t middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & low) * (b >> 32) + (middle & low)) >> 32);
}

/* Replaces each large angle x by r, and the number `lanes` further on by q, where x = (4k + q) pi/2 + r.
 * Only 192 bits of 2/pi matter for any x: earlier ones add whole turns, and later ones too little. */
FERRULE_CALLED int64_t ferrule_reduce_angles(double* values, int64_t lanes) {
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const double x = values[lane];
    if (!(x >= 4096)) continue;
    if (ferrule_is_infinity(x)) {
      values[lane] = ferrule_nan();
      continue;
    }
    const int first = ferrule_exponent(x) + 62;
    const uint64_t m = ferrule_significand(x);
    const uint64_t middle = ferrule_two_over_pi(first + 64);
    /* x 2/pi modulo 4 in two words, with 126 bits after the point. */
    uint64_t low = m * middle + ferrule_high_product(m, ferrule_two_over_pi(first + 128));
    uint64_t high = m * ferrule_two_over_pi(first) + ferrule_high_product(m, middle) + (low < m * middle);
    values[lanes + lane] = (double)(int)((high + (UINT64_C(1) << 61)) >> 62);
    /* The signed distance to the nearest quadrant, and then its size. */
    high = high << 2 | low >> 62;
    low <<= 2;
    const int is_negative = (int)(high >> 63);
    if (is_negative) {
      high = ~high + (low == 0);
      low = 0 - low;
    }
    const double fraction = (double)(high >> 11) * ferrule_power_of_two(-53) +
                            (double)(high << 53 | low >> 11) * ferrule_power_of_two(-117);
    values[lane] = (is_negative ? -fraction : fraction) * 1.5707963267948966;
  }
  return 0;
}

/* Replaces each x by its exact remainder over the number `lanes` further on. Neither is negative. */
FERRULE_CALLED int64_t ferrule_remainders(double* values, int64_t lanes) {
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const double x = values[lane];
    const double y = values[lanes + lane];
    if (y == 0 || ferrule_is_infinity(x)) {
      values[lane] = ferrule_nan();
    } else if (x >= y) {
      const uint64_t divisor = ferrule_significand(y);
      uint64_t rest = ferrule_significand(x) % divisor;
      for (int places = ferrule_exponent(x) - ferrule_exponent(y); places > 0; places -= 11)
        rest = (rest << (places < 11 ? places : 11)) % divisor;
      values[lane] = (double)rest * ferrule_power_of_two(ferrule_exponent(y));
    }
  }
  return 0;
}
