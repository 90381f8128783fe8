#pragma once

#include <string>

#include "backend/library.hpp"
#include "loop/program.hpp"
#include "target/target.hpp"

namespace ferrule::backend {

/// `name` is a C identifier.
Library generate(const loop::Program& program, const target::Target& target, const std::string& name);

/// The machine code that `generate` would give, as assembly text without the data.
std::string assembly(const loop::Program& program, const target::Target& target, const std::string& name);

}  // namespace ferrule::backend
