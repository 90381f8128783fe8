/* What the inline code leaves to a function, because it is rare and takes a loop. */
#include <stdint.h>

typedef unsigned _BitInt(128) uint128;

/* The bits of 2/pi, from 64 places before the point. */
static const uint64_t TWO_OVER_PI[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

/* A positive finite double as significand * 2^exponent. */
struct parts {
  uint64_t significand;
  int exponent;
};

static struct parts take_apart(double x) {
  uint64_t bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  const int field = (int)(bits >> 52);
  const uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
  return field == 0 ? (struct parts){fraction, -1074}
                    : (struct parts){fraction | UINT64_C(1) << 52, field - 1075};
}

static double power_of_two(int exponent) {
  const uint64_t bits =
      exponent < -1022 ? UINT64_C(1) << (exponent + 1074) : (uint64_t)(exponent + 1023) << 52;
  double x;
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}

/* The 64 bits of the table that start at this bit. */
static uint64_t table_bits(int first) {
  const uint128 pair = (uint128)TWO_OVER_PI[first / 64] << 64 | TWO_OVER_PI[first / 64 + 1];
  return (uint64_t)(pair >> (64 - first % 64));
}

/* Replaces each large angle x by r, and the number `lanes` further on by q, where x = (4k + q) pi/2 + r.
 * Only 192 bits of 2/pi matter for any x: earlier ones add whole turns, and later ones too little. */
int64_t ferrule_reduce_angles(double* values, int64_t lanes) {
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const double x = values[lane];
    if (!(x >= 4096)) continue;
    if (x == __builtin_inf()) {
      values[lane] = __builtin_nan("");
      continue;
    }
    const struct parts parts = take_apart(x);
    const int first = parts.exponent + 62;
    const uint128 m = parts.significand;
    /* x 2/pi modulo 4, with 126 bits after the point. */
    const uint128 turns =
        (m * table_bits(first) << 64) + m * table_bits(first + 64) + (m * table_bits(first + 128) >> 64);
    values[lanes + lane] = (double)(int)((turns + ((uint128)1 << 125)) >> 126);
    const uint128 rest = turns << 2; /* Signed: the distance to the nearest quadrant. */
    const int negative = (int)(rest >> 127);
    const uint128 size = negative ? -rest : rest;
    const double fraction =
        (double)(uint64_t)(size >> 75) * 0x1p-53 + (double)(uint64_t)(size << 53 >> 64) * 0x1p-117;
    values[lane] = (negative ? -fraction : fraction) * 0x1.921fb54442d18p+0;
  }
  return 0;
}

/* Replaces each x by its exact remainder over the number `lanes` further on. Neither is negative. */
int64_t ferrule_remainders(double* values, int64_t lanes) {
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const double x = values[lane];
    const double y = values[lanes + lane];
    if (y == 0 || x == __builtin_inf()) {
      values[lane] = __builtin_nan("");
    } else if (x >= y) {
      const struct parts dividend = take_apart(x);
      const struct parts divisor = take_apart(y);
      uint64_t rest = dividend.significand % divisor.significand;
      for (int places = dividend.exponent - divisor.exponent; places > 0; places -= 11) {
        rest = (rest << (places < 11 ? places : 11)) % divisor.significand;
      }
      values[lane] = (double)rest * power_of_two(divisor.exponent);
    }
  }
  return 0;
}

int64_t ferrule_copy(char* to, const char* from, int64_t bytes) {
  if (to == from) return 0;
  int64_t done = 0;
  for (; done + 32 <= bytes; done += 32) __builtin_memcpy_inline(to + done, from + done, 32);
  for (; done < bytes; ++done) to[done] = from[done];
  return 0;
}
