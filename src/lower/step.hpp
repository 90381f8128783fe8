// The unit of work between two trips through memory.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace ferrule::lower {

/// How a step uses a stored value.
struct Read {
  ir::Value value;
  bool pointwise;  ///< Only at the index that is being written.
  int local_axes;  ///< Along this many leading long axes, only at the position that is being worked on.
  int routes;      ///< How many of the step's operands lead to it.
};

using Nodes = std::vector<const ir::Node*>;

struct Step {
  /// A node with a kernel or control flow of its own. Without one, the step is a loop nest that writes
  /// `results`.
  const ir::Node* node = nullptr;
  /// The product, or the reductions of one shape, whose loops that nest is; `results` are computed from their
  /// accumulators.
  Nodes anchors;
  /// The reshapes and transposes on the way from a single anchor to the results.
  Nodes views;
  ir::Values results;
  /// Values with the shape of a reduction's operand, which are written as it passes over them.
  ir::Values terms;
  std::vector<Read> reads;

  /// The shape that its outer loops run over.
  const ir::Shape& space() const { return anchors.empty() ? results[0].shape() : anchors[0]->types[0].shape; }
  ir::Values written() const;
  const Read* read_of(ir::Value value) const;
  /// Along how many leading long axes a value that it writes has the index of `space`.
  int local_axes(ir::Value value) const;
};

/// Along how many leading long axes the node's result uses only its own position in that operand.
int local_axes(const ir::Node& node, int operand);

/// The value whose memory a chain of reshapes shares. A complex output is a pair of reals reshaped.
ir::Value without_reshapes(ir::Value value);

/// The extents that a Reduce, Fold or Dot runs over for each element of its result.
ir::Shape reduced_extents(const ir::Node& node);

/// Small enough to live in scalar registers.
bool is_tiny(const ir::Shape& shape);

/// A size for weighing alternatives: unknown variables count as moderately large.
double typical(const ir::Size& size);
/// The same with unknown variables counted as 1.
int64_t least(const ir::Size& size);

}  // namespace ferrule::lower
