// Instructions that compute from registers of one type.
#include <algorithm>

#include "operations.h"

namespace stand_in {
namespace {

using std::string_view;
using U32 = uint32_t;
using U64 = uint64_t;

template <class T>
constexpr U32 kWidth = 8 * sizeof(T);

// A comparison is the set of outcomes for which it holds.
enum : U32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
using Comparison = std::pair<const char*, U32>;
constexpr Comparison kEqualities[] = {{".eq", kEqual}, {".ne", kLess | kGreater}};
constexpr Comparison kOrders[] = {
    {".lt", kLess}, {".le", kLess | kEqual}, {".gt", kGreater}, {".ge", kGreater | kEqual}};
constexpr Comparison kUnsignedOrders[] = {
    {".lo", kLess}, {".ls", kLess | kEqual}, {".hi", kGreater}, {".hs", kGreater | kEqual}};

template <bool Flush, class T>
T flush_if(T value) {
  return Flush ? flushed(value) : value;
}

template <class T, bool Flush = false>
void add_comparison(Operations& table, string_view name, U32 outcomes, string_view type,
                    string_view suffix = "") {
  static constexpr auto holds = [](T a, T b, Mode mode) -> bool {
    a = flush_if<Flush>(a), b = flush_if<Flush>(b);
    const int outcome = (a >= b) + (a > b) + 3 * (std::is_floating_point_v<T> && std::isunordered(a, b));
    return static_cast<U32>(mode) >> outcome & 1;
  };
  const string_view ftz = Flush ? ".ftz" : "";
  table.define({"setp", name, suffix, ftz, type}, holds, outcomes);
  for (string_view result : {".u32", ".s32"})
    table.define(
        {"set", name, suffix, ftz, result, type}, [](T a, T b, Mode mode) { return -U32{holds(a, b, mode)}; },
        outcomes);
  table.define(
      {"set", name, suffix, ftz, ".f32", type},
      [](T a, T b, Mode mode) -> float { return holds(a, b, mode); }, outcomes);
}

template <class T>
T high_product(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  return static_cast<T>(Wide{a} * Wide{b} >> kWidth<T>);
}

template <class T>
T extract_field(T a, U32 position, U32 length) {
  position &= 0xff, length &= 0xff;
  if (length == 0) return 0;
  const bool sign = std::is_signed_v<T> && (a >> std::min(position + length - 1, kWidth<T> - 1) & 1);
  const U64 fill = -U64{sign};
  if (position >= kWidth<T>) return fill;
  const U64 mask = ~U64{0} >> (64 - std::min(length, kWidth<T> - position));
  return (a >> position & mask) | (fill & ~mask);
}

template <class T>
T insert_field(T field, T into, U32 position, U32 length) {
  position &= 0xff, length &= 0xff;
  if (length == 0 || position >= kWidth<T>) return into;
  const T mask = ~U64{0} >> (64 - std::min(length, 64u)) << position;
  return (into & ~mask) | (field << position & mask);
}

U32 permute_bytes(U32 low, U32 high, U32 selectors) {
  U32 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const auto byte = static_cast<int8_t>((U64{high} << 32 | low) >> 8 * (selectors & 7));
    result |= U32{static_cast<uint8_t>(selectors & 8 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

enum : U32 { kSubtracts = 1, kReadsCarry = 2, kWritesCarry = 4 };

template <class T>
const Instruction* add_with_carry(const Instruction* at, U64* registers) {
  const __uint128_t a = from_bits<T>(registers[at->operands[1]]);
  const __uint128_t b = __uint128_t{from_bits<T>(registers[at->operands[2]])} +
                        (at->mode & kReadsCarry ? registers[kCarry] & 1 : 0);
  const __uint128_t result = at->mode & kSubtracts ? a - b : a + b;
  registers[at->operands[0]] = static_cast<T>(result);
  if (at->mode & kWritesCarry) registers[kCarry] = result >> kWidth<T> & 1;
  return at + 1;
}

// Sums and low products are taken on 64 unsigned bits, whose low bits are right for every type.
template <class T>
void add_integers(Operations& table, string_view type) {
  table.define({"mul.hi", type}, [](T a, T b) { return high_product(a, b); });
  table.define({"mad.hi", type}, [](T a, T b, U64 c) { return high_product(a, b) + c; });
  // PTX leaves a division by zero unspecified, and no division faults.
  table.define({"div", type}, [](T a, T b) -> T {
    return b == 0 ? ~T{0} : std::is_signed_v<T> && b == T(-1) ? -U64(a) : a / b;
  });
  table.define({"rem", type}, [](T a, T b) -> T {
    return b == 0 ? ~T{0} : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
  });
  table.define({"min", type}, [](T a, T b) { return std::min(a, b); });
  table.define({"max", type}, [](T a, T b) { return std::max(a, b); });
  table.define({"shr", type},
               [](T a, U32 n) -> T { return n < kWidth<T> ? a >> n : a >> (kWidth<T> - 1) >> 1; });
  for (auto [name, outcomes] : kEqualities) add_comparison<T>(table, name, outcomes, type);
  for (auto [name, outcomes] : kOrders) add_comparison<T>(table, name, outcomes, type);
  if constexpr (std::is_signed_v<T>) {
    table.define({"neg", type}, [](U64 a) { return -a; });
    table.define({"abs", type}, [](T a) { return a < 0 ? -U64(a) : U64(a); });
  } else {
    for (auto [name, outcomes] : kUnsignedOrders) add_comparison<T>(table, name, outcomes, type);
  }
  if constexpr (sizeof(T) < 8) {
    table.define({"mul.wide", type}, [](T a, T b) { return U64(a) * U64(b); });
    table.define({"mad.wide", type}, [](T a, T b, U64 c) { return U64(a) * U64(b) + c; });
  }
  if constexpr (sizeof(T) > 2) {
    table.define({"bfe", type},
                 [](T a, U32 position, U32 length) { return extract_field(a, position, length); });
    for (auto [name, mode] : {std::pair{"add", 0u}, {"sub", kSubtracts}}) {
      constexpr auto handler = add_with_carry<std::make_unsigned_t<T>>;
      table.add({name, ".cc", type}, "xxx", handler, mode | kWritesCarry);
      table.add({name, "c", type}, "xxx", handler, mode | kReadsCarry);
      table.add({name, "c.cc", type}, "xxx", handler, mode | kReadsCarry | kWritesCarry);
    }
  }
}

template <class T>
void add_bits(Operations& table, string_view type) {
  table.define({"shl", type}, [](U64 a, U32 n) { return n < kWidth<T> ? a << n : 0; });
  table.define({"shr", type}, [](T a, U32 n) -> T { return n < kWidth<T> ? a >> n : 0; });
  for (auto [name, outcomes] : kEqualities) add_comparison<T>(table, name, outcomes, type);
  if constexpr (sizeof(T) > 2) {
    table.define({"popc", type}, [](T a) { return std::popcount(a); });
    table.define({"clz", type}, [](T a) { return std::countl_zero(a); });
    table.define({"bfi", type},
                 [](T a, T b, U32 position, U32 length) { return insert_field(a, b, position, length); });
    table.define({"brev", type}, [](T a) {
      T result = 0;
      for (U32 i = 0; i < kWidth<T>; ++i) result = result << 1 | (a >> i & 1);
      return result;
    });
  }
}

// A NaN loses to a number, and -0 is less than +0.
template <class T>
T extreme(T a, T b, bool least) {
  if (std::isunordered(a, b)) return std::isnan(a) ? b : a;
  return (a == b ? std::signbit(a) : a < b) == least ? a : b;
}

template <class T, bool Flush>
void add_floats(Operations& table, string_view type) {
  const string_view ftz = Flush ? ".ftz" : "";
  static constexpr auto f = flush_if<Flush, T>;
  for (string_view rounding : {"", ".rn"}) {
    table.define({"add", rounding, ftz, type}, [](T a, T b) { return f(f(a) + f(b)); });
    table.define({"sub", rounding, ftz, type}, [](T a, T b) { return f(f(a) - f(b)); });
    table.define({"mul", rounding, ftz, type}, [](T a, T b) { return f(f(a) * f(b)); });
  }
  for (string_view name : {"fma.rn", "mad.rn"})
    table.define({name, ftz, type}, [](T a, T b, T c) { return f(std::fma(f(a), f(b), f(c))); });
  table.define({"div.rn", ftz, type}, [](T a, T b) { return f(f(a) / f(b)); });
  for (const string_view name : {"rcp.rn", "rcp.approx"})
    table.define({name, ftz, type}, [](T a) { return f(1 / f(a)); });
  table.define({"sqrt.rn", ftz, type}, [](T a) { return std::sqrt(f(a)); });
  table.define({"neg", ftz, type}, [](T a) { return -f(a); });
  table.define({"abs", ftz, type}, [](T a) { return std::isnan(a) ? a : std::fabs(f(a)); });
  table.define({"min", ftz, type}, [](T a, T b) { return extreme(f(a), f(b), true); });
  table.define({"max", ftz, type}, [](T a, T b) { return extreme(f(a), f(b), false); });
  const auto add_both = [&](Comparison comparison) {
    add_comparison<T, Flush>(table, comparison.first, comparison.second, type);
    add_comparison<T, Flush>(table, comparison.first, comparison.second | kUnordered, type, "u");
  };
  std::ranges::for_each(kEqualities, add_both);
  std::ranges::for_each(kOrders, add_both);
  add_comparison<T, Flush>(table, ".num", kLess | kEqual | kGreater, type);
  add_comparison<T, Flush>(table, ".nan", kUnordered, type);
}

// Those whose handler is the same for many types.
void add_untyped(Operations& table) {
  for (string_view type : {".s16", ".s32", ".s64", ".u16", ".u32", ".u64"}) {
    table.define({"add", type}, [](U64 a, U64 b) { return a + b; });
    table.define({"sub", type}, [](U64 a, U64 b) { return a - b; });
    table.define({"mul.lo", type}, [](U64 a, U64 b) { return a * b; });
    table.define({"mad.lo", type}, [](U64 a, U64 b, U64 c) { return a * b + c; });
  }
  for (string_view type : {".pred", ".b16", ".b32", ".b64"}) {
    table.define({"and", type}, [](U64 a, U64 b) { return a & b; });
    table.define({"or", type}, [](U64 a, U64 b) { return a | b; });
    table.define({"xor", type}, [](U64 a, U64 b) { return a ^ b; });
    table.define({"not", type}, [](U64 a) { return ~a; });
  }
  for (string_view type :
       {".s16", ".s32", ".s64", ".u16", ".u32", ".u64", ".b16", ".b32", ".b64", ".f32", ".f64"})
    table.define({"selp", type}, [](U64 a, U64 b, bool first) { return first ? a : b; });
  for (auto [type, sign] : {std::pair{".f32", 31}, {".f64", 63}}) {
    table.define(
        {"copysign", type},
        [](U64 from, U64 to, Mode bit) { return to ^ ((from ^ to) & U64{1} << U32(bit)); }, sign);
  }
}

}  // namespace

void add_arithmetic(Operations& table) {
  add_untyped(table);
  add_integers<int16_t>(table, ".s16");
  add_integers<int32_t>(table, ".s32");
  add_integers<int64_t>(table, ".s64");
  add_integers<uint16_t>(table, ".u16");
  add_integers<U32>(table, ".u32");
  add_integers<U64>(table, ".u64");
  add_bits<uint16_t>(table, ".b16");
  add_bits<U32>(table, ".b32");
  add_bits<U64>(table, ".b64");
  add_floats<float, false>(table, ".f32");
  add_floats<float, true>(table, ".f32");
  add_floats<double, false>(table, ".f64");
  table.define({"prmt.b32"}, [](U32 a, U32 b, U32 c) { return permute_bytes(a, b, c); });
  table.define({"shf.l.wrap.b32"}, [](U32 a, U64 b, U32 n) { return (b << 32 | a) << n % 32 >> 32; });
  table.define({"shf.r.wrap.b32"}, [](U32 a, U64 b, U32 n) { return (b << 32 | a) >> n % 32; });
  table.define({"shf.l.clamp.b32"},
               [](U32 a, U64 b, U32 n) { return (b << 32 | a) << std::min(n, 32u) >> 32; });
  table.define({"shf.r.clamp.b32"}, [](U32 a, U64 b, U32 n) { return (b << 32 | a) >> std::min(n, 32u); });
}

}  // namespace stand_in
