// Loop IR to machine code. Nothing here shows LLVM.
#pragma once

#include <map>
#include <string>

#include "loop/program.hpp"
#include "target/target.hpp"

namespace ferrule::backend {

struct ObjectCode {
  /// One ELF object, with the parts of runtime/ that it uses but without the data; see data_section.hpp. Only
  /// what the program exports is global.
  std::string bytes;
  /// The most that a call of each exported function uses, by the function's number.
  std::map<int64_t, int64_t> stack_bytes;
};

/// It works on all the cores that this thread may use, and gives the same bytes on any number of them.
ObjectCode generate(const loop::Program& program, const target::Target& target);

/// The machine code that `generate` would give, as assembly text to read: local labels may repeat.
std::string assembly(const loop::Program& program, const target::Target& target);

/// "x86-64-v3", or "x86-64-v4 (tuned for znver4)".
std::string describe(const target::Target& target);

}  // namespace ferrule::backend
