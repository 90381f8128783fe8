// Finds arrays that hold nothing but one number from some row on, where only a call knows that row. The
// padding of a size from data is such a tail, and so is what `where(arange(n) < count, x, 0)` leaves.
#pragma once

#include <optional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace ferrule::optimize {

struct Tail {
  int axis;
  ir::Value first;  ///< An integer scalar.
  double number;    ///< A zero may have either sign.

  bool operator==(const Tail&) const = default;
};

class Tails {
 public:
  /// Each node of a region is to be noted, in order.
  void note(const ir::Node& node);
  std::optional<Tail> of(ir::Value value) const;
  bool empty() const { return tails_.empty(); }

 private:
  std::optional<Tail> find(const ir::Node& node) const;

  std::unordered_map<ir::Value, Tail> tails_;
};

/// True for `iota < scalar`, in which every tail begins.
bool begins_tail(const ir::Node& node);

}  // namespace ferrule::optimize
