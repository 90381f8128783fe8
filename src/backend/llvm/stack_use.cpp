#include "backend/llvm/stack_use.hpp"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Module.h>

namespace ferrule::backend {
namespace {

/// A return address and alignment for each frame; and the red zone that a leaf may use below its own.
constexpr int64_t kFrameOverhead = 16 + 64;
constexpr int64_t kRedZone = 128;

std::vector<std::string> functions_in(const llvm::CallBase& call) {
  std::vector<std::string> symbols;
  for (const llvm::Value* operand : call.operand_values()) {
    const auto* function = llvm::dyn_cast<llvm::Function>(operand);
    if (function && !function->isIntrinsic()) symbols.push_back(function->getName().str());
  }
  return symbols;
}

}  // namespace

Frames find_frames(const llvm::Module& module, const std::map<std::string, int64_t>& frame_bytes) {
  Frames frames;
  for (const llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    const std::string symbol = function.getName().str();
    Frame& frame = frames[symbol] = {.bytes = frame_bytes.contains(symbol) ? frame_bytes.at(symbol) : 0,
                                     .is_local = function.hasLocalLinkage()};
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call == nullptr) continue;
      if (auto symbols = functions_in(*call); !symbols.empty()) frame.calls.push_back(std::move(symbols));
    }
  }
  return frames;
}

StackUse::StackUse(const std::vector<Frames>& shares) {
  for (const Frames& share : shares) {
    for (const auto& [symbol, frame] : share) {
      if (!frame.is_local) homes_[symbol] = &share;
    }
  }
}

int64_t StackUse::bytes(const std::string& symbol) {
  const auto home = homes_.find(symbol);
  return home == homes_.end() ? 0 : bytes(*home->second, symbol);
}

int64_t StackUse::bytes(const Frames& share, const std::string& symbol) {
  if (!share.contains(symbol)) return bytes(symbol);
  const Frame& frame = share.at(symbol);
  if (const auto found = known_.find(&frame); found != known_.end()) return found->second;
  int64_t deepest = kRedZone;
  for (const std::vector<std::string>& call : frame.calls) {
    int64_t depth = 0;
    for (const std::string& callee : call) depth += bytes(share, callee);
    deepest = std::max(deepest, depth);
  }
  return known_[&frame] = deepest + kFrameOverhead + frame.bytes;
}

}  // namespace ferrule::backend
