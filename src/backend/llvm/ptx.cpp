// What only a GPU has, as LLVM's NVPTX target spells it.
#include <llvm/IR/ConstantRange.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "backend/llvm/instructions.hpp"
#include "support/error.hpp"

namespace ferrule::backend {

namespace intrinsic = llvm::Intrinsic;
using loop::Opcode;

namespace {

/// `div.rn` takes these steps too, but with a branch for extreme exponents, across which nothing is
/// scheduled.
llvm::Value* tame_quotient(llvm::IRBuilder<>& b, llvm::Value* dividend, llvm::Value* divisor) {
  llvm::Type* type = divisor->getType();
  const auto fma = [&](llvm::Value* x, llvm::Value* y, llvm::Value* z) {
    return b.CreateIntrinsic(intrinsic::fma, {type}, {x, y, z});
  };
  llvm::Value* guess = b.CreateIntrinsic(intrinsic::nvvm_rcp_approx_ftz_f, {}, {divisor});
  llvm::Value* reciprocal =
      fma(fma(b.CreateFNeg(divisor), guess, llvm::ConstantFP::get(type, 1)), guess, guess);
  llvm::Value* quotient = b.CreateFMul(dividend, reciprocal);
  // With the signs this way round, a zero keeps its own.
  return fma(b.CreateFNeg(fma(divisor, quotient, b.CreateFNeg(dividend))), reciprocal, quotient);
}

/// LLVM neither merges nor hoists what follows from this.
llvm::Value* opaque_thread(llvm::IRBuilder<>& b, int64_t block_threads) {
  llvm::CallInst* thread = b.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b.getInt32Ty(), false),
                                                             "mov.u32 $0, %tid.x;", "=r", true));
  thread->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, block_threads)});
  return b.CreateZExt(thread, b.getInt64Ty());
}

}  // namespace

/// LLVM finds out for itself which generic addresses are of a stack.
unsigned address_space(loop::Space space) {
  static constexpr std::array kNumbers{0U, 1U, 3U};
  return kNumbers.at(static_cast<size_t>(space));
}

void mark_as_kernel(llvm::Function& function, const loop::Function& source) {
  llvm::IRBuilder<> b(function.getContext());
  for (const int argument : source.aligned_arguments)
    function.addParamAttr(argument,
                          llvm::Attribute::getWithAlignment(b.getContext(), llvm::Align(loop::kAlignment)));
  std::vector<std::pair<const char*, int>> marks{{"kernel", 1}, {"maxntidx", source.block_threads}};
  // Unless it is told how many blocks at a time will do, ptxas may spill registers to make room for more.
  if (source.resident_blocks > 0) marks.emplace_back("minctasm", source.resident_blocks);
  for (const auto& [key, value] : marks) {
    function.getParent()
        ->getOrInsertNamedMetadata("nvvm.annotations")
        ->addOperand(llvm::MDNode::get(
            b.getContext(), {llvm::ValueAsMetadata::get(&function), llvm::MDString::get(b.getContext(), key),
                             llvm::ConstantAsMetadata::get(b.getInt32(value))}));
  }
}

llvm::Value* emit_for_gpu(llvm::IRBuilder<>& b, const loop::Instruction& instruction,
                          const std::vector<llvm::Value*>& operands) {
  switch (instruction.opcode) {
    case Opcode::Binary: return tame_quotient(b, operands[0], operands[1]);
    case Opcode::Position: {
      if (instruction.immediates.size() > 1) return opaque_thread(b, instruction.immediates[1]);
      static constexpr std::array kRegisters{intrinsic::nvvm_read_ptx_sreg_tid_x,
                                             intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                             intrinsic::nvvm_read_ptx_sreg_nctaid_x};
      return b.CreateZExt(b.CreateIntrinsic(kRegisters.at(instruction.immediates[0]), {}, {}),
                          b.getInt64Ty());
    }
    case Opcode::Shared: {
      constexpr int kWidestLoad = 16;
      llvm::Type* bytes = llvm::ArrayType::get(b.getInt8Ty(), instruction.immediates[0]);
      auto* memory = new llvm::GlobalVariable(
          *b.GetInsertBlock()->getModule(), bytes, false, llvm::GlobalValue::InternalLinkage,
          llvm::UndefValue::get(bytes), "shared", nullptr, llvm::GlobalValue::NotThreadLocal,
          address_space(loop::Space::Shared));
      memory->setAlignment(llvm::Align(kWidestLoad));
      return memory;
    }
    case Opcode::Barrier: return b.CreateIntrinsic(intrinsic::nvvm_barrier0, {}, {});
    case Opcode::AtomicAdd: {
      llvm::Type* type = operands[0]->getType();
      return b.CreateAtomicRMW(
          type->isFloatingPointTy() ? llvm::AtomicRMWInst::FAdd : llvm::AtomicRMWInst::Add,
          b.CreateGEP(type, operands[1], operands[2]), operands[0], {}, llvm::AtomicOrdering::Monotonic);
    }
    default: FERRULE_BUG("the opcode {} is not a GPU's own", static_cast<int>(instruction.opcode));
  }
}

}  // namespace ferrule::backend
