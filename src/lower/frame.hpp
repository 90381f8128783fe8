// A loop IR function under construction, with what a plan's sizes and buffers mean inside it.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "loop/builder.hpp"
#include "lower/scalars.hpp"
#include "plan/place.hpp"

namespace ferrule::lower {

using ir::Size;
using plan::Index;
using plan::Place;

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

/// An argument that a function turned out to need: what its caller knows by this name.
struct Capture {
  std::string name;
  loop::Type type;
};

class Frame {
 public:
  using Locator = std::function<Reg(Frame&, int buffer)>;

  /// One in which every name must be bound.
  explicit Frame(Locator locate = {}) : locate_(std::move(locate)) {}
  /// One that makes an argument of each name that is not. With a team, the first two arguments are a worker's
  /// number and the number of workers, and all its work must be inside `shared_loop` or `once`.
  Frame(Locator locate, bool has_team);

  loop::Builder& builder() { return builder_; }
  const std::vector<Capture>& captures() const { return *captures_; }

  Reg named(const std::string& name, loop::Type type = loop::kIndex);
  void bind_name(const std::string& name, Reg value) { names_[name] = value; }
  /// Does nothing for a constant, which is what a plan has in place of a variable with one value.
  void bind(const Size& variable, Reg value);
  /// A new variable that stands for `value`, which lies from 0 to `highest`.
  Size name(Reg value, const Size& highest);
  Reg pointer(int buffer) { return locate_(*this, buffer); }

  bool has_team() const { return static_cast<bool>(team_size_); }
  Reg team_size() const { return team_size_; }
  /// This worker's own slice of what `pointer` has for all of them.
  Reg for_worker(Reg pointer, const Size& worker_bytes);
  /// The first and the number of this worker's turns among `count`.
  std::pair<Size, Size> turns_of_worker(const Size& count);
  /// Runs `body` for each index of `shape`, on one of the workers.
  void shared_loop(const ir::Shape& shape, const std::function<void(const Index&)>& body, bool hoist = true);
  /// The index into `shape` of a position in row-major order, as variables.
  Index index_at(const Size& position, const ir::Shape& shape);
  void once(const std::function<void()>& body);

  bool varies(const Size& size, const Lanes& lanes) const;
  Reg evaluate(const Size& size, const Lanes& lanes = {}, ElementType type = ElementType::I64);
  /// `size >= 0`; none if that always holds.
  Reg is_not_negative(const Size& size, const Lanes& lanes = {});

  /// Runs `body` for each index from 0 to below `count`; with no loop if there is at most one.
  void loop(const Size& count, const std::function<void(const Size&)>& body, bool hoist = true);

  /// The result is a scalar if the address is the same in all lanes.
  Reg load(int buffer, const Size& address, ElementType type, const Lanes& lanes = {},
           const Guard& guard = {}, bool invariant = false);
  void store(int buffer, const Size& address, ElementType type, Reg value, const Lanes& lanes = {});

  /// Even a scalar index is divided in 32 bits where it fits, as a GPU has no wider multiplier.
  bool divides_narrowly = false;

 private:
  Reg evaluate(const ir::Atom& atom, const Lanes& lanes, ElementType type);
  loop::Access access(int buffer, const Size& address, const Lanes& lanes);

  Locator locate_;
  loop::Builder builder_;
  int variable_count_ = 0;
  std::unordered_map<std::string, Reg> names_;
  std::optional<std::vector<Capture>> captures_;
  Reg worker_;
  Reg team_size_;
};

}  // namespace ferrule::lower
