// A plan holds every decision on how a library's functions run: what is stored and where, in which order,
// and by which loops. It is a plain value. Lowering turns it into code, and decides nothing.
#pragma once

#include <variant>

#include "ir/residents.hpp"
#include "ir/signature.hpp"
#include "plan/kernel.hpp"

namespace ferrule::plan {

/// Counts an entry's steps in order, from 1. A step with others inside has a time at each of its ends.
using Time = int;
constexpr Time kNever = INT32_MAX;

struct Lifetime {
  Time first = kNever;
  Time last = 0;

  bool is_empty() const { return first > last; }
};

struct Buffer {
  enum class Role : uint8_t { Input, Output, Temporary, Constant, Prepared };
  enum class Residence : uint8_t {
    Nowhere,    ///< No step uses it.
    Caller,     ///< The array at `position`.
    State,      ///< At `offset` in the context's state.
    Weights,    ///< At `offset` in the context's weights.
    Library,    ///< Among its data.
    Workspace,  ///< At `offset`.
    Registers,  ///< Of the function that `owner` begins.
    // Each team of a launch has its own.
    Team,           ///< At `offset` in a block's shared memory, or in a lone thread's stack.
    TeamWorkspace,  ///< At `offset` in the team's part of `Launch::room`.
  };

  Role role = Role::Temporary;
  ir::Type type{ElementType::U8};  ///< Of the first value in it.
  Size bytes;
  std::string name;  ///< The model's own, if it has one.

  Residence residence = Residence::Nowhere;
  int position = 0;
  Size offset;
  int slot = -1;   ///< In the workspace, of one whose size is not a constant; see Entry::slots.
  Time owner = 0;  ///< A Part's or a Launch's, or 0 for the entry itself.
  /// Of one that a shared stage makes: each worker has this much to itself.
  std::optional<Size> worker_bytes;

  ir::Origin origin;               ///< Of a constant or a prepared value.
  Tensor contents;                 ///< Of a constant.
  std::optional<Packing> packing;  ///< Of a constant or a prepared value that a product reads so.

  Lifetime lifetime;
  Time first_write = kNever;  ///< Of an output.
  /// Of an input: from this time on, an output that is the same memory may be written.
  Time free_from = 0;
};

/// A step's use of a buffer.
struct Access {
  /// How a read stands to the writes of its step.
  enum class Order : uint8_t {
    Any,
    Pointwise,  ///< An element is read only to make those at its own position.
    Ahead,      ///< All reading comes before any writing.
    Updated,    ///< The step changes it in place.
  };

  ir::Value value;  ///< What the buffer holds; none for scratch.
  Place place;
  Order order = Order::Any;
  bool is_direct = false;  ///< Only one element at a time, at fixed offsets.
  bool by_rows = false;    ///< In a stage, only the rows of the tile at hand.

  int buffer() const { return place.buffer; }
};
using Accesses = std::vector<Access>;

// What a step does. Those with blocks say what they are.

/// Tiny work that is written out, so that its values can stay in registers.
struct Scalars {
  Work work;
};

struct Call {
  int kernel;
  std::vector<int> arguments;  ///< Buffers.
  Index indices;               ///< For each of the kernel's.
  /// In a profile, which counters it adds to, and how many float operations.
  std::optional<int> counter;
  Size flops;
};

/// Of the bytes of a complex array.
struct Copy {};

struct Check {
  ir::Require constraint;
};

/// Runs its block for each tile of rows. Its writes are the values that outlast it.
struct Stage {
  RowTile tile;
  int workers = 1;
  Size surplus;  ///< See Kernel.
  int team = 0;  ///< On a GPU, the threads for each tile.
};

/// Runs its block for each index. Of a loop, the reads are the first state and the writes the last.
struct Repeat {
  Size count;
  ir::Value parameter;
  Size index;    ///< The variable for it, or 0.
  int team = 0;  ///< If its turns are rows that a GPU may make at once, the threads for each.
};

/// Its blocks are the condition and the body.
struct While {
  int64_t most_turns = 0;  ///< If not 0, the call fails after so many.
};

/// Its blocks are the cases.
struct Branch {
  std::variant<ir::Value, Size> choice;  ///< A size chooses between two ways to do the same work.
};

/// Its block is a function of its own, which keeps each function small.
struct Part {};

/// Its block runs on a GPU. The steps outside all launches run on the host.
struct Launch {
  enum class Form : uint8_t {
    Grid,     ///< One Call, whose team is all threads.
    Single,   ///< One team runs the steps, with barriers between them.
    Blocks,   ///< One Stage or Repeat, with a block as the team of each turn,
    Threads,  ///< or with a thread.
  };

  Form form;
  int block_threads = 1;
  Size blocks = 1;
  int64_t team_bytes = 0;
  std::optional<int> room;  ///< The buffer in which each team has `room_bytes`.
  Size room_bytes;
  /// Of a Grid: it is told where each buffer begins, so that equal kernels are one.
  bool takes_offsets = false;
  /// If not 0, its threads may take all registers but for leaving room for so many blocks side by side.
  int resident_blocks = 0;
  std::optional<int> counter;  ///< See Call.
  Size flops;

  bool has_lone_threads() const { return form == Form::Threads || block_threads == 1; }
  bool has_many_teams() const { return form == Form::Blocks || form == Form::Threads; }
};

struct Step;

struct Block {
  Accesses parameters;  ///< What it starts from.
  std::vector<Step> steps;
  Accesses results;  ///< What it must leave.
};

struct Step {
  std::variant<Scalars, Call, Copy, Check, Stage, Repeat, While, Branch, Part, Launch> action;
  const ir::Node* node = nullptr;  ///< In the model, the one that it goes by.
  Accesses reads;
  Accesses writes;
  std::vector<Block> blocks;
  target::Cost code = 0;  ///< About how much it adds to its function, without its blocks.
  Time time = 0;
  Time end = 0;

  template <class Action>
  const Action* as() const {
    return std::get_if<Action>(&action);
  }
  /// True if several of its turns may be under way at once, each at any of its steps.
  bool is_concurrent() const { return as<Stage>() && as<Stage>()->workers > 1; }
  /// True if its block is a function of its own.
  bool is_function() const { return as<Part>() || as<Launch>(); }
  bool is_loop() const { return as<Stage>() || as<Repeat>() || as<While>(); }
};

/// An output may be an input's very buffer. Where the order of reads and writes does not make that safe, the
/// input is first copied, and read from the copy.
struct Spare {
  enum class When : uint8_t {
    Always,
    Compared,  ///< In a call where it is one of `outputs`.
    LookedUp,  ///< In a call where it is an output that is written before its `free_from`.
  };

  int input;
  int copy;
  When when;
  std::vector<int> outputs;
};

/// One function, for one tier of the target.
struct Entry {
  std::shared_ptr<const ir::Function> function;
  ir::Signature signature;  ///< Without the arrays that lie in the context's state.
  int tier = 0;
  std::vector<Buffer> buffers;
  Block body;
  FusedProducts fused_products;

  std::vector<Spare> spares;
  /// For spares that are looked up: the buffer for the addresses of all inputs, and that for a hash table of
  /// the outputs.
  std::optional<int> input_table;
  std::optional<int> output_table;
  size_t lookups_in_function = 0;  ///< Of those with varying sizes, which each have code of their own.

  /// The workspace holds the profile's counters, then the buffers of constant size, then these. Sizes that
  /// cannot be compared cannot be packed; they take turns in slots.
  std::vector<Size> slots;
  Size workspace_bytes;
  std::vector<std::string> profile;  ///< A label for each set of kCounters.
};
/// Clock ticks, calls and float operations, each an I64.
constexpr int64_t kCounters = 3;
/// Of a place in `Entry::output_table`: an address and a time.
constexpr int64_t kTablePlaceBytes = 16;

struct Plan {
  std::vector<std::string> tiers;           ///< Their names.
  std::vector<std::vector<Entry>> entries;  ///< For each function, for each tier.
  /// For separate weights. It finds the stored ones as its state, and fills the block of weights.
  std::optional<Entry> preparation;
  int64_t prepared_bytes = 0;
  std::vector<Kernel> kernels;  ///< Equal ones, as of a network's equal layers, stand once.
  ir::Residents residents;
  bool is_for_gpu = false;
  bool avoids_doubles = false;  ///< See loop::Builder.
};

/// On a GPU: true if one thread does all of it.
bool is_serial(const Step& step, const std::function<const Kernel&(int)>& kernel);

/// Calls `visit(step)` for each step, before those inside it.
template <class AnyBlock, class Visit>
void for_each_step(AnyBlock& block, const Visit& visit) {
  for (auto& step : block.steps) {
    visit(step);
    for (auto& inner : step.blocks) for_each_step(inner, visit);
  }
}

/// For people to read.
std::string to_string(const Plan& plan);

/// Proves that no buffer is written while something still has to read it, and throws an InternalError
/// otherwise.
void verify(const Plan& plan);

}  // namespace ferrule::plan
