#include "backend/llvm/partition.hpp"

#include <numeric>

#include "loop/routine_symbols.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

using loop::Opcode;

// Costs are in instructions of the loop IR, of which LLVM compiles some 30 in a millisecond.

/// Of running every pass over a function, however short.
constexpr int64_t kFunctionCost = 30;
/// Setting LLVM up for a share takes a few milliseconds, and cores wait for as long as the last share takes.
constexpr int64_t kShareCost = 5000;
/// In a turn of a loop. Beside so many, the arithmetic on its counter takes no time.
constexpr int64_t kFewestLaneMoves = 16;

/// The elements that an access moves one at a time.
int64_t lane_moves(const loop::Function& function, const loop::Instruction& access) {
  if ((access.opcode != Opcode::Load && access.opcode != Opcode::Store) || access.type.lanes == 1) return 0;
  const size_t first = access.opcode == Opcode::Store ? 1 : 0;
  const loop::Instruction& stride = function.instructions[access.operands[first + 2]];
  const bool is_gather = function.instructions[access.operands[first + 1]].type.lanes > 1;
  const bool is_dense =
      !is_gather && stride.opcode == Opcode::Constant && std::abs(stride.immediates[0]) == 1;
  return is_dense ? 0 : access.immediates[0];
}

int64_t cost_of(const loop::Function& function) {
  int64_t cost = kFunctionCost;
  for (const loop::Instruction& each : function.instructions) cost += 1 + lane_moves(function, each);
  return cost;
}

/// Whether it has a loop, and each innermost one mostly moves single lanes.
bool is_bound_by_lane_moves(const loop::Function& function) {
  const auto has_blocks = [&](loop::Id id) { return !function.instructions[id].blocks.empty(); };
  bool has_loop = false;
  for (const loop::Instruction& each : function.instructions) {
    if (each.opcode != Opcode::For && each.opcode != Opcode::Forever) continue;
    const loop::Block& body = each.blocks[0];
    if (std::ranges::any_of(body, has_blocks)) continue;
    int64_t moves = 0;
    for (const loop::Id id : body) moves += lane_moves(function, function.instructions[id]);
    if (moves < kFewestLaneMoves || 2 * moves < std::ssize(body)) return false;
    has_loop = true;
  }
  return has_loop;
}

/// A core that runs out of order gains nothing there from the passes that take longest.
Effort effort_for(const loop::Function& function, const target::Target& target) {
  return target.architecture == target::Architecture::X86 && is_bound_by_lane_moves(function) ? Effort::Light
                                                                                              : Effort::Full;
}

bool can_stand_anywhere(const loop::Function& function) {
  return function.linkage == loop::Linkage::Internal && function.tier != loop::kAnyCpu &&
         !function.is_inlined &&
         std::ranges::count(function.instructions, Opcode::Global, &loop::Instruction::opcode) == 0;
}

bool calls_routine(const loop::Function& function) {
  return std::ranges::any_of(function.instructions, loop::is_routine, &loop::Instruction::symbol);
}

}  // namespace

Partition::Partition(const loop::Program& program, const target::Target& target)
    : functions_(program.functions.size()) {
  int64_t total = 0;
  for (const loop::Function& function : program.functions) total += cost_of(function);
  // Neither PTX nor objects of 32 bits are merged; a program that fits a microcontroller is short.
  if (total > kShareCost && !target.is_bare_metal() && !target.gpu) divide(program, target);
  for (size_t i = 0; i < functions_.size(); ++i) note_uses(program.functions[i], functions_[i].share);
  for (const loop::Global& global : program.globals) note_uses(global);
}

std::vector<int> Partition::longest_first() const {
  std::vector<int> shares(size());
  std::iota(shares.begin(), shares.end(), 0);
  std::ranges::sort(shares, {}, [&](int share) { return std::pair(-shares_[share].cost, share); });
  return shares;
}

int Partition::add_share(Share share) {
  shares_.push_back(share);
  return static_cast<int>(size()) - 1;
}

/// Neighbours stay together, so that the code keeps its order.
void Partition::divide(const loop::Program& program, const target::Target& target) {
  std::map<Effort, int> last;
  for (size_t i = 0; i < functions_.size(); ++i) {
    const int64_t cost = cost_of(program.functions[i]);
    if (can_stand_anywhere(program.functions[i])) {
      const Effort effort = effort_for(program.functions[i], target);
      if (!last.contains(effort) || shares_[last[effort]].cost + cost > kShareCost)
        last[effort] = add_share({0, effort});
      functions_[i].share = last[effort];
    }
    shares_[functions_[i].share].cost += cost;
  }
  if (std::ranges::any_of(program.functions, calls_routine)) routines_share_ = add_share({kShareCost});
}

void Partition::note_uses(const loop::Function& function, int share) {
  const auto use = [&](Home& home) { home.is_used_elsewhere |= home.share != share; };
  for (const loop::Instruction& instruction : function.instructions) {
    if (instruction.opcode == Opcode::Call || instruction.opcode == Opcode::Function) {
      use(functions_.at(instruction.immediates[0]));
    } else if (instruction.opcode == Opcode::Runtime) {
      const int tier = std::max(function.tier, 0);
      const Home first{loop::is_routine(instruction.symbol) ? routines_share_ : kFirstShare, false, tier};
      Home& home = runtime_.try_emplace(instruction.symbol, first).first->second;
      home.tier = std::min(home.tier, tier);
      use(home);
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
