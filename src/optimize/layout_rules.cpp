// Moves transposes downstream of the products that they follow, so that a chain of layers keeps the layout
// that products are fastest in, as channels last between convolutions, and is turned back only at its end.
#include "optimize/layout_rules.hpp"

#include "optimize/grouped_axes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

template <class Item>
std::vector<Item> unpermuted(const std::vector<Item>& items, const Axes& permutation) {
  return pick(items, inverse_permutation(permutation));
}

/// The ranks of `axes` among themselves.
Axes compacted(const Axes& axes) {
  return map_each(axes, [&](int axis) {
    return static_cast<int>(std::ranges::count_if(axes, [&](int k) { return k < axis; }));
  });
}

bool views_windows(Value x) {
  while (x.as<Transpose>() || x.as<Reshape>() || x.as<Broadcast>() || x.as<Convert>()) x = x.operand(0);
  return x.as<Windows>() != nullptr;
}

/// What `reform_products` makes of a depthwise convolution.
bool is_window_sum(const Node& reduction) {
  return reduction.operands[0].as<Binary>() && views_windows(reduction.operands[0].operand(0));
}

/// A reshape passes through a transpose if each group of axes that it joins or splits is whole beneath it.
Value reshape_beneath(Folder& folder, Value x, const Axes& permutation, const Shape& shape) {
  const Axes from = long_axes(x.shape());
  const Axes beneath = compacted(pick(permutation, from));
  const Axes to = long_axes(shape);
  std::map<int, Axes> groups;  // The new axes, by where their group begins beneath.
  for (size_t i = 0, j = 0; i < from.size() || j < to.size();) {
    if (i == from.size() || j == to.size()) return {};
    Axes& group = groups[beneath[i]] = {to[j]};
    Size have = x.extent(from[i++]);
    Size want = shape[to[j++]];
    while (have != want) {
      const bool splits = floor_mod(have, want) == 0;
      if (splits ? j == to.size() : i == from.size() || beneath[i] != beneath[i - 1] + 1) return {};
      if (splits) group.push_back(to[j]);
      (splits ? want : have) *= splits ? shape[to[j++]] : x.extent(from[i++]);
    }
  }
  Axes order = other_axes(static_cast<int>(shape.size()), to);
  for (const auto& [position, group] : groups) order = joined(std::move(order), group);
  return folder.make(Transpose{inverse_permutation(order)},
                     {folder.reshape(x.operand(0), pick(shape, order))});
}

}  // namespace

bool LayoutRules::follows_product(Value value) {
  const Node& node = *value.node;
  if (const auto known = known_.find(&node); known != known_.end()) return known->second;
  // As the results of Winograd's method are, before they are interleaved.
  const bool is_spread_sum = node.as<Broadcast>() && node.types[0].element == ElementType::I32;
  const bool keeps_layout = is_elementwise(node) || node.as<Transpose>() || node.as<Reshape>() ||
                            node.as<Slice>() || node.as<Pad>() || node.as<Windows>() || node.as<Reduce>() ||
                            node.as<Concat>() || is_spread_sum;
  const auto follows = [&](Value operand) { return follows_product(operand); };
  return known_[&node] = node.as<Dot>() || (node.as<Reduce>() && is_window_sum(node)) ||
                         (keeps_layout && std::ranges::any_of(node.operands, follows));
}

Value LayoutRules::operator()(Folder& folder, const Node& node) {
  if (!follows_product(node.result()) || node.as<Dot>() || node.as<Transpose>()) return {};
  // The first operand that comes from a product decides.
  const auto first = std::ranges::find_if(node.operands, [&](Value x) { return follows_product(x); });
  if (first == node.operands.end()) return {};
  if (first->as<Reshape>()) return before_grouping(folder, node, *first);
  if (!first->as<Transpose>()) return {};
  const Value leader = *first;
  // The terms of a window sum are in the order that keeps its weights' groups last.
  if (node.as<Binary>() && views_windows(leader)) return {};
  const Axes order = leader.as<Transpose>()->permutation;
  const int rank = leader.rank();
  const Values operands = map_each(node.operands, [&](Value x) {
    return x.rank() == rank ? folder.make(Transpose{inverse_permutation(order)}, {x}) : x;
  });
  const auto beneath = [&](Op op, const Axes& permutation) {
    return folder.make(Transpose{permutation}, {folder.make(std::move(op), operands)});
  };
  return std::visit(
      Overloaded{
          [&](const Reshape& op) { return reshape_beneath(folder, leader, order, op.shape); },
          [&](const Slice& op) {
            return beneath(Slice{unpermuted(op.starts, order), unpermuted(op.shape, order),
                                 unpermuted(op.strides, order)},
                           order);
          },
          [&](const Pad& op) {
            return beneath(
                Pad{unpermuted(op.low, order), unpermuted(op.high, order), unpermuted(op.interior, order)},
                order);
          },
          [&](const Concat& op) { return beneath(Concat{order[op.axis]}, order); },
          [&](Windows op) {
            op.axes = pick(order, op.axes);
            return beneath(op, joined(order, axis_range(rank, node.types[0].rank())));
          },
          [&](const Reduce& op) {
            Axes axes = pick(order, op.axes);
            std::ranges::sort(axes);
            return beneath(Reduce{op.op, axes}, compacted(pick(order, other_axes(rank, op.axes))));
          },
          [&](const ElementwiseOp auto& op) { return beneath(op, order); },
          [&](const Bitcast& op) {
            return beneath(op, order);
          },  // Only an elementwise one follows a product.
          [](const OneOf<Broadcast, Transpose, Gather, Scatter, Fold, Cumulative, Dot, Routine> auto&) {
            return Value{};
          },
          [](const SourceOp auto&) { return Value{}; },
          [](const ControlOp auto&) { return Value{}; },
      },
      node.op);
}

}  // namespace ferrule::optimize
