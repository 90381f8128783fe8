// The loop IR: structured control flow over scalars and short vectors, with every loop, vector and address
// explicit. A back end translates it one instruction at a time and decides nothing of substance.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "derive/casadi_external.hpp"
#include "ir/residents.hpp"
#include "ir/scalar_ops.hpp"
#include "ir/signature.hpp"

namespace ferrule::loop {

/// Bool, an integer, F32 or F64, in one or more lanes; or an untyped address. A Bool is a byte in memory.
struct Type {
  ElementType element = ElementType::I64;
  int lanes = 1;
  bool is_pointer = false;

  bool operator==(const Type&) const = default;
};
constexpr Type kIndex{};
constexpr Type kPointer{ElementType::U8, 1, true};

/// An instruction's position in `Function::instructions`; it also names the result.
using Id = int32_t;
using Block = std::vector<Id>;

/// In the comments, `(a, b)` are operands and `[c]` immediates.
enum class Opcode : uint8_t {
  // These three stand in no block and are visible everywhere.
  Argument,  ///< [position]
  Constant,  ///< [bits of every lane] or [bits of each lane]
  Buffer,    ///< [n]: the pointer `Function::buffers[n]`

  Unary,   ///< (x) [UnaryOp]: Negate, Abs, Not, PopCount, LeadingZeros, Floor, Ceil, RoundEven or Sqrt
  Binary,  ///< (a, b) [BinaryOp]: no Power, Atan2 or float Remainder; unspecified past a shift's width, and a
           ///< division must neither overflow nor be by zero
  Compare,  ///< (a, b) [CompareOp]
  Select,   ///< (condition, if_true, if_false)
  Convert,  ///< (x): unspecified for a float beyond an integer type's range
  Bitcast,  ///< (x)
  Fma,      ///< (a, b, c) [1 if it may round twice where that is faster]: a*b + c, rounded once
  Scale,    ///< (x, n): x * 2^n, rounded once, for an x near 1 and a whole n of at most twice the largest
            ///< exponent
  Splat,    ///< (scalar)
  Shuffle,  ///< (vector, second?) [the lane that each result lane takes, counted on through the second]
  Offset,   ///< (pointer, bytes)

  // Lane `i` is the element at `offset + i*stride`, or at `offset[i]` if that is a vector. Only the first
  // `active` lanes, and of those the ones that the optional mask selects, touch memory; the others load 0.
  Load,      ///< (pointer, offset, stride, mask?) [active]
  Store,     ///< (value, pointer, offset, stride, mask?) [active]
  Prefetch,  ///< (pointer, bytes): brings that line, which need not exist, into the second-level cache

  Data,   ///< [offset]: an address in `Program::data`
  Stack,  ///< [bytes]: an address that is valid until the function returns

  Variable,  ///< A mutable register.
  Get,       ///< (variable)
  Set,       ///< (variable, value)

  For,      ///< (count): runs its block with the For itself as the index, from 0 to below `count`
  Forever,  ///< Runs its block until a Break.
  Break,    ///< (condition): leaves the innermost Forever if it holds
  If,       ///< (condition) [1 if it rarely holds], with one or two blocks
  Call,     ///< (arguments...) [n]: calls `Program::kernels[n]`
  Spread,  ///< (context, count, arguments...) [n]: calls that kernel with (i, count, arguments...) for each i
           ///< below
           ///< `count`, on any threads
  Runtime,  ///< (arguments...): calls the function of runtime/ that `symbol` names
  Return,   ///< (status): only in an entry's body, which otherwise returns success
};

struct Instruction {
  Opcode opcode;
  Type type;
  std::vector<Id> operands;
  std::vector<int64_t> immediates;
  std::vector<Block> blocks;
  std::string symbol;

  bool operator==(const Instruction&) const = default;
};

struct Function {
  std::vector<Type> arguments;
  std::vector<Instruction> instructions;
  Block prologue;           ///< Runs before the body and computes `buffers`.
  std::vector<Id> buffers;  ///< -1 for one that is not used.
  Block body;
  int variant = 0;  ///< Which of the target's variants it is for.

  bool operator==(const Function&) const = default;
};

/// The code behind one function of the C ABI. Arrays of sizes and extents hold I64.
struct Entry {
  ir::Signature signature;
  ir::Size workspace_bytes;
  ir::Size flops;
  /// (context, sizes, input pointers, output pointers, workspace aligned to kAlignment)
  Function body;
  /// (sizes, bytes): writes the length of each input, each output and the workspace; the last is -1 if any
  /// would overflow.
  Function measure;
  Function dims_from_sizes;  ///< (sizes, dims)
  Function sizes_from_dims;  ///< (input dims, sizes)
  /// When profiling, a label for each call of a kernel. The workspace then begins with kCounters I64 for
  /// each, to which a call adds: clock ticks, calls and float operations.
  std::vector<std::string> profile;
  std::vector<Function> newer_bodies;  ///< For the target's other variants.
  bool uses_state = false;  ///< Its signature then lacks the arrays that lie in the context's state.
};
constexpr int64_t kCounters = 3;

/// Of the workspace, of `Program::data` and of every buffer in them: a cache line, and the widest vector.
constexpr int64_t kAlignment = 64;

/// Constants and packed weights, each at its offset, in increasing order.
struct Data {
  std::vector<std::pair<int64_t, Tensor>> pieces;
  int64_t bytes = 0;
};

struct Program {
  std::vector<Entry> entries;
  std::vector<Function> kernels;
  Data data;
  std::vector<casadi::External> externals;
  bool has_runner = false;  ///< See runtime/runner.h.
  ir::Residents residents;
  /// Where the initial value of each array of the state lies in `data`; nowhere if it is all zeros.
  std::vector<std::optional<int64_t>> initial_state;
  /// For separate weights. It finds the stored ones as its context's state, and fills its context's weights.
  std::optional<Entry> preparation;
  int64_t prepared_bytes = 0;
};

std::string to_string(const Program& program);

}  // namespace ferrule::loop
