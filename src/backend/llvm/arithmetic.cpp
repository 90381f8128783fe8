// Operations for which a CPU has an instruction that LLVM would not choose.
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsARM.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "backend/llvm/instructions.hpp"
#include "support/error.hpp"

namespace ferrule::backend {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr int kCurrentRounding = 4;

bool is_single(const Value* x) { return x->getType()->getScalarType()->isFloatTy(); }

Value* all_lanes(llvm::IRBuilder<>& b, const Value* x) {
  return is_single(x) && x->getType()->getPrimitiveSizeInBits() == 512 ? b.getInt16(0xffff) : b.getInt8(0xff);
}

}  // namespace

Value* emit_scale(llvm::IRBuilder<>& b, Value* x, Value* n) {
  FERRULE_CHECK(x->getType()->getPrimitiveSizeInBits() == 512);
  return b.CreateIntrinsic(
      is_single(x) ? intrinsic::x86_avx512_mask_scalef_ps_512 : intrinsic::x86_avx512_mask_scalef_pd_512, {},
      {x, n, x, all_lanes(b, x), b.getInt32(kCurrentRounding)});
}

Value* emit_short_dot(const target::Target& target, llvm::IRBuilder<>& b, const target::ShortDot& kind,
                      Value* left, Value* right, Value* totals) {
  if (target.is_bare_metal()) {
    for (const int turn : {0, 8}) {
      const auto pair = [&](Value* word) {
        Value* turned = b.CreateIntrinsic(intrinsic::fshr, {word->getType()}, {word, word, b.getInt32(turn)});
        return b.CreateIntrinsic(intrinsic::arm_sxtb16, {}, {turned});
      };
      totals = b.CreateIntrinsic(intrinsic::arm_smlad, {}, {pair(left), pair(right), totals});
    }
    return totals;
  }
  const uint64_t bits = totals->getType()->getPrimitiveSizeInBits();
  const auto parts = [&](Value* words, unsigned width) {
    return b.CreateBitCast(words, llvm::FixedVectorType::get(b.getIntNTy(width), bits / width));
  };
  if (target.architecture == target::Architecture::Arm64 && target.has_extension)
    return b.CreateIntrinsic(totals->getType(), intrinsic::aarch64_neon_sdot,
                             {totals, parts(left, 8), parts(right, 8)});
  if (target.architecture == target::Architecture::Arm64) {
    for (const int first : {0, 1}) {
      const auto pairs = [&](Value* words) {
        Value* word = llvm::getSplatValue(words);
        Value* chosen =
            word
                ? b.CreateVectorSplat(
                      4, b.CreateTrunc(b.CreateLShr(word, 16 * static_cast<uint64_t>(first)), b.getInt16Ty()))
                : b.CreateShuffleVector(parts(words, 16), std::array{first, first + 2, first + 4, first + 6});
        return b.CreateBitCast(chosen, llvm::FixedVectorType::get(b.getInt8Ty(), 8));
      };
      Value* products = b.CreateIntrinsic(llvm::FixedVectorType::get(b.getInt16Ty(), 8),
                                          intrinsic::aarch64_neon_smull, {pairs(left), pairs(right)});
      totals = b.CreateAdd(totals,
                           b.CreateIntrinsic(totals->getType(), intrinsic::aarch64_neon_saddlp, {products}));
    }
    return totals;
  }
  static constexpr std::array kBytes{intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                                     intrinsic::x86_avx512_vpdpbusd_512};
  static constexpr std::array kPairs{intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                                     intrinsic::x86_avx512_pmaddw_d_512};
  static constexpr std::array kBytePairs{intrinsic::x86_ssse3_pmadd_ub_sw_128,
                                         intrinsic::x86_avx2_pmadd_ub_sw,
                                         intrinsic::x86_avx512_pmaddubs_w_512};
  const size_t width = bits / 256;
  if (kind.right == ElementType::U8) std::swap(left, right);
  if (target.has_extension) return b.CreateIntrinsic(kBytes.at(width), {}, {totals, left, right});
  if (kind.terms() == 4) {
    left = b.CreateIntrinsic(kBytePairs.at(width), {}, {parts(left, 8), parts(right, 8)});
    right = llvm::ConstantInt::get(left->getType(), 1);
  }
  return b.CreateAdd(totals, b.CreateIntrinsic(kPairs.at(width), {}, {parts(left, 16), parts(right, 16)}));
}

// The fences keep LLVM from computing in 16 bits, for which it would call a library.

Value* emit_to_half(llvm::IRBuilder<>& b, Value* x) {
  llvm::Type* type = x->getType();
  Value* narrow = b.CreateFPTrunc(b.CreateArithmeticFence(x, type), type->getWithNewType(b.getHalfTy()));
  return b.CreateBitCast(narrow, type->getWithNewType(b.getInt16Ty()));
}

Value* emit_from_half(llvm::IRBuilder<>& b, Value* bits) {
  llvm::Type* type = bits->getType()->getWithNewType(b.getFloatTy());
  return b.CreateArithmeticFence(
      b.CreateFPExt(b.CreateBitCast(bits, type->getWithNewType(b.getHalfTy())), type), type);
}

Value* emit_float_extremum(const target::Target& target, llvm::IRBuilder<>& b, bool is_max, Value* x,
                           Value* y) {
  const uint64_t bits = x->getType()->getPrimitiveSizeInBits();
  if (target.vector_bytes != 64 || bits < 128 || bits > 512)
    return b.CreateBinaryIntrinsic(is_max ? intrinsic::maximum : intrinsic::minimum, x, y);
  static constexpr std::array kSingle{intrinsic::x86_avx512_mask_range_ps_128,
                                      intrinsic::x86_avx512_mask_range_ps_256,
                                      intrinsic::x86_avx512_mask_range_ps_512};
  static constexpr std::array kDouble{intrinsic::x86_avx512_mask_range_pd_128,
                                      intrinsic::x86_avx512_mask_range_pd_256,
                                      intrinsic::x86_avx512_mask_range_pd_512};
  // VRANGE orders the zeros, but passes over a NaN. The immediate asks for the winner's own sign.
  std::vector<Value*> operands{x, y, b.getInt32(is_max ? 5 : 4), x, all_lanes(b, x)};
  if (bits == 512) operands.push_back(b.getInt32(kCurrentRounding));
  Value* ordered = b.CreateIntrinsic((is_single(x) ? kSingle : kDouble).at(bits / 256), {}, operands);
  return b.CreateSelect(b.CreateFCmpUNO(x, y), llvm::ConstantFP::getNaN(x->getType()), ordered);
}

}  // namespace ferrule::backend
