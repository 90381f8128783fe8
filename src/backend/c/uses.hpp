// Decides which values a function's text leaves out, which it writes where they are used, and which it names.
#pragma once

#include <vector>

#include "loop/program.hpp"

namespace ferrule::backend::c {

enum class Use : uint8_t {
  None,
  Folded,  ///< Its expression stands where it is used.
  Named,
  Effect,  ///< It is a statement, whose result nothing uses.
};

/// For each instruction.
std::vector<Use> find_uses(const loop::Function& function);

/// True if a Load's or a Store's stride plays a part.
bool has_stride(const loop::Function& function, const loop::Instruction& access);

}  // namespace ferrule::backend::c
