// Passes from loop IR to loop IR.
#pragma once

#include "loop/builder.hpp"
#include "target/target.hpp"

namespace ferrule::loop {

/// Builds what takes an instruction's place, from registers that stand for its operands, and returns the
/// register that stands for its result, if it has one. It must build no block.
using Expansion = std::function<Reg(Builder& builder, const Instruction& instruction, const Regs& operands)>;

/// Replaces each instruction that `is_chosen`, where it stands.
void expand(Function& function, const std::function<bool(const Instruction&)>& is_chosen,
            const Expansion& expansion);

target::ShortDot kind_of(const Instruction& short_dot);
/// The Expansion of an Fma, Scale, ShortDot or Half into what every machine has.
Reg emulate(Builder& builder, const Instruction& instruction, const Regs& operands);
/// Replaces each of those that its function's tier of `target` has no instruction for. A back end takes only
/// programs that have been through this.
void emulate_missing_instructions(Program& program, const target::Target& target);

}  // namespace ferrule::loop
