// Ensembles of decision trees.
#pragma once

#include "ir/builder.hpp"

namespace ferrule::library {

/// The outcomes of comparing a feature with a threshold, as bits of the set that leads to `if_true`.
enum Outcome : uint8_t { kBelow = 1, kSame = 2, kAbove = 4, kMissing = 8 };

/// A leaf leads to itself.
struct TreeNode {
  int64_t feature = 0;
  double threshold = 0;
  int outcomes = 0;
  int64_t if_true;
  int64_t if_false;
  std::map<int64_t, double> votes = {};
};

/// Nodes may share children.
struct Forest {
  std::vector<TreeNode> nodes;
  Dims roots;
};

/// [rows, targets]: for each row of `x`, which is F32 or F64, the votes of the leaves that it reaches,
/// combined by `op`. A target without any has the identity of `op`.
ir::Value combined_votes(ir::Value x, const Forest& forest, int64_t targets, ir::BinaryOp op);

}  // namespace ferrule::library
