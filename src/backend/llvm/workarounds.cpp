// Keeps code away from faults and slow paths in LLVM.
#include "backend/llvm/workarounds.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

namespace ferrule::backend {
namespace {

bool feeds_select(const llvm::Value& value) {
  return llvm::any_of(value.users(), [](const llvm::User* user) {
    return llvm::isa<llvm::SelectInst>(user) || (llvm::isa<llvm::BitCastInst>(user) && feeds_select(*user));
  });
}

bool may_merge_bits(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  return instruction.getType()->isVectorTy() && instruction.getType()->getScalarSizeInBits() >= 32 &&
         (instruction.getOpcode() == llvm::Instruction::Or ||
          (call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::copysign));
}

/// The same lanes of 32 or 64 bits, of which LLVM then knows nothing. It costs no instruction.
llvm::Value* fenced(llvm::IRBuilder<>& b, llvm::Value* bits) {
  llvm::Type* type = bits->getType();
  llvm::Type* real =
      type->getWithNewType(type->getScalarSizeInBits() == 32 ? b.getFloatTy() : b.getDoubleTy());
  return b.CreateBitCast(b.CreateArithmeticFence(b.CreateBitCast(bits, real), real), type);
}

/// For AVX-512, LLVM 19 makes one masked VPTERNLOG of `select(c, (a & k) | (x & ~k), x)`, with the wrong
/// truth table. A fence keeps the two apart.
void fence_bit_merges(llvm::Function& function) {
  for (llvm::Instruction& merge : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!may_merge_bits(merge) || !feeds_select(merge)) continue;
    llvm::IRBuilder<> b(merge.getNextNode());
    const llvm::SmallVector<llvm::Use*> uses(llvm::make_pointer_range(merge.uses()));
    llvm::Value* hidden = fenced(b, &merge);
    for (llvm::Use* use : uses) use->set(hidden);
  }
}

/// For AVX2, LLVM 19 splits a masked load that is wider than a register. If it then finds that a half's mask
/// is all false, it loads that half whole.
void fence_masks_of_wide_loads(llvm::Function& function) {
  constexpr unsigned kMaskOperand = 2;
  for (llvm::Instruction& each : llvm::instructions(function)) {
    auto* load = llvm::dyn_cast<llvm::IntrinsicInst>(&each);
    if (load == nullptr || load->getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
    if (load->getType()->getPrimitiveSizeInBits() <= 256) continue;
    llvm::IRBuilder<> b(load);
    llvm::Value* mask = load->getArgOperand(kMaskOperand);
    llvm::Value* words = b.CreateSExt(mask, mask->getType()->getWithNewType(b.getInt32Ty()));
    load->setArgOperand(kMaskOperand, b.CreateIsNeg(fenced(b, words)));
  }
}

/// Strength reduction tries the ways to regroup a sum that has a loop's counter among its terms, which takes
/// minutes for a hash of that counter. It does not look through a freeze, which costs no instruction. Only
/// terms that come from bits or memory count, so that addresses stay whole.
void cut_long_sums(llvm::Function& function) {
  using llvm::Instruction;
  constexpr int kMostTerms = 6;
  llvm::DenseMap<const llvm::Value*, int> terms;
  for (Instruction& each : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (!each.getType()->isIntegerTy()) continue;
    const unsigned opcode = each.getOpcode();
    if (opcode == Instruction::Xor || opcode == Instruction::Load) terms[&each] = 1;
    if (opcode != Instruction::Add && opcode != Instruction::Sub) continue;
    const int count = terms.lookup(each.getOperand(0)) + terms.lookup(each.getOperand(1));
    terms[&each] = count;
    if (count <= kMostTerms) continue;
    llvm::Value* frozen = llvm::IRBuilder<>(each.getNextNode()).CreateFreeze(&each);
    each.replaceUsesWithIf(frozen, [&](const llvm::Use& use) { return use.getUser() != frozen; });
  }
}

/// Scheduling orders each store against every access before it in its block, back to the last fence. One for
/// a single thread costs no instruction.
void fence_long_runs_of_stores(llvm::Function& function) {
  constexpr int kMostStores = 64;
  for (llvm::BasicBlock& block : function) {
    int stores = 0;
    for (llvm::Instruction& each : block) {
      if (llvm::isa<llvm::StoreInst>(each) && ++stores % kMostStores == 0)
        llvm::IRBuilder<>(&each).CreateFence(llvm::AtomicOrdering::SequentiallyConsistent,
                                             llvm::SyncScope::SingleThread);
    }
  }
}

}  // namespace

void avoid_faults(llvm::Module& module) {
  for (llvm::Function& function : module) {
    cut_long_sums(function);
    fence_long_runs_of_stores(function);
    const llvm::StringRef cpu = function.getFnAttribute("target-cpu").getValueAsString();
    if (cpu == "x86-64-v3") fence_masks_of_wide_loads(function);
    if (cpu == "x86-64-v4") fence_bit_merges(function);
  }
}

}  // namespace ferrule::backend
