#include <algorithm>
#include <array>

#include "backend/c/patterns.hpp"
#include "support/error.hpp"

namespace ferrule::backend::c {
namespace {

/// The types that a row is for.
enum class For : uint8_t { Any, Scalar, Float, Integer, Vector, Floats, Integers, Double, Long };

struct Row {
  std::string_view kind;
  For types;
  std::string_view type;
  std::string_view body;
};

constexpr std::string_view kUnary = "$T($T a)";
constexpr std::string_view kBinary = "$T($T a, $T b)";
constexpr std::string_view kTernary = "$T($T a, $T b, $T c)";
constexpr std::string_view kComparison = "int($T a, $T b)";

/// The first row that fits counts. A vector that has none takes the scalar function for each lane.
constexpr auto kRows = std::to_array<Row>({
    {"at", For::Scalar, "$T($T p, uint64_t bytes)", "return bytes == 0 ? p : (char*)p + (ptrdiff_t)bytes;"},
    // One buffer holds one type after another.
    {"load", For::Scalar, "$T(const void* p, uint64_t i)",
     "#if FERRULE_GNU\ntypedef $T __attribute__((may_alias)) any;\nreturn ((const any*)p)[(ptrdiff_t)i];\n"
     "#else\n$T x;\nmemcpy(&x, (const char*)p + (ptrdiff_t)(i * sizeof x), sizeof x);\nreturn x;\n#endif"},
    {"store", For::Scalar, "void(void* p, uint64_t i, $T x)",
     "#if FERRULE_GNU\ntypedef $T __attribute__((may_alias)) any;\n((any*)p)[(ptrdiff_t)i] = x;\n"
     "#else\nmemcpy((char*)p + (ptrdiff_t)(i * sizeof x), &x, sizeof x);\n#endif"},
    {"prefetch", For::Scalar, "void(const void* p, uint64_t bytes)",
     "#if FERRULE_GNU\n__builtin_prefetch((const void*)((uintptr_t)p + (uintptr_t)bytes), 0, 2);\n"
     "#else\n(void)p;\n(void)bytes;\n#endif"},

    {"apart", For::Float, kUnary, "return $from_bits($apart.U($bits(a)));"},
    {"apart", For::Floats, kUnary, "return ($T)$apart.U(($U)a);"},
    // The zero is the same in every turn of a loop, which can therefore still take vectors.
    {"apart", For::Any, kUnary,
     "#if defined(__clang__) && defined(__AVX512F__) && !defined(__CUDA_ARCH__) && !defined(__AMDGCN__)\n"
     "/* Clang 19 joins a choice and the bits merged for it into one instruction, and gets that wrong. */\n"
     "$S zero = 0;\n__asm__(\"\" : \"+r\"(zero));\nreturn a ^ zero;\n#else\nreturn a;\n#endif"},

    {"bits", For::Float, "$U($T a)", "$U r;\nSTANDARD(memcpy)(&r, &a, sizeof r);\nreturn r;"},
    {"from_bits", For::Float, "$T($U a)", "$T r;\nSTANDARD(memcpy)(&r, &a, sizeof r);\nreturn r;"},
    {"abs", For::Float, kUnary, "return STANDARD(fabs$f)(a);"},
    {"floor", For::Float, kUnary, "return STANDARD(floor$f)(a);"},
    {"ceil", For::Float, kUnary, "return STANDARD(ceil$f)(a);"},
    {"round", For::Float, kUnary, "return STANDARD(rint$f)(a);"},
    {"max", For::Float, kBinary,
     "/* NaN if either is; -0 is below +0. */\nconst $U both = $bits(a > b ? a : b) & $bits(b > a ? b : a);\n"
     "return a != a || b != b ? a + b : $from_bits(both);"},
    {"min", For::Float, kBinary,
     "/* NaN if either is; -0 is below +0. */\nreturn $from_bits($bits(a < b ? a : b) | $bits(b < a ? b : "
     "a));"},
    // Of the next three, CUDA's named forms are exact and never fused, whatever the user's flags are.
    {"multiply", For::Float, kBinary,
     "#if defined(__clang__)\n#pragma clang fp contract(off)\n#endif\n"
     "#if defined(__CUDA_ARCH__)\nreturn $cudamul_rn(a, b);\n#else\nreturn a * b;\n#endif"},
    {"divide", For::Float, kBinary,
     "#if defined(__CUDA_ARCH__)\nreturn $cudadiv_rn(a, b);\n#else\nreturn a / b;\n#endif"},
    {"sqrt", For::Float, kUnary,
     "#if defined(__CUDA_ARCH__)\nreturn $cudasqrt_rn(a);\n#else\nreturn STANDARD(sqrt$f)(a);\n#endif"},
    {"multiply_add", For::Float, kTernary,
     "#if $fused\nreturn STANDARD(fma$f)(a, b, c);\n#else\nreturn a * b + c;\n#endif"},
    // As loop/emulation.cpp has them. A C library's own are slower, and not all are right.
    {"fma", For::Double, kTernary,
     "#if $fused\nreturn STANDARD(fma)(a, b, c);\n#else\n"
     "/* Dekker's product and Knuth's sum give the two rounding errors, which are then added back. */\n"
     "const double a1 = $from_bits(($bits(a) + 0x4000000) >> 27 << 27), a0 = a - a1;\n"
     "const double b1 = $from_bits(($bits(b) + 0x4000000) >> 27 << 27), b0 = b - b1;\n"
     "const double product = a * b, sum = product + c, taken = sum - product;\n"
     "const double lost = a1 * b1 - product + a1 * b0 + a0 * b1 + a0 * b0;\n"
     "const double error = ((product - (sum - taken)) + (c - taken)) + lost;\n"
     "return $abs(error) > 0 ? sum + error : sum;\n#endif"},
    {"fma", For::Float, kTernary,
     "#if $fused\nreturn STANDARD(fmaf)(a, b, c);\n#else\nreturn (float)((double)a * (double)b + "
     "(double)c);\n#endif"},

    {"signed_from", For::Integer, "$T($O x)",
     "const $O limit = ($O)(UINT64_C(1) << ($B - 1));\nreturn x >= -limit && x < limit ? ($T)($I)x : "
     "($T)(($T)1 << ($B - 1));"},
    {"unsigned_from", For::Integer, "$T($O x)",
     "const $O limit = 2 * ($O)(UINT64_C(1) << ($B - 1));\nreturn x >= 0 && x < limit ? ($T)x : ($T)0;"},
    {"abs", For::Integer, kUnary, "return ($I)a < 0 ? ($T)(0 - a) : a;"},
    {"max", For::Integer, kBinary, "return ($V)a > ($V)b ? a : b;"},
    {"min", For::Integer, kBinary, "return ($V)a < ($V)b ? a : b;"},
    {"divide", For::Any, kBinary, "return ($T)(($V)a / ($V)b);"},
    {"remainder", For::Any, kBinary, "return ($T)(($V)a % ($V)b);"},
    {"count_ones", For::Integer, kUnary,
     "uint64_t x = a;\nx -= x >> 1 & UINT64_C(0x5555555555555555);\n"
     "x = (x & UINT64_C(0x3333333333333333)) + (x >> 2 & UINT64_C(0x3333333333333333));\n"
     "return ($T)(((x + (x >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f)) * UINT64_C(0x0101010101010101) >> 56);"},
    {"leading_zeros", For::Integer, kUnary,
     "#if FERRULE_GNU && !defined(__CUDACC__)\nreturn ($T)(a == 0 ? $B : __builtin_clzll(a) - (64 - "
     "$B));\n#else\n"
     "$T count = $B;\nfor (; a != 0; a >>= 1) --count;\nreturn count;\n#endif"},
    {"equal", For::Integer, kComparison, "return a == b;"},
    {"unequal", For::Integer, kComparison, "return a != b;"},
    {"less", For::Integer, kComparison, "return ($V)a < ($V)b;"},
    {"at_most", For::Integer, kComparison, "return ($V)a <= ($V)b;"},
    {"greater", For::Integer, kComparison, "return ($V)a > ($V)b;"},
    {"at_least", For::Integer, kComparison, "return ($V)a >= ($V)b;"},

    {"splat", For::Vector, "$T($S x)", "const $T r = {`x`};\nreturn r;"},
    {"kept", For::Vector, kUnary,
     "/* In a register. Tuned for some CPUs, GCC would load it again for each use. */\n"
     "#if !defined(__clang__) && defined(__AVX__) && ($W == 16 || $W == 32 || ($W == 64 && "
     "defined(__AVX512F__)))\n"
     "__asm__(\"\" : \"+v\"(a));\n#endif\nreturn a;"},
    {"make", For::Vector, "$T(`$S x#`)", "const $T r = {`x#`};\nreturn r;"},
    {"select", For::Scalar, "$T(int c, $T a, $T b)", "return c ? a : b;"},
    {"select", For::Vector, "$T($U mask, $T a, $T b)", "return ($T)((mask & ($U)a) | (~mask & ($U)b));"},
    {"abs", For::Floats, kUnary, "return ($T)(($U)a & ~($U)$splat(-0.0$f));"},
    {"max", For::Floats, kBinary,
     "/* NaN if either is; -0 is below +0. */\n"
     "const $U both = ($U)$select(($U)(a > b), a, b) & ($U)$select(($U)(b > a), b, a);\n"
     "return ($T)(both | ($U)(a != a) | ($U)(b != b));"},
    {"min", For::Floats, kBinary,
     "/* NaN if either is; -0 is below +0. */\n"
     "return ($T)(($U)$select(($U)(a < b), a, b) | ($U)$select(($U)(b < a), b, a));"},
    {"multiply_add", For::Floats, kTernary,
     "#if $fused\nconst $T r = {`$multiply_add.S(a[#], b[#], c[#])`};\nreturn r;\n#else\nreturn a * b + "
     "c;\n#endif"},
    {"abs", For::Integers, kUnary, "return $select.U(($U)(($I)a < 0), -a, a);"},
    {"max", For::Integers, kBinary, "return $select.U(($U)(($V)a > ($V)b), a, b);"},
    {"min", For::Integers, kBinary, "return $select.U(($U)(($V)a < ($V)b), a, b);"},
    // Each lane holds the narrow integers of a short dot product; the name has the type of the first
    // factor's.
    {"dot_i16", For::Integers, kTernary,
     "#if ($W == 16 && defined(__SSE4_1__)) || ($W == 32 && defined(__AVX2__)) || defined(__AVX512BW__)\n"
     "return c + ($T)$mm_madd_epi16(($Z)a, ($Z)b);\n#else\n"
     "return c + ($T)(($I)(a << 16) >> 16) * ($T)(($I)(b << 16) >> 16) + ($T)(($I)a >> 16) * ($T)(($I)b >> "
     "16);\n#endif"},
    {"dot_u8", For::Integers, kTernary,
     "#if defined(__AVX512VNNI__) && defined(__AVX512VL__)\nreturn ($T)$mm_dpbusd_epi32(($Z)c, ($Z)a, "
     "($Z)b);\n"
     "#elif defined(__AVXVNNI__) && $W < 64\nreturn ($T)$mm_dpbusd_avx_epi32(($Z)c, ($Z)a, ($Z)b);\n#else\n"
     "for (int i = 0; i < 32; i += 8) c += (a << i >> 24) * ($T)(($I)(b << i) >> 24);\nreturn c;\n#endif"},
    {"dot_u8_small", For::Integers, kTernary,
     "#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)\nreturn $dot_u8(a, b, c);\n"
     "#elif ($W == 16 && defined(__SSE4_1__)) || ($W == 32 && defined(__AVX2__)) || defined(__AVX512BW__)\n"
     "return $dot_i16(($T)$mm_maddubs_epi16(($Z)a, ($Z)b), $splat(0x10001), c);\n#else\nreturn $dot_u8(a, b, "
     "c);\n#endif"},
    {"dot_i8", For::Integers, kTernary,
     "#if defined(__ARM_FEATURE_DOTPROD)\nreturn ($T)vdotq_s32((int32x4_t)c, (int8x16_t)a, "
     "(int8x16_t)b);\n"
     "#elif defined(__aarch64__)\nconst int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), "
     "vget_low_s8((int8x16_t)b));\n"
     "return c + ($T)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(vmull_high_s8((int8x16_t)a, "
     "(int8x16_t)b)));\n#else\n"
     "for (int i = 0; i < 32; i += 8) c += ($T)(($I)(a << i) >> 24) * ($T)(($I)(b << i) >> 24);\nreturn "
     "c;\n#endif"},
});

/// Where OpenCL C differs.
constexpr auto kOpenClRows = std::to_array<Row>({
    {"apart", For::Any, kUnary, "return a;"},
    {"at", For::Scalar, "$T($T p, uint64_t bytes)", "return ($space char*)p + (int64_t)bytes;"},
    {"load", For::Scalar, "$T($O p, uint64_t i)",
     "typedef $T ANY any;\nreturn (($space any*)p)[(int64_t)i];"},
    {"store", For::Scalar, "void($O p, uint64_t i, $T x)",
     "typedef $T ANY any;\n(($space any*)p)[(int64_t)i] = x;"},
    // By halves, which needs no extension.
    {"add_atomically", For::Long, "void($O p, uint64_t i, $T x)",
     "volatile $space uint* const place = ($space uint*)p + 2 * (int64_t)i;\n"
     "const uint old = atomic_add(place, (uint)x);\natomic_add(place + 1, (uint)(x >> 32) + (old + (uint)x < "
     "old));"},
    {"add_atomically", For::Integer, "void($O p, uint64_t i, $T x)",
     "atomic_add(($space $T*)p + (int64_t)i, x);"},
    {"add_atomically", For::Double, "void($O p, uint64_t i, $T x)",
     "#ifndef cl_khr_int64_base_atomics\n#error this device has no atomics for float64; compile the model "
     "with --reproducible\n#endif\n"
     "$U seen = 0, old;\ndo {\n  old = seen;\n"
     "  seen = atom_cmpxchg(($space $U*)p + (int64_t)i, old, $bits($from_bits(old) + x));\n} while (seen != "
     "old);"},
    {"add_atomically", For::Float, "void($O p, uint64_t i, $T x)",
     "$U seen = 0, old;\ndo {\n  old = seen;\n"
     "  seen = atomic_cmpxchg(($space $U*)p + (int64_t)i, old, $bits($from_bits(old) + x));\n} while (seen "
     "!= old);"},
    {"bits", For::Double, "$U($T a)", "return as_ulong(a);"},
    {"bits", For::Float, "$U($T a)", "return as_uint(a);"},
    {"from_bits", For::Float, "$T($U a)", "return as_$T(a);"},
    {"sqrt", For::Float, kUnary, "return sqrt(a);"},
    {"multiply_add", For::Float, kTernary, "return fma(a, b, c);"},
    {"fma", For::Float, kTernary, "return fma(a, b, c);"},
    {"count_ones", For::Integer, kUnary, "return popcount(a);"},
    {"leading_zeros", For::Integer, kUnary, "return clz(a);"},
});

/// What a whole register of floats does in one or two instructions.
struct Intrinsic {
  std::string_view kind;
  std::string_view x86;
  std::string_view avx512;  ///< If it differs.
  std::string_view arm;
};

constexpr auto kIntrinsics = std::to_array<Intrinsic>({
    {"fma", "$mm_fmadd_$ps(($X)a, ($X)b, ($X)c)", {}, "vfmaq_$q(($A)c, ($A)a, ($A)b)"},
    {"multiply_add", "$mm_fmadd_$ps(($X)a, ($X)b, ($X)c)", {}, "vfmaq_$q(($A)c, ($A)a, ($A)b)"},
    {"sqrt", "$mm_sqrt_$ps(($X)a)", "_mm512_maskz_sqrt_$ps(-1, ($X)a)", "vsqrtq_$q(($A)a)"},
    {"floor", "$mm_round_$ps(($X)a, 9)", "_mm512_maskz_roundscale_$ps(-1, ($X)a, 9)", "vrndmq_$q(($A)a)"},
    {"ceil", "$mm_round_$ps(($X)a, 10)", "_mm512_maskz_roundscale_$ps(-1, ($X)a, 10)", "vrndpq_$q(($A)a)"},
    {"round", "$mm_round_$ps(($X)a, 8)", "_mm512_maskz_roundscale_$ps(-1, ($X)a, 8)", "vrndnq_$q(($A)a)"},
    {"max", "((($U)$mm_max_$ps(($X)a, ($X)b) & ($U)$mm_max_$ps(($X)b, ($X)a)) | ($U)(a != a) | ($U)(b != b))",
     "_mm512_mask_range_$ps(($X)(a + b), _mm512_cmp_$ps_mask(($X)a, ($X)b, _CMP_ORD_Q), ($X)a, ($X)b, 5)",
     "vmaxq_$q(($A)a, ($A)b)"},
    {"min", "(($U)$mm_min_$ps(($X)a, ($X)b) | ($U)$mm_min_$ps(($X)b, ($X)a))",
     "_mm512_mask_range_$ps(($X)(a + b), _mm512_cmp_$ps_mask(($X)a, ($X)b, _CMP_ORD_Q), ($X)a, ($X)b, 4)",
     "vminq_$q(($A)a, ($A)b)"},
});

bool fits(For types, loop::Type type) {
  const bool is_scalar = type.lanes == 1;
  switch (types) {
    case For::Any: return true;
    case For::Scalar: return is_scalar;
    case For::Float: return is_scalar && is_float(type.element);
    case For::Double: return is_scalar && type.element == ElementType::F64;
    case For::Long: return is_scalar && is_integer(type.element) && bit_width(type.element) == 64;
    case For::Integer: return is_scalar && is_integer(type.element);
    case For::Vector: return !is_scalar;
    case For::Floats: return !is_scalar && is_float(type.element);
    case For::Integers: return !is_scalar && is_integer(type.element);
  }
  FERRULE_BUG("unknown kind of type");
}

Pattern plain_pattern(std::string_view kind, loop::Type type) {
  for (const Row& row : kRows) {
    if (row.kind == kind && fits(row.types, type)) return {std::string(row.type), std::string(row.body)};
  }
  FERRULE_CHECK(type.lanes > 1);
  const std::string shape = plain_pattern(kind, {type.element}).type;
  const char* operands = shape == kUnary ? "a[#]" : shape == kBinary ? "a[#], b[#]" : "a[#], b[#], c[#]";
  return {shape, fmt::format("const $T r = {{`${}.S({})`}};\nreturn r;", kind, operands)};
}

}  // namespace

Pattern opencl_pattern_for(std::string_view kind, loop::Type type) {
  const auto own = std::ranges::find_if(
      kOpenClRows, [&](const Row& row) { return row.kind == kind && fits(row.types, type); });
  return own != kOpenClRows.end() ? Pattern{std::string(own->type), std::string(own->body)}
                                  : plain_pattern(kind, type);
}

Pattern pattern_for(std::string_view kind, loop::Type type) {
  Pattern pattern = plain_pattern(kind, type);
  const auto fast = std::ranges::find(kIntrinsics, kind, &Intrinsic::kind);
  const int bytes = type.lanes * byte_width(type.element);
  if (fast == kIntrinsics.end() || !is_float(type.element) || bytes < 16 || bytes > 64) return pattern;
  const char* needs = bytes == 64                ? "__AVX512DQ__"
                      : pattern.type == kTernary ? "__FMA__"
                      : bytes == 32              ? "__AVX__"
                                                 : "__SSE4_1__";
  pattern.body =
      fmt::format("#if defined({})\nreturn ($T){};\n{}#else\n{}\n#endif", needs,
                  bytes == 64 && !fast->avx512.empty() ? fast->avx512 : fast->x86,
                  bytes == 16 ? fmt::format("#elif defined(__aarch64__)\nreturn ($T){};\n", fast->arm) : "",
                  pattern.body);
  return pattern;
}

}  // namespace ferrule::backend::c
