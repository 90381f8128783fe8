// The loop IR: structured control flow over scalars and short vectors, with every loop, vector and address
// explicit. A back end translates it one instruction at a time and decides nothing of substance.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/scalar_ops.hpp"
#include "target/target.hpp"

namespace ferrule::loop {

/// The memory of a GPU that an address points into. spaces.hpp finds it out.
enum class Space : uint8_t { Private, Global, Shared };

/// Bool, an integer, F32 or F64, in one or more lanes; or an untyped address. A Bool is a byte in memory.
struct Type {
  ElementType element = ElementType::I64;
  int lanes = 1;
  bool is_pointer = false;
  Space space = Space::Private;

  bool operator==(const Type&) const = default;
};
constexpr Type kIndex{};
constexpr Type kPointer{ElementType::U8, 1, true};
constexpr Type kStatus{ElementType::I32};
/// The result of a function that has none.
constexpr Type kNothing{ElementType::U8, 0};

/// An instruction's position in `Function::instructions`; it also names the result.
using Id = int32_t;
using Block = std::vector<Id>;

/// In the comments, `(a, b)` are operands and `[c]` immediates.
enum class Opcode : uint8_t {
  // These two stand in no block and are visible everywhere.
  Argument,  ///< [position]
  Constant,  ///< [bits of every lane] or [bits of each lane]; of a pointer, only null

  Unary,   ///< (x) [UnaryOp]: Negate, Abs, Not, PopCount, LeadingZeros, Floor, Ceil, RoundEven or Sqrt
  Binary,  ///< (a, b) [BinaryOp]: no Power, Atan2 or float Remainder; unspecified past a shift's width, and a
           ///< division must neither overflow nor be by zero. See `tame_quotient` for a second immediate
  Compare,   ///< (a, b) [CompareOp]
  Select,    ///< (condition, if_true, if_false)
  Convert,   ///< (x): unspecified for a float beyond an integer type's range
  Bitcast,   ///< (x): the same bytes, perhaps in other lanes
  Fma,       ///< (a, b, c) [1 if it may round twice where that is faster]: a*b + c, rounded once
  Scale,     ///< (x, n): x * 2^n, rounded once, for an x near 1 and a whole n of at most twice the largest
             ///< exponent
  ShortDot,  ///< (a, b, c) [the members of a target::ShortDot], all I32
  Half,      ///< (x) [HalfOp]
  Splat,     ///< (scalar)
  Shuffle,   ///< (vector, second?) [the lane that each result lane takes, counted on through the second]
  Offset,    ///< (pointer, bytes)

  // Lane `i` is the element at `offset + i*stride`, or at `offset[i]` if that is a vector. Only the first
  // `active` lanes, and of those the ones that the optional mask selects, touch memory; the others load 0.
  Load,      ///< (pointer, offset, stride, mask?) [active]
  Store,     ///< (value, pointer, offset, stride, mask?) [active]
  Prefetch,  ///< (pointer, bytes): brings that line, which need not exist, into the second-level cache

  Data,      ///< [offset]: an address in `Program::data`
  Global,    ///< [n]: the address of `Program::globals[n]`
  Function,  ///< [n]: the address of `Program::functions[n]`
  Stack,     ///< [bytes]: an address that is valid until the function returns

  Variable,  ///< A mutable register.
  Get,       ///< (variable)
  Set,       ///< (variable, value)

  For,      ///< (count): runs its block with the For itself as the index, from 0 to below `count`
  Forever,  ///< Runs its block until a Break.
  Break,    ///< (condition): leaves the innermost Forever if it holds
  If,       ///< (condition) [1 if it rarely holds], with one or two blocks
  Call,     ///< (arguments...) [n]: calls `Program::functions[n]`, and yields its result
  Spread,  ///< (context, count, arguments...) [n]: calls that function with (i, count, arguments...) for each
           ///< i below `count`, on any threads. The interface replaces it, so no back end meets it
  Runtime,  ///< (arguments...): calls the function of runtime/ that `symbol` names

  // Only on a GPU.
  Position,   ///< [Position]; or [Thread, the threads of a block], to read it anew and share nothing that
              ///< follows
  Shared,     ///< [bytes]: an address that all threads of a block share; only in a kernel's own function
  Barrier,    ///< Waits for all threads of the block, which then see each other's stores.
  AtomicAdd,  ///< (value, pointer, offset), of 32 or 64 bits

  Return,  ///< (result?): a function that reaches its end returns zero, which as a status is success
};

/// An F16 is the bits of a U16, or an F32 that has its value. A signalling NaN may become a quiet one.
enum class HalfOp : uint8_t {
  Decode,  ///< From the bits.
  Encode,  ///< To the bits, of an F32 that F16 holds exactly.
  Round,   ///< Of any F32, to nearest.
};

/// Of a thread in its block, and of that block in the launch; and the number of blocks.
enum class Position : uint8_t { Thread, Block, Blocks };

struct Instruction {
  Opcode opcode;
  Type type;
  std::vector<Id> operands;
  std::vector<int64_t> immediates;
  std::vector<Block> blocks;
  std::string symbol;

  bool operator==(const Instruction&) const = default;
};

/// Who can reach a function.
enum class Linkage : uint8_t {
  Internal,
  Exported,  ///< Anyone, by its name.
  Start,     ///< The system, as the first thing in a static program. It must not return.
  Unload,    ///< The system, when the library is unloaded.
  Kernel,    ///< A GPU's driver, by its name.
};

/// The tier of what runs before the CPU has been checked, and so must suit the architecture's oldest.
constexpr int kAnyCpu = -1;

/// What source code says of a function or of data. It has no effect on what a program does.
struct Notes {
  std::string subject;  ///< Any text: the model's own name for what it computes.
  std::vector<std::string> comment;
  std::vector<std::string> arguments;  ///< Any text for each, or none at all.
  /// Where C code calls it, the type that that expects: "int64_t(const int64_t* sizes)".
  std::string c_type;

  bool operator==(const Notes&) const = default;
};

struct Function {
  std::vector<Type> arguments;
  std::vector<Instruction> instructions;
  Block body;
  /// If internal, any text or none: it is only for people, and need not be unique. Otherwise the symbol.
  std::string name;
  Type result = kNothing;
  Linkage linkage = Linkage::Internal;
  int tier = 0;             ///< Its position in `Target::tiers()`, or kAnyCpu.
  bool is_inlined = false;  ///< A hint. Without it, a function is never inlined.
  Notes notes;
  int block_threads = 0;               ///< Of a Kernel.
  int resident_blocks = 0;             ///< Of a Kernel: see plan::Launch.
  std::vector<int> aligned_arguments;  ///< Of a Kernel: those that are multiples of kAlignment.

  bool operator==(const Function&) const = default;
};

struct Address {
  enum class Kind : uint8_t { Null, Data, Global, Function };

  Kind kind = Kind::Null;
  int64_t number = 0;  ///< The immediate of the Opcode of that name.

  auto operator<=>(const Address&) const = default;
};

struct Integer {
  ElementType type;
  int64_t value;

  auto operator<=>(const Integer&) const = default;
};

/// The bytes of the record that it stands in, as a `size_t`.
struct OwnSize {
  auto operator<=>(const OwnSize&) const = default;
};

using Field = std::variant<Integer, Address, OwnSize>;
/// It is laid out as the target lays out a C structure with these members.
using Record = std::vector<Field>;

/// A small constant that, unlike `Data`, may hold addresses.
struct Global {
  /// A text with a terminator, or an array of records whose fields have the same types.
  std::variant<std::string, std::vector<Record>> contents;
  std::string symbol;  ///< Empty, or the name by which runtime/ knows it.
  std::string c_type;  ///< Of a record that C code reads as a structure.

  auto operator<=>(const Global&) const = default;
};

using target::kAlignment;

/// Constants and packed weights, each at its offset, in increasing order.
struct Data {
  std::vector<std::pair<int64_t, Tensor>> pieces;
  int64_t bytes = 0;
  std::map<int64_t, Notes> notes;  ///< By offset, of the pieces that the model knows.
};

struct Program {
  std::string name;  ///< A C identifier.
  std::vector<Function> functions;
  std::vector<Global> globals;
  Data data;
};

std::string to_string(const Program& program);
/// Of `salt`, and of every instruction, global and byte of data.
uint64_t hash(const Program& program, std::string_view salt);

}  // namespace ferrule::loop
