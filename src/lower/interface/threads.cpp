// A Spread's arguments, of which the first is the number of tasks, reach each task through memory.
#include "loop/rewrite.hpp"
#include "lower/interface/exports.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::Address;
using loop::Builder;
using loop::Instruction;
using loop::kNothing;
using loop::Reg;
using loop::Regs;

bool is_spread(const Instruction& instruction) { return instruction.opcode == loop::Opcode::Spread; }

loop::Access slot(Builder& b, Reg closure, int64_t position) {
  return {b.pure(loop::Opcode::Offset, loop::kPointer, {closure, b.index(8 * position)}), b.index(0)};
}

/// (closure, index): calls the kernel.
Address add_task(Symbols& symbols, int64_t number) {
  const loop::Function& kernel = symbols.program().functions.at(number);
  const std::vector<loop::Type> packed = subrange(kernel.arguments, 1);
  const loop::Type result = kernel.result;
  const Symbols::Prototype prototype{.name = kernel.name.empty() ? "task" : kernel.name + ".task",
                                     .result = kNothing,
                                     .arguments = {loop::kPointer, loop::kIndex},
                                     .c_type = "void(void* closure, int64_t worker)",
                                     .tier = kernel.tier};
  return symbols.define(prototype, [&](Builder& b, const Regs& given) {
    Regs arguments{given[1]};
    for (int i = 0; i < packed.size(); ++i) arguments.push_back(b.load(packed[i], slot(b, given[0], i)));
    return b.call(number, result, arguments);
  });
}

}  // namespace

bool connect_threads(Symbols& symbols) {
  std::map<int64_t, Address> tasks;
  for (const loop::Function& function : symbols.program().functions) {
    for (const Instruction& instruction : function.instructions) {
      if (is_spread(instruction)) tasks.try_emplace(instruction.immediates[0]);
    }
  }
  if (tasks.empty()) return false;
  for (auto& [kernel, task] : tasks) task = add_task(symbols, kernel);
  for (loop::Function& function : symbols.program().functions) {
    expand(function, is_spread, [&](Builder& b, const Instruction& spread, const Regs& operands) {
      const Regs packed = subrange(operands, 1);
      const Reg closure = slots(b, packed.size());
      for (int i = 0; i < packed.size(); ++i) b.store(packed[i], slot(b, closure, i));
      return b.runtime("ferrule_spread", kNothing,
                       {operands[0], packed[0], b.address(tasks.at(spread.immediates[0])), closure});
    });
  }
  symbols.define({"stop_threads", kNothing, {}, {}, loop::Linkage::Unload},
                 [](Builder& b, const Regs&) { return b.runtime("ferrule_stop_threads", kNothing, {}); });
  return true;
}

}  // namespace ferrule::lower
