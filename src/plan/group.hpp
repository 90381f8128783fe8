// Work that fusion has put together, before it has buffers.
#pragma once

#include "plan/work.hpp"

namespace ferrule::plan {

/// How a group uses a stored value.
struct Read {
  ir::Value value;
  bool pointwise;  ///< Only at the index that is being written.
  int local_axes;  ///< Along this many leading long axes, only at the position that is being worked on.
  int routes;      ///< How many of the group's operands lead to it.
};

struct Group : Work {
  std::vector<Read> reads;

  const Read* read_of(ir::Value value) const;
  /// Along how many leading long axes a value that it writes has the index of `space`.
  int local_axes(ir::Value value) const;
};

/// Along how many leading long axes the node's result uses only its own position in that operand.
int local_axes(const ir::Node& node, int operand);

}  // namespace ferrule::plan
