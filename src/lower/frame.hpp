// A loop IR function under construction, with what the scheduler's sizes and buffers mean inside it.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/residents.hpp"
#include "ir/signature.hpp"
#include "loop/builder.hpp"
#include "lower/packing.hpp"
#include "lower/scalars.hpp"
#include "target/target.hpp"

namespace ferrule::lower {

using ir::Size;
using Index = std::vector<Size>;

/// The index of the element that is `position`-th in row-major order.
Index unflatten(const Size& position, const ir::Shape& shape);

/// The most that a growing `size` can be, in terms of the function's own variables.
Size upper_bound(const Size& size);

/// A value that is made when weights are loaded, and the order in which it is kept.
struct Prepared {
  std::string name;
  std::optional<Packing> packing;

  bool operator==(const Prepared&) const = default;
};

struct Buffer {
  enum class Kind : uint8_t { Input, Output, Temporary, Constant, Prepared };

  Kind kind;
  Size bytes;
  int position = 0;                ///< Of an input or output.
  Tensor contents;                 ///< Of a constant.
  std::optional<Size> part_bytes;  ///< Of a temporary of which each thread has its own.
  Prepared prepared;
};

/// Where a tensor lies: element `i` is at `offset + sum(i*strides)`, counted in elements.
struct Place {
  int buffer;
  Size offset;
  std::vector<Size> strides;

  static Place dense(int buffer, const ir::Shape& shape, const Size& offset = 0);
  Size address(const Index& index) const;
};

/// The buffers of one entry.
class Buffers {
 public:
  int add(Buffer buffer);
  int temporary(const Size& bytes) { return add({Buffer::Kind::Temporary, bytes}); }
  /// Equal contents share one buffer.
  int constant(const Tensor& contents);
  int prepared(const Prepared& value, const Size& bytes);
  /// The elements of a Weight, in their own order.
  int prepared(const ir::Weight& weight) { return prepared({weight.name}, weight.value.byte_count()); }
  const std::vector<Buffer>& all() const { return all_; }
  /// Gives a temporary buffer room for each of `threads`, and returns the bytes from one's part to the next.
  Size divide(int buffer, int threads);

 private:
  std::vector<Buffer> all_;
  std::unordered_multimap<size_t, int> constants_;
};

/// The lanes of a vector. An index that mentions `variable` differs from lane to lane.
struct Lanes {
  int count = 1;
  int active = 1;  ///< Lanes from here on are idle,
  Reg mask;        ///< and so are those for which this, if present, is false.
  Size variable;

  static Lanes first(int active, int count);
  /// The mask, with `active` in it; none if all lanes work.
  Reg full_mask(loop::Builder& builder) const;
};

/// Conditions under which an element exists at all, as inside padding; where they fail, memory is not read.
struct Guard {
  Reg uniform;
  Reg per_lane;

  Guard with(Reg condition) const;
};

class Frame {
 public:
  Frame() = default;
  /// A kernel's frame has the entry's as `caller`, and turns what it needs from there into arguments.
  explicit Frame(Frame* caller) : caller_(caller), depth_(caller->depth_ + 1) {}

  loop::Builder& builder() { return builder_; }
  bool is_kernel() const { return caller_ != nullptr; }
  /// For each argument, the caller's size variable or buffer.
  Regs caller_values();
  /// The caller's `ferrule_context`; an entry's first argument.
  Reg call_context();

  /// Makes this a kernel that up to `threads` workers run at once, each with its own part of every temporary
  /// that is made from now on. All its work must be inside `shared_loop` or `once`.
  void form_team(Buffers& buffers, int threads);
  bool has_team() const { return team_.has_value(); }
  Reg team_size() const { return team_->size; }
  /// The first and the number of this worker's share of `count` things.
  std::pair<Size, Size> share(const Size& count);
  /// Runs `body` for each index of `shape`, on one of the workers.
  void shared_loop(const ir::Shape& shape, const std::function<void(const Index&)>& body, bool hoist = true);
  void once(const std::function<void()>& body);

  void bind(const Size& variable, Reg value) { variables_[variable.name()] = value; }
  /// A new variable that stands for `value`, which lies from 0 to `highest`.
  Size name(Reg value, const Size& highest);
  Size fresh_variable(const Size& highest);
  Reg pointer(int buffer);

  bool varies(const Size& size, const Lanes& lanes) const;
  Reg evaluate(const Size& size, const Lanes& lanes = {}, ElementType type = ElementType::I64);
  /// `size >= 0`; none if that always holds.
  Reg is_not_negative(const Size& size, const Lanes& lanes);

  /// Runs `body` for each index from 0 to below `count`; with no loop if there is at most one.
  void loop(const Size& count, const std::function<void(const Size&)>& body, bool hoist = true);

  /// The result is a scalar if the address is the same in all lanes.
  Reg load(int buffer, const Size& address, ElementType type, const Lanes& lanes, const Guard& guard,
           bool invariant);
  void store(int buffer, const Size& address, ElementType type, Reg value, const Lanes& lanes);

 private:
  struct Team {
    Reg worker;
    Reg size;
    Buffers* buffers;
    int threads;
    size_t first_own_buffer;
  };
  struct CallContext {};

  Reg variable(const std::string& variable_name);
  Reg evaluate(const ir::Atom& atom, const Lanes& lanes, ElementType type);
  loop::Access access(int buffer, const Size& address, const Lanes& lanes);

  Frame* caller_ = nullptr;
  int depth_ = 0;
  loop::Builder builder_;
  int variable_count_ = 0;
  std::unordered_map<std::string, Reg> variables_;
  std::map<int, Reg> pointers_;
  std::vector<std::variant<std::string, int, CallContext>> captured_;
  Reg call_context_;
  std::optional<Team> team_;
};

}  // namespace ferrule::lower
