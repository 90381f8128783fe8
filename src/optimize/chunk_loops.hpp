// Chooses the work that is to run in loops over chunks of rows, which end at a tail.
#pragma once

#include "optimize/row_chunks.hpp"
#include "optimize/tails.hpp"

namespace ferrule::optimize {

/// A node that does not depend on the rows of some operands from `tail.first` on.
struct Consumer {
  const ir::Node* node;
  Tail tail;
  std::map<int, int> axes;  ///< Of the rows, by operand.
  std::vector<int> blind;   ///< The operands whose rows do not count if they are `tail.number`.

  Rows rows(int operand) const { return {node->operands[operand], axes.at(operand)}; }
};

/// Consumers that share one loop, or a single one.
struct ChunkLoop {
  std::vector<Consumer> consumers;
  RowCone cone;

  ir::Value end() const { return consumers[0].tail.first; }
  /// The rows of a chunk.
  int64_t length() const;
};

/// Nodes that run as they are, and then loops that need nothing later.
struct Round {
  std::vector<const ir::Node*> nodes;
  std::vector<ChunkLoop> loops;
};

/// The whole region, in order; empty if it has no use for a loop. Nodes that only loops need are then dead.
std::vector<Round> find_chunk_loops(const ir::Region& region);

}  // namespace ferrule::optimize
