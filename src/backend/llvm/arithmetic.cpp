// Operations that one target has an instruction for, and the others a sequence.
#include <llvm/IR/IntrinsicsX86.h>

#include "backend/llvm/unit.hpp"

namespace ferrule::backend {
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

/// A double as two halves whose products are exact.
std::pair<Value*, Value*> halves(llvm::IRBuilder<>& b, Value* x) {
  llvm::Type* whole = x->getType()->getWithNewType(b.getInt64Ty());
  Value* bits = b.CreateAdd(b.CreateBitCast(x, whole), llvm::ConstantInt::get(whole, 1 << 26));
  Value* high =
      b.CreateBitCast(b.CreateAnd(bits, llvm::ConstantInt::getSigned(whole, -(1 << 27))), x->getType());
  return {high, b.CreateFSub(x, high)};
}

/// Dekker's product and Knuth's sum give the two rounding errors, which are then added back.
Value* compensated_fma(llvm::IRBuilder<>& b, Value* x, Value* y, Value* z) {
  const auto [x_high, x_low] = halves(b, x);
  const auto [y_high, y_low] = halves(b, y);
  Value* product = b.CreateFMul(x, y);
  Value* error = b.CreateFSub(b.CreateFMul(x_high, y_high), product);
  for (const auto& [u, v] : {std::pair(x_high, y_low), std::pair(x_low, y_high), std::pair(x_low, y_low)})
    error = b.CreateFAdd(error, b.CreateFMul(u, v));
  Value* sum = b.CreateFAdd(product, z);
  Value* taken = b.CreateFSub(sum, product);
  Value* missed = b.CreateFSub(product, b.CreateFSub(sum, taken));
  error = b.CreateFAdd(b.CreateFAdd(missed, b.CreateFSub(z, taken)), error);
  // With no error a zero keeps its sign; past an overflow the error is NaN.
  Value* matters = b.CreateFCmpONE(error, llvm::ConstantFP::getZero(error->getType()));
  return b.CreateSelect(matters, b.CreateFAdd(sum, error), sum);
}

}  // namespace

Value* emit_fma(const Unit& unit, llvm::IRBuilder<>& b, llvm::ArrayRef<Value*> operands,
                bool may_round_twice) {
  llvm::Type* type = operands[0]->getType();
  if (unit.target.has_fma(!is_single(operands[0])))
    return b.CreateIntrinsic(intrinsic::fma, {type}, operands);
  if (may_round_twice) return b.CreateFAdd(b.CreateFMul(operands[0], operands[1]), operands[2]);
  if (!is_single(operands[0])) return compensated_fma(b, operands[0], operands[1], operands[2]);
  std::vector<Value*> wide;
  for (Value* x : operands) wide.push_back(b.CreateFPExt(x, type->getWithNewType(b.getDoubleTy())));
  return b.CreateFPTrunc(b.CreateFAdd(b.CreateFMul(wide[0], wide[1]), wide[2]), type);
}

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

}  // namespace ferrule::backend
