// What only a GPU has, as LLVM's NVPTX target spells it.
#include <llvm/IR/IntrinsicsNVPTX.h>

#include "backend/llvm/instructions.hpp"
#include "support/error.hpp"

namespace ferrule::backend {

namespace intrinsic = llvm::Intrinsic;
using loop::Opcode;

/// LLVM finds out for itself which generic addresses are of a stack.
unsigned address_space(loop::Space space) {
  static constexpr std::array kNumbers{0U, 1U, 3U};
  return kNumbers.at(static_cast<size_t>(space));
}

void mark_as_kernel(llvm::Function& function, const loop::Function& source) {
  llvm::IRBuilder<> b(function.getContext());
  std::vector<std::pair<const char*, int>> marks{{"kernel", 1}, {"maxntidx", source.block_threads}};
  // Unless it is told that one block at a time will do, ptxas may spill registers to make room for more.
  if (source.needs_registers) marks.emplace_back("minctasm", 1);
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
    case Opcode::Position: {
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
