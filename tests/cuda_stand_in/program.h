// PTX, decoded: what the parser makes and the threads run.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "memory.h"

namespace stand_in {

using Extent = std::array<uint32_t, 3>;

// The first registers of every function. Each of the first four has an x, a y and a z.
enum : uint32_t { kThreadIndex = 0, kBlockSize = 3, kBlockIndex = 6, kGridSize = 9, kCarry = 12, kFirstFree };

constexpr uint64_t kMostParameterBytes = 4096, kMostSharedBytes = 48 << 10, kMostConstantBytes = 64 << 10,
                   kMostLocalBytes = 512 << 10;

// What an instruction without a handler does.
enum Control : uint32_t { kCall, kReturn, kExit, kBarrier, kTrap };

struct Instruction {
  // Gives the next instruction.
  using Handler = const Instruction* (*)(const Instruction*, uint64_t* registers);

  Handler handler = nullptr;
  std::array<uint32_t, 5> operands =
      {};              // Registers, in the order of the text. A literal has a register too.
  int32_t offset = 0;  // Of an address, of a branch's target, or into `Function::calls`.
  uint32_t mode = 0;   // A `Control`, a set of `Space`s, a rounding or a comparison.
  int line = 0;
};

// Bytes of a function's parameter space.
struct Span {
  uint64_t offset, size;
};

struct Function {
  struct Call {
    const Function* callee;
    std::vector<Span> arguments, results;
    int line;
  };
  struct Local {
    uint32_t address_register;
    uint64_t size, alignment;
  };

  std::string name;
  bool is_kernel = false;
  std::vector<Span> parameters, results;
  uint64_t parameter_bytes = 0;     // Those of its calls too.
  std::vector<uint64_t> registers;  // As they are on entry.
  std::vector<Local> locals;
  std::vector<Instruction> code;
  std::vector<Call> calls;
  std::set<uint64_t> shared;  // The addresses of its shared variables; a kernel has those of its callees too.
  uint64_t shared_bytes = 0;
  uint64_t most_threads = 1024;
  Extent required_block = {};  // Zeros, if any will do.
};

struct Program {
  Program() = default;
  Program(const Program&) = delete;
  ~Program() {
    for (uint64_t address : variables) memory.free(address);
  }

  std::map<std::string, Function> functions;
  std::vector<uint64_t> variables;
};

// What a program is loaded for. Version 6.3 is 63, and so on.
struct Target {
  uint64_t context;
  int capability, newest_version;
};

// Throws a `Failure` that names the line.
void parse(const char* text, const Target& target, Program& program);

struct Launch {
  Extent grid, block;
  std::vector<uint8_t> parameters;
  uint64_t context;
  bool backwards;
};

// Throws a `Failure` that names the line and the thread.
void run(const Function& kernel, const Launch& launch);

}  // namespace stand_in
