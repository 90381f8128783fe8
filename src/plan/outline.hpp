// Copies some work out of its function, into a kernel of its own.
#pragma once

#include "plan/kernel.hpp"

namespace ferrule::plan {

/// Work, with the places of all that it writes, and the part of it to do.
struct Task {
  Work work;
  std::vector<Place> outputs;
  std::optional<RowTile> tile;
  std::vector<int> operands;  ///< Of a Routine, the buffers that hold them.
  bool stores_last = false;   ///< See Kernel.
};

struct Outline {
  /// A buffer, or else a Constant or a Weight that has none yet.
  struct Argument {
    int buffer = -1;
    ir::Value known;
  };
  struct Leaf {
    ir::Value original;
    ir::Value copy;
    int argument;
  };

  Kernel kernel;  ///< It only says what it computes.
  std::vector<Argument> arguments;
  std::vector<Leaf> leaves;  ///< Those that lie in memory.
  Index indices;             ///< For each of the kernel's.
};

Outline outline(const Task& task, const Leaves& leaves, const FusedProducts& fused_products);

}  // namespace ferrule::plan
