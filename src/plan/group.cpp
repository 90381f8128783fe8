#include "plan/group.hpp"

#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;

constexpr int kNone = -1;

/// The operand's axis that has the index of the result's `axis`, or kNone.
int source_axis(const Node& node, int operand, int axis) {
  const auto same_if = [&](bool holds) { return holds ? axis : kNone; };
  const auto at = [](const Axes& axes, int position) {
    return position < axes.size() ? axes[position] : kNone;
  };
  const int rank = node.operands[operand].rank();
  return std::visit(
      Overloaded{
          [&](const Bitcast&) { return axis; },
          [&](const Broadcast& op) {
            return static_cast<int>(std::ranges::find(op.axes, axis) - op.axes.begin());
          },
          [&](const Transpose& op) { return op.permutation[axis]; },
          [&](const Slice& op) { return same_if(op.starts[axis] == 0 && op.strides[axis] == 1); },
          [&](const Pad& op) { return same_if(op.low[axis] == 0 && op.interior[axis] == 0); },
          [&](const Concat& op) { return same_if(op.axis != axis); },
          [&](const Windows& op) { return same_if(!contains(op.axes, axis)); },
          [&](const Gather& op) {
            return same_if(operand > 0 || (node.types[0].rank() == rank && !contains(op.axes, axis)));
          },
          [&](const Reduce& op) { return at(other_axes(rank, op.axes), axis); },
          [&](const Dot& op) {
            if (operand == 1) return at(op.right_batch, axis);
            return at(joined(op.left_batch, other_axes(rank, joined(op.left_batch, op.left_contracted))),
                      axis);
          },
          [&](const auto&) { return same_if(is_elementwise(node)); },
      },
      node.op);
}

}  // namespace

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
         (node.as<Reshape>() || source_axis(node, operand, targets[count]) == sources[count])) {
    ++count;
  }
  return count;
}

}  // namespace ferrule::plan
