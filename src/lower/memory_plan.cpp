#include "lower/memory_plan.hpp"

#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::kAlignment;
using loop::Opcode;

class LifetimeFinder {
 public:
  LifetimeFinder(const loop::Function& function, const std::vector<Buffer>& buffers,
                 const std::vector<RowPass>& passes)
      : function_(function), buffers_(buffers), passes_(passes), lifetimes_(buffers.size()) {}

  std::vector<Lifetime> run(const loop::Block& body) {
    visit(body);
    for (int buffer = 0; buffer < buffers_.size(); ++buffer) extend_over_loops(buffer);
    return std::move(lifetimes_);
  }

 private:
  struct Loop {
    int begin;
    int end;
    const RowPass* pass;
  };

  /// A buffer that enters or leaves a loop holds its contents through every iteration. An input enters every
  /// loop, wherever it is first read.
  void extend_over_loops(int buffer) {
    Lifetime& life = lifetimes_[buffer];
    const bool is_input = buffers_[buffer].kind == Buffer::Kind::Input;
    life.last_read = life.last;
    for (const auto& [begin, end, pass] : loops_) {
      if (life.last_read > begin && !(pass && pass->buffers.contains(buffer)))
        life.last_read = std::max(life.last_read, end);
      if ((is_input || life.first < begin) && life.last > begin) life.last = std::max(life.last, end);
      if (life.last > end && life.first < end) life.first = std::min(life.first, begin);
    }
  }

  const RowPass* pass_of(loop::Id id) const {
    const auto found = std::ranges::upper_bound(passes_, id, {}, &RowPass::end);
    return found != passes_.end() && found->begin <= id ? &*found : nullptr;
  }

  bool is_scalar_access(const loop::Instruction& instruction) const {
    const size_t offset = instruction.opcode == Opcode::Store ? 2 : 1;
    return (instruction.opcode == Opcode::Load || instruction.opcode == Opcode::Store) &&
           instruction.type.lanes == 1 && instruction.operands.size() == offset + 2 &&
           function_.instructions[instruction.operands[offset]].opcode == Opcode::Constant;
  }

  void visit(const loop::Block& block) {
    for (const loop::Id id : block) {
      const loop::Instruction& instruction = function_.instructions[id];
      const int position = position_++;
      for (const loop::Id operand : instruction.operands) {
        if (function_.instructions[operand].opcode != Opcode::Buffer) continue;
        Lifetime& life = lifetimes_[function_.instructions[operand].immediates[0]];
        if (life.first < 0) life.first = position;
        life.last = position;
        life.is_scalars &= is_scalar_access(instruction);
      }
      for (const loop::Block& inner : instruction.blocks) visit(inner);
      if (instruction.opcode == Opcode::For || instruction.opcode == Opcode::Forever)
        loops_.push_back({position, position_++, pass_of(id)});
    }
  }

  const loop::Function& function_;
  const std::vector<Buffer>& buffers_;
  const std::vector<RowPass>& passes_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Loop> loops_;  ///< Inner ones come first.
  int position_ = 0;
};

/// Places the allocations of known size, in order of first use, each in the lowest gap that holds it.
int64_t place_fixed(const std::vector<Allocation>& allocations, const std::vector<int>& order,
                    std::vector<Size>& offsets) {
  struct Block {
    int64_t end;
    int last;
  };
  std::map<int64_t, Block> live;
  int64_t total = 0;
  for (const int i : order) {
    const auto& [size, life] = allocations[i];
    if (!size.is_constant()) continue;
    std::erase_if(live, [first = life.first](const auto& block) { return block.second.last < first; });
    const int64_t bytes = round_up(std::max<int64_t>(size.constant(), 1), kAlignment);
    int64_t offset = 0;
    for (const auto& [begin, block] : live) {
      if (offset + bytes <= begin) break;
      offset = block.end;
    }
    live[offset] = {offset + bytes, life.last};
    offsets[i] = offset;
    total = std::max(total, offset + bytes);
  }
  return total;
}

/// Sizes that cannot be compared cannot be packed; they take turns in slots, which grow to suit.
Size place_symbolic(const std::vector<Allocation>& allocations, const std::vector<int>& order, Size end,
                    std::vector<Size>& offsets) {
  struct Slot {
    Size bytes;
    int last;
    std::vector<int> users;
  };
  std::vector<Slot> slots;
  for (const int i : order) {
    const Allocation& allocation = allocations[i];
    if (allocation.bytes.is_constant()) continue;
    const auto find_free = [&](const auto& suits) {
      return std::ranges::find_if(slots, [&](const Slot& slot) {
        return slot.last < allocation.lifetime.first && suits(slot.bytes);
      });
    };
    auto slot = find_free([&](const Size& bytes) { return provably_at_most(allocation.bytes, bytes); });
    if (slot == slots.end())
      slot = find_free([&](const Size& bytes) { return provably_at_most(bytes, allocation.bytes); });
    if (slot == slots.end()) slot = slots.insert(slots.end(), {allocation.bytes, 0, {}});
    slot->bytes = max(slot->bytes, allocation.bytes);
    slot->last = allocation.lifetime.last;
    slot->users.push_back(i);
  }
  for (const Slot& slot : slots) {
    for (const int i : slot.users) offsets[i] = end;
    // A size can be negative in a branch that these sizes never take.
    end += ceil_div(max(slot.bytes, 0), kAlignment) * kAlignment;
  }
  return end;
}

}  // namespace

std::vector<Lifetime> find_lifetimes(const loop::Function& function, const loop::Block& body,
                                     const std::vector<Buffer>& buffers, const std::vector<RowPass>& passes) {
  return LifetimeFinder(function, buffers, passes).run(body);
}

MemoryPlan plan_memory(const std::vector<Allocation>& allocations, int64_t reserved) {
  std::vector<int> order = ir::axis_range(0, static_cast<int>(allocations.size()));
  std::ranges::sort(order, {}, [&](int i) { return std::pair(allocations[i].lifetime.first, i); });
  MemoryPlan plan{std::vector<Size>(allocations.size()), 0};
  plan.bytes =
      place_symbolic(allocations, order, place_fixed(allocations, order, plan.offsets), plan.offsets) +
      reserved;
  for (Size& offset : plan.offsets) offset += reserved;
  return plan;
}

}  // namespace ferrule::lower
