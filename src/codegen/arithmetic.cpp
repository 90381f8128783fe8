// Operations that one target has an instruction for, and the others a sequence.
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/unit.hpp"

namespace ferrule::codegen {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr int kCurrentRounding = 4;

bool fills_avx512(const Unit& unit, const Value* x) {
  return unit.target.vector_bytes == 64 && x->getType()->getPrimitiveSizeInBits() == 512;
}

bool is_single(const Value* x) { return x->getType()->getScalarType()->isFloatTy(); }

Value* all_lanes(llvm::IRBuilder<>& b, const Value* x) {
  return is_single(x) && x->getType()->getPrimitiveSizeInBits() == 512 ? b.getInt16(0xffff) : b.getInt8(0xff);
}

}  // namespace

Value* emit_scale(const Unit& unit, llvm::IRBuilder<>& b, Value* x, Value* n) {
  if (fills_avx512(unit, x)) {
    return b.CreateIntrinsic(
        is_single(x) ? intrinsic::x86_avx512_mask_scalef_ps_512 : intrinsic::x86_avx512_mask_scalef_pd_512,
        {}, {x, n, x, all_lanes(b, x), b.getInt32(kCurrentRounding)});
  }
  llvm::Type* real = x->getType();
  llvm::Type* whole = real->getWithNewType(b.getIntNTy(real->getScalarSizeInBits()));
  const int fraction_bits = is_single(x) ? 23 : 52;
  const int64_t bias = is_single(x) ? 127 : 1023;
  // After this sum, the low bits hold n plus twice the bias. Two factors reach the subnormals and infinity,
  // which one cannot.
  const double shift = std::ldexp(1.5, fraction_bits) + 2.0 * static_cast<double>(bias);
  Value* both = b.CreateBitCast(b.CreateFAdd(n, llvm::ConstantFP::get(real, shift)), whole);
  Value* half = b.CreateLShr(both, 1);
  const auto power = [&](Value* biased) { return b.CreateBitCast(b.CreateShl(biased, fraction_bits), real); };
  Value* partial = b.CreateFMul(x, power(half));
  return b.CreateFMul(partial, power(b.CreateSub(both, half)));
}

Value* emit_float_extremum(const Unit& unit, llvm::IRBuilder<>& b, bool is_max, Value* x, Value* y) {
  const uint64_t bits = x->getType()->getPrimitiveSizeInBits();
  if (unit.target.vector_bytes != 64 || bits < 128 || bits > 512)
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

}  // namespace ferrule::codegen
