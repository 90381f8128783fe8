// A cotangent is 0 where a value reaches no output: on the side of a select that is not chosen, outside a
// slice, in a branch that is not taken. The slopes that lead there are often infinite or NaN, and forward
// mode drops them with the value. To agree with it, reverse mode has to know which zeros are of that kind,
// and keep them from being multiplied. Any other zero, as in the square of a root, rightly gives NaN.
#pragma once

#include "derive/regions.hpp"

namespace ferrule::derive {

/// Moves or adds up the elements of an array of any type. On flags, adding means Or.
using Move = std::function<ir::Value(ir::Value)>;

/// The elements of a value that reach an output. The flags that say so cost nothing unless a slope needs
/// them.
class Reach {
 public:
  /// How much has to be computed to know it. Each form includes those before it.
  enum class Form : uint8_t { Everywhere, AllOrNothing, Elements };

  /// Everywhere.
  Reach() = default;
  /// Where `flags`, a scalar or an array, are `holds`.
  static Reach where(ir::Value flags, bool holds = true);

  Form form() const;
  /// Without the conditions that vary from element to element.
  Reach all_or_nothing() const;
  ir::Value flags(ir::Graph& graph, const ir::Shape& shape) const;
  /// `x`, with zeros outside.
  ir::Value cut(ir::Value x) const;

  Reach both(const Reach& other) const;
  Reach either(const Reach& other) const;
  /// For a move that gives something to every element of its result.
  Reach moved(const Move& move) const;
  /// For an op that mixes all elements along `axes`, which are last or keep their place in `shape`.
  Reach mixed(const ir::Axes& axes, const ir::Shape& shape) const;

  bool operator==(const Reach&) const = default;

 private:
  struct Condition {
    ir::Value flags;
    bool holds;
    bool operator==(const Condition&) const = default;
  };

  /// Those of the conditions that pass `test`.
  Reach only(const std::function<bool(const Condition&)>& test) const;
  /// True where all conditions hold, of which there is one. A scalar if they all are.
  ir::Value conjunction() const;

  std::vector<Condition> conditions_;
};

/// Zero outside its reach. It is null if it reaches nothing.
struct Cotangent {
  ir::Value value;
  Reach reach;

  explicit operator bool() const { return static_cast<bool>(value); }
  /// For a move that gives something to every element of its result.
  Cotangent moved(const Move& move) const { return {move(value), reach.moved(move)}; }
  /// For a move that leaves some elements 0.
  Cotangent placed(const Move& move) const;
  /// The flags of its elements.
  ir::Value flags() const { return reach.flags(value.graph(), value.shape()); }
  Reach::Form form() const { return value ? reach.form() : Reach::Form::AllOrNothing; }
};

/// Or along `axes`. It is a constant where the flags' form shows that some are set, as when a slice takes a
/// few columns of a layer; the layers before then need no flags.
ir::Value any_along(ir::Value flags, const ir::Axes& axes);
/// True if `x` is made of constants and weights that are all finite, so that a zero times it is zero.
bool is_known_finite(ir::Value x);

// A cotangent enters and leaves a region as a few values. Dead code removal drops those that its form leaves
// unread.

constexpr size_t kValuesPerCotangent = 3;
/// A null cotangent has the type of its value among `like`.
ir::Values packed(const std::vector<Cotangent>& cotangents, const ir::Values& like);
std::vector<Cotangent> unpacked(const ir::Values& values, const std::vector<Reach::Form>& forms);

}  // namespace ferrule::derive
