// Operations for which AVX-512 has an instruction that LLVM would not choose.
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
