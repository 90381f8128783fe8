#include "loop/rewrite.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::loop {
namespace {

class Expander {
 public:
  Expander(const Function& source, const std::function<bool(const Instruction&)>& is_chosen,
           const Expansion& expansion)
      : source_(source),
        is_chosen_(is_chosen),
        expansion_(expansion),
        moved_(source.instructions.size(), -1) {}

  Function run() {
    Function result = source_;
    result.body = copy(source_.body);
    result.instructions = std::move(instructions_);
    return result;
  }

 private:
  Id add(Instruction instruction) {
    instructions_.push_back(std::move(instruction));
    return static_cast<Id>(instructions_.size()) - 1;
  }

  /// One that stands in no block is copied at its first use.
  Id moved(Id id) {
    if (moved_[id] < 0) moved_[id] = add(source_.instructions[id]);
    return moved_[id];
  }

  Block copy(const Block& block) {
    Block result;
    for (const Id id : block) {
      Instruction instruction = source_.instructions[id];
      for (Id& operand : instruction.operands) operand = moved(operand);
      if (is_chosen_(instruction)) {
        moved_[id] = splice(instruction, result);
        continue;
      }
      result.push_back(moved_[id] = add(std::move(instruction)));
      auto blocks =
          map_each(source_.instructions[id].blocks, [&](const Block& inner) { return copy(inner); });
      instructions_[moved_[id]].blocks = std::move(blocks);
    }
    return result;
  }

  Id splice(const Instruction& instruction, Block& block) {
    Builder builder;
    const Regs operands = map_each(instruction.operands,
                                   [&](Id operand) { return builder.argument(instructions_[operand].type); });
    const Reg result = expansion_(builder, instruction, operands);
    Function part = builder.finish();
    std::vector<Id> ids = instruction.operands;
    for (size_t i = ids.size(); i < part.instructions.size(); ++i) {
      FERRULE_CHECK(part.instructions[i].blocks.empty());
      for (Id& operand : part.instructions[i].operands) operand = ids[operand];
      ids.push_back(add(std::move(part.instructions[i])));
    }
    for (const Id id : part.body) block.push_back(ids[id]);
    return result ? ids[result.id] : -1;
  }

  const Function& source_;
  const std::function<bool(const Instruction&)>& is_chosen_;
  const Expansion& expansion_;
  std::vector<Id> moved_;
  std::vector<Instruction> instructions_;
};

}  // namespace

void expand(Function& function, const std::function<bool(const Instruction&)>& is_chosen,
            const Expansion& expansion) {
  if (std::ranges::any_of(function.instructions, is_chosen))
    function = Expander(function, is_chosen, expansion).run();
}

}  // namespace ferrule::loop
