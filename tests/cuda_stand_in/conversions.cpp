// `mov`, `cvta` and `cvt`: instructions that carry a value from one type to another.
#include <algorithm>

#include "operations.h"

namespace stand_in {
namespace {

// Holds every value of every type.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct Type {
  const char* name;
  int width;
  bool is_signed;
  int digits = 0, most_exponent = 0;  // Of a float: its finite values lie below 2^most_exponent.
};

constexpr Type kTypes[] = {
    {".s8", 8, true},           {".s16", 16, true},          {".s32", 32, true},          {".s64", 64, true},
    {".u8", 8, false},          {".u16", 16, false},         {".u32", 32, false},         {".u64", 64, false},
    {".f16", 16, true, 11, 16}, {".f32", 32, true, 24, 128}, {".f64", 64, true, 53, 1024}};

enum Rounding : uint8_t { kNearest, kTowardZero, kDown, kUp };
constexpr const char* kRoundings[] = {".rn", ".rz", ".rm", ".rp"};

// A `cvt`'s mode.
struct Conversion {
  uint8_t to, from;
  Rounding rounding;
  uint8_t to_whole : 1, flushes : 1, saturates : 1, unused : 5 = 0;
};

Exact round_to_whole(Exact x, Rounding rounding) {
  switch (rounding) {
    case kNearest: return std::rint(x);
    case kTowardZero: return std::trunc(x);
    case kDown: return std::floor(x);
    case kUp: return std::ceil(x);
  }
  return x;
}

Exact round_to_float(Exact x, const Type& type, Rounding rounding) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int last_place = std::max(std::ilogb(x), 2 - type.most_exponent) + 1 - type.digits;
  const Exact rounded = std::ldexp(round_to_whole(std::ldexp(x, -last_place), rounding), last_place);
  const Exact largest = std::ldexp(1 - std::ldexp(Exact{1}, -type.digits), type.most_exponent);
  if (std::fabs(rounded) <= largest) return rounded;
  const bool outwards = rounding == kNearest || rounding == (x < 0 ? kDown : kUp);
  return std::copysign(outwards ? HUGE_VALL : largest, x);
}

Exact value_of(uint64_t bits, const Type& type, bool flushes) {
  if (type.digits == 0) {
    const int spare = 64 - type.width;
    return type.is_signed ? Exact(static_cast<int64_t>(bits << spare) >> spare)
                          : Exact(bits << spare >> spare);
  }
  if (type.width == 64) return from_bits<double>(bits);
  if (type.width == 32) return flushes ? flushed(from_bits<float>(bits)) : from_bits<float>(bits);
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const Exact size = exponent == 31
                         ? (fraction ? NAN : HUGE_VALF)
                         : std::ldexp(fraction + (exponent ? 1024.0f : 0.0f), std::max(exponent, 1) - 25);
  return bits >> 15 & 1 ? -size : size;
}

// `x` is a value of `.f16`.
uint64_t half_bits(Exact x) {
  if (std::isnan(x)) return 0x7fff;
  const uint64_t sign = std::signbit(x) ? 0x8000 : 0;
  if (std::isinf(x)) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(x), -14);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::ldexp(std::fabs(x), 10 - exponent)));
}

uint64_t convert(uint64_t bits, Conversion how) {
  const Type &to = kTypes[how.to], &from = kTypes[how.from];
  Exact x = value_of(bits, from, how.flushes);
  if (how.to_whole) x = round_to_whole(x, how.rounding);
  if (to.digits == 0) {
    if (std::isnan(x)) return from.width == 64 || to.width == 64 ? uint64_t{1} << (to.width - 1) : 0;
    const Exact most = ~uint64_t{0} >> (64 - to.width + to.is_signed);
    x = std::clamp(x, to.is_signed ? -most - 1 : 0, most);
    return x < 0 ? static_cast<int64_t>(x) : static_cast<uint64_t>(x);
  }
  if (how.saturates) x = x > 0 ? std::min(x, Exact{1}) : 0;
  if (to.width == 16) return half_bits(round_to_float(x, to, how.rounding));
  if (how.rounding != kNearest) x = round_to_float(x, to, how.rounding);
  if (to.width == 64) return to_bits(static_cast<double>(x));
  return to_bits(how.flushes ? flushed(static_cast<float>(x)) : static_cast<float>(x));
}

// Between integers and without `.sat`: the narrower type decides how the bits are extended.
void add_resizing(Operations& table, const Type& to, const Type& from) {
  const Type& narrow = to.width <= from.width ? to : from;
  const uint32_t spare = (64 - narrow.width) | (to.is_signed ? 0 : 64 - to.width) << 8;
  if (narrow.is_signed) {
    table.define(
        {"cvt", to.name, from.name},
        [](uint64_t a, Mode mode) {
          const uint32_t before = uint32_t(mode) & 63, after = uint32_t(mode) >> 8;
          return static_cast<uint64_t>(static_cast<int64_t>(a << before) >> before) << after >> after;
        },
        spare);
  } else {
    table.define(
        {"cvt", to.name, from.name}, [](uint64_t a, Mode mode) { return a & ~uint64_t{0} >> uint32_t(mode); },
        spare & 63);
  }
}

// Every spelling that PTX allows between two types.
void add_spellings(Operations& table, uint8_t to_index, uint8_t from_index) {
  const Type &to = kTypes[to_index], &from = kTypes[from_index];
  const auto add = [&](const char* name, Rounding rounding, bool to_whole) {
    for (int flushes = 0; flushes <= (to.digits == 24 || from.digits == 24); ++flushes) {
      for (const bool saturates : {false, true}) {
        const Conversion how{to_index, from_index, rounding, to_whole, flushes == 1, saturates};
        table.define(
            {"cvt", name, to_whole ? "i" : "", flushes ? ".ftz" : "", saturates ? ".sat" : "", to.name,
             from.name},
            [](uint64_t a, Mode mode) { return convert(a, std::bit_cast<Conversion>(mode)); },
            std::bit_cast<uint32_t>(how));
      }
    }
  };
  const bool to_whole = from.digits && (!to.digits || to_index == from_index);
  const bool inexact = to.digits && (!from.digits || to.digits < from.digits);
  if (to_whole || inexact) {
    for (Rounding rounding : {kNearest, kTowardZero, kDown, kUp})
      add(kRoundings[rounding], rounding, to_whole);
  }
  if (from.digits ? to.digits >= from.digits : !to.digits) add("", kNearest, false);
  if (!from.digits && !to.digits) add_resizing(table, to, from);
}

template <class Part, int Count>
void add_packing(Operations& table, const char* opcode, const std::string& parts) {
  constexpr int width = 8 * sizeof(Part);
  table.add({opcode}, "x" + parts, [](const Instruction* at, uint64_t* registers) {
    uint64_t whole = 0;
    for (int i = 0; i < Count; ++i)
      whole |= uint64_t{from_bits<Part>(registers[at->operands[i + 1]])} << i * width;
    registers[at->operands[0]] = whole;
    return at + 1;
  });
  table.add({opcode}, parts + "x", [](const Instruction* at, uint64_t* registers) {
    const uint64_t whole = registers[at->operands[Count]];
    for (int i = 0; i < Count; ++i) registers[at->operands[i]] = whole >> i * width;
    return at + 1;
  });
}

}  // namespace

void add_conversions(Operations& table) {
  constexpr auto same = [](uint64_t a) { return a; };
  for (const char* type :
       {".pred", ".s16", ".s32", ".s64", ".u16", ".u32", ".u64", ".b16", ".b32", ".b64", ".f32", ".f64"})
    table.define({"mov", type}, same);
  for (const char* space : {".global", ".shared", ".local", ".const"}) {
    for (const char* name : {"cvta", "cvta.to"}) table.define({name, space, ".u64"}, same);
  }
  add_packing<uint16_t, 2>(table, "mov.b32", "{xx}");
  add_packing<uint32_t, 2>(table, "mov.b64", "{xx}");
  add_packing<uint16_t, 4>(table, "mov.b64", "{xxxx}");
  for (size_t to = 0; to < std::size(kTypes); ++to) {
    for (size_t from = 0; from < std::size(kTypes); ++from) add_spellings(table, to, from);
  }
}

}  // namespace stand_in
