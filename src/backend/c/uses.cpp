#include "backend/c/uses.hpp"

#include <unordered_map>

namespace ferrule::backend::c {
namespace {

using loop::Id;
using loop::Instruction;
using loop::Opcode;

/// A deeper expression would not fit a line.
constexpr int kDeepestFold = 3;

bool writes_memory(const Instruction& instruction) {
  return instruction.opcode == Opcode::Store || instruction.opcode == Opcode::Call ||
         instruction.opcode == Opcode::Runtime || instruction.opcode == Opcode::Barrier ||
         instruction.opcode == Opcode::AtomicAdd || !instruction.blocks.empty();
}

bool is_effect(const Instruction& instruction) {
  return writes_memory(instruction) || instruction.opcode == Opcode::Prefetch ||
         instruction.opcode == Opcode::Break || instruction.opcode == Opcode::Return;
}

class Finder {
 public:
  explicit Finder(const loop::Function& function)
      : function_(function), all_(function.instructions), values_(all_.size()), uses_(all_.size()) {}

  std::vector<Use> run() {
    find_effects(function_.body);
    while (!pending_.empty()) {
      const Id id = pending_.back();
      pending_.pop_back();
      follow(id);
    }
    fold(function_.body);
    return std::move(uses_);
  }

 private:
  struct Value {
    int reads = 0;
    Id reader = -1;
    std::vector<Id> sets;  ///< Of a variable.
  };

  /// The statement that an expression is part of.
  struct Root {
    size_t position;
    int depth;
  };

  void keep(Id id, Use use) {
    if (uses_[id] == Use::None) pending_.push_back(id);
    if (uses_[id] != Use::Named) uses_[id] = use;
  }

  void find_effects(const loop::Block& block) {
    for (const Id id : block) {
      if (all_[id].opcode == Opcode::Set) values_[all_[id].operands[0]].sets.push_back(id);
      if (is_effect(all_[id])) keep(id, Use::Effect);
      for (const loop::Block& inner : all_[id].blocks) find_effects(inner);
    }
  }

  /// It costs nothing, so it is written at each use.
  bool is_fixed_address(const Instruction& instruction) const {
    return instruction.opcode == Opcode::Data || instruction.opcode == Opcode::Global ||
           instruction.opcode == Opcode::Function ||
           (instruction.opcode == Opcode::Offset && all_[instruction.operands[1]].opcode == Opcode::Constant);
  }

  bool needs_named_operands(const Instruction& instruction) const {
    // Clang warns of `&` between conditions that call functions.
    const bool joins_conditions =
        instruction.opcode == Opcode::Binary && instruction.type == loop::Type{ElementType::Bool};
    const bool repeats = instruction.opcode == Opcode::Shuffle && instruction.operands.size() == 1;
    return joins_conditions || repeats || is_fixed_address(instruction);
  }

  void follow(Id id) {
    const Instruction& instruction = all_[id];
    for (const Id set : values_[id].sets) keep(set, Use::Effect);
    const bool is_access = instruction.opcode == Opcode::Load || instruction.opcode == Opcode::Store;
    const size_t stride = instruction.opcode == Opcode::Load ? 2 : 3;
    for (size_t k = 0; k < instruction.operands.size(); ++k) {
      if (is_access && k == stride && !has_stride(function_, instruction)) continue;
      const Id operand = instruction.operands[k];
      values_[operand].reads += needs_named_operands(instruction) ? 2 : 1;
      values_[operand].reader = id;
      keep(operand, Use::Named);
    }
  }

  /// From the end, so that each value knows where its reader stands, and what changes before that.
  void fold(const loop::Block& block) {
    std::unordered_map<Id, Root> roots;
    std::unordered_map<Id, size_t> next_sets;
    size_t next_write = block.size();
    size_t next_block = block.size();
    for (size_t position = block.size(); position-- > 0;) {
      const Id id = block[position];
      const Instruction& instruction = all_[id];
      if (uses_[id] == Use::None) continue;
      size_t deadline = block.size();
      if (instruction.opcode == Opcode::Load) deadline = next_write;
      if (instruction.opcode == Opcode::Get)
        deadline =
            std::min(next_block, next_sets.try_emplace(instruction.operands[0], deadline).first->second);
      const auto reader = roots.find(values_[id].reader);
      const bool can_fold = values_[id].reads == 1 && reader != roots.end() && !is_effect(instruction) &&
                            instruction.opcode != Opcode::Variable && instruction.opcode != Opcode::Stack &&
                            instruction.opcode != Opcode::Shared && reader->second.depth < kDeepestFold &&
                            reader->second.position <= deadline;
      const Root root =
          can_fold ? Root{reader->second.position, reader->second.depth + 1} : Root{position, 0};
      roots[id] = root;
      if (can_fold || is_fixed_address(instruction)) uses_[id] = Use::Folded;
      if (instruction.opcode == Opcode::Set) next_sets[instruction.operands[0]] = position;
      if (writes_memory(instruction)) next_write = position;
      if (!instruction.blocks.empty()) next_block = position;
      for (const loop::Block& inner : instruction.blocks) fold(inner);
    }
  }

  const loop::Function& function_;
  const std::vector<Instruction>& all_;
  std::vector<Value> values_;
  std::vector<Use> uses_;
  std::vector<Id> pending_;
};

}  // namespace

std::vector<Use> find_uses(const loop::Function& function) { return Finder(function).run(); }

bool has_stride(const loop::Function& function, const Instruction& access) {
  const Id offset = access.operands[access.opcode == Opcode::Load ? 1 : 2];
  return access.type.lanes > 1 && access.immediates[0] > 1 && function.instructions[offset].type.lanes == 1;
}

}  // namespace ferrule::backend::c
