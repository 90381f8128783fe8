// What one pass over memory computes, and from what.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/graph.hpp"
#include "plan/place.hpp"

namespace ferrule::plan {

using Nodes = std::vector<const ir::Node*>;

struct Work {
  /// A node with loops or control flow of its own. Without one, the work is a loop nest that writes
  /// `results`.
  const ir::Node* node = nullptr;
  /// The product, the Fold, or the reductions of one shape, whose loops that nest is; `results` are computed
  /// from their totals.
  Nodes anchors;
  /// The reshapes and transposes on the way from a single anchor to the results.
  Nodes views;
  ir::Values results;
  /// Values with the shape of a reduction's operand, which are written as it passes over them.
  ir::Values terms;

  /// The shape that its outer loops run over.
  ir::Shape space() const;
  ir::Values written() const;
  /// The node that the work goes by.
  const ir::Node& main_node() const;
  const ir::Dot* product() const { return anchors.empty() ? nullptr : anchors[0]->as<ir::Dot>(); }
};

/// The values at which expressions end. Any other is computed where it is used, element by element.
struct Leaves {
  std::unordered_map<ir::Value, Place> places;
  /// Integer scalars that are a known size, as the index of a loop is.
  std::unordered_map<ir::Value, Size> sizes;
};

/// Products that a sum may take in unrounded. Only one that nothing else sees is, so that no two users
/// disagree on a value.
using FusedProducts = std::unordered_set<ir::Value>;

/// The value whose memory a chain of reshapes shares. A complex output is a pair of reals reshaped.
ir::Value without_reshapes(ir::Value value);

/// The extents that a Reduce, Fold or Dot runs over for each element of its result.
ir::Shape reduced_extents(const ir::Node& node);

bool is_float_sum(const ir::Node* anchor);

bool is_empty(const ir::Shape& shape);

}  // namespace ferrule::plan
