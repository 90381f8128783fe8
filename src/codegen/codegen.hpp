#pragma once

#include <string>

#include "codegen/library.hpp"
#include "schedule/loop/program.hpp"
#include "schedule/target.hpp"

namespace ferrule::codegen {

/// `name` is a C identifier.
Library generate(const loop::Program& program, const schedule::Target& target, const std::string& name);

/// The machine code that `generate` would give, as assembly text without the data.
std::string assembly(const loop::Program& program, const schedule::Target& target, const std::string& name);

}  // namespace ferrule::codegen
