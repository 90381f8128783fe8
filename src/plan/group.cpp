#include "plan/group.hpp"

#include "ir/axis_map.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
using namespace ir;

const Read* Group::read_of(Value value) const {
  const auto found = std::ranges::find(reads, value, &Read::value);
  return found == reads.end() ? nullptr : &*found;
}

int Group::local_axes(Value value) const {
  if (contains(terms, value)) return plan::local_axes(*anchors[0], 0);
  int count = static_cast<int>(long_axes(space()).size());
  for (const Node* view : views) count = std::min(count, plan::local_axes(*view, 0));
  return count;
}

int local_axes(const Node& node, int operand) {
  const Shape& from = node.operands[operand].shape();
  const Shape& to = node.types[0].shape;
  const Axes sources = long_axes(from);
  const Axes targets = long_axes(to);
  int count = 0;
  while (count < std::min(sources.size(), targets.size()) && from[sources[count]] == to[targets[count]] &&
         (node.as<Reshape>() || result_axis(node, operand, sources[count]) == targets[count])) {
    ++count;
  }
  return count;
}

}  // namespace ferrule::plan
