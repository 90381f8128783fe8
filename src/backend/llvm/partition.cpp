#include "backend/llvm/partition.hpp"

#include <numeric>

#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using loop::Opcode;

// Costs are in instructions of the loop IR, of which LLVM compiles some 30 in a millisecond.

/// Of running every pass over a function, however short.
constexpr int64_t kFunctionCost = 30;
/// Setting LLVM up for a share takes a few milliseconds, and cores wait for as long as the last share takes.
constexpr int64_t kShareCost = 5000;

int64_t cost_of(const loop::Function& function) { return kFunctionCost + std::ssize(function.instructions); }

bool can_stand_anywhere(const loop::Function& function) {
  return function.linkage == loop::Linkage::Internal && function.tier != loop::kAnyCpu &&
         !function.is_inlined &&
         std::ranges::count(function.instructions, Opcode::Global, &loop::Instruction::opcode) == 0;
}

bool calls_routine(const loop::Function& function) {
  return std::ranges::any_of(function.instructions, is_routine, &loop::Instruction::symbol);
}

}  // namespace

Partition::Partition(const loop::Program& program, const target::Target& target)
    : functions_(program.functions.size()) {
  int64_t total = 0;
  for (const loop::Function& function : program.functions) total += cost_of(function);
  // Objects of 32 bits are not merged; a program that fits a microcontroller is short.
  if (total > kShareCost && !target.is_bare_metal()) divide(program);
  for (size_t i = 0; i < functions_.size(); ++i) note_uses(program.functions[i], functions_[i].share);
  for (const loop::Global& global : program.globals) note_uses(global);
}

std::vector<int> Partition::longest_first() const {
  std::vector<int> shares(size());
  std::iota(shares.begin(), shares.end(), 0);
  std::ranges::sort(shares, {}, [&](int share) { return std::pair(-costs_[share], share); });
  return shares;
}

/// Neighbours stay together, so that the code keeps its order.
void Partition::divide(const loop::Program& program) {
  for (size_t i = 0; i < functions_.size(); ++i) {
    const int64_t cost = cost_of(program.functions[i]);
    if (can_stand_anywhere(program.functions[i])) {
      if (size() == 1 || costs_.back() + cost > kShareCost) costs_.push_back(0);
      functions_[i].share = static_cast<int>(size()) - 1;
    }
    costs_[functions_[i].share] += cost;
  }
  if (std::ranges::any_of(program.functions, calls_routine)) {
    routines_share_ = static_cast<int>(size());
    costs_.push_back(kShareCost);
  }
}

void Partition::note_uses(const loop::Function& function, int share) {
  const auto use = [&](Home& home) { home.is_used_elsewhere |= home.share != share; };
  for (const loop::Instruction& instruction : function.instructions) {
    if (instruction.opcode == Opcode::Call || instruction.opcode == Opcode::Function) {
      use(functions_.at(instruction.immediates[0]));
    } else if (instruction.opcode == Opcode::Runtime) {
      const Home home{is_routine(instruction.symbol) ? routines_share_ : kFirstShare};
      use(runtime_.try_emplace(instruction.symbol, home).first->second);
    }
  }
}

void Partition::note_uses(const loop::Global& global) {
  const auto* rows = std::get_if<std::vector<loop::Record>>(&global.contents);
  if (rows == nullptr) return;
  for (const loop::Record& row : *rows) {
    for (const loop::Field& field : row) {
      const auto* address = std::get_if<loop::Address>(&field);
      if (address == nullptr || address->kind != loop::Address::Kind::Function) continue;
      Home& home = functions_.at(address->number);
      home.is_used_elsewhere |= home.share != kFirstShare;
    }
  }
}

}  // namespace ferrule::backend
