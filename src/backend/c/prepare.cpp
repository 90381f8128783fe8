#include "backend/c/prepare.hpp"

#include "loop/rewrite.hpp"
#include "support/utility.hpp"

namespace ferrule::backend::c {
namespace {

using loop::Builder;
using loop::Instruction;
using loop::Opcode;
using loop::Reg;
using loop::Regs;

Reg as_number(Reg condition, ElementType element) {
  Builder& b = *condition.builder;
  return select(condition, b.number({element}, 1), b.number({element}, 0));
}

Reg without_bools(Builder& b, const Instruction& instruction, const Regs& x) {
  const loop::Type bytes{ElementType::U8, instruction.type.lanes};
  if (instruction.opcode == Opcode::Load)
    return not_equal(b.effect(Opcode::Load, bytes, x, instruction.immediates), 0);
  if (instruction.opcode == Opcode::Store)
    return b.effect(Opcode::Store, bytes, joined({as_number(x[0], ElementType::U8)}, subrange(x, 1)),
                    instruction.immediates);
  if (x[0].element() == ElementType::Bool) return as_number(x[0], instruction.type.element);
  if (instruction.type.element == ElementType::Bool) return not_equal(x[0] & 1, 0);
  return convert(x[0], instruction.type.element);
}

bool may_move_bools(const Instruction& instruction) {
  const bool is_access = instruction.opcode == Opcode::Load || instruction.opcode == Opcode::Store;
  return instruction.opcode == Opcode::Convert ||
         (is_access && instruction.type.element == ElementType::Bool);
}

}  // namespace

void prepare(loop::Program& program, const target::Target& target) {
  target::Target plain = target;
  plain.vector_bytes = 0;
  loop::emulate_missing_instructions(program, plain);
  for (loop::Function& function : program.functions) expand(function, may_move_bools, without_bools);
}

void drop_context(loop::Program& program) {
  static const std::map<std::string, int64_t> kResults{{"ferrule_cancel_flag", 0},
                                                       {"ferrule_read_flag", 0},
                                                       {"ferrule_fail_cancelled", FERRULE_CANCELLED},
                                                       {"ferrule_fail_constraint", FERRULE_BAD_SIZE}};
  for (loop::Function& function : program.functions) {
    expand(
        function, [](const Instruction& each) { return kResults.contains(each.symbol); },
        [](Builder& b, const Instruction& call, const Regs&) {
          return b.bits(call.type, {kResults.at(call.symbol)});
        });
  }
}

}  // namespace ferrule::backend::c
