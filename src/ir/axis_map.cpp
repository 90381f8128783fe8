#include "ir/axis_map.hpp"

#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

using Result = std::optional<int>;

class AxisRules {
 public:
  AxisRules(const Node& node, int operand, int axis)
      : node_(node), operand_(operand), axis_(axis), x_(node.operands.at(operand)) {}

  Result operator()(const SourceOp auto& /*op*/) const { return std::nullopt; }
  Result operator()(const ControlOp auto& /*op*/) const { return std::nullopt; }
  Result operator()(const ElementwiseOp auto& /*op*/) const { return axis_; }
  Result operator()(const Bitcast& /*op*/) const { return kept_if(axis_ < rank()); }
  Result operator()(const Transpose& op) const { return place_in(op.permutation); }
  Result operator()(const Slice& op) const {
    return kept_if(op.starts[axis_] == 0 && op.strides[axis_] == 1);
  }
  Result operator()(const Pad& op) const { return kept_if(op.low[axis_] == 0 && op.interior[axis_] == 0); }
  Result operator()(const Concat& op) const { return kept_if(op.axis != axis_); }
  Result operator()(const Windows& op) const { return kept_if(!contains(op.axes, axis_)); }
  Result operator()(const Reduce& op) const { return without(op.axes); }
  Result operator()(const Fold& op) const { return without(op.axes); }
  Result operator()(const Cumulative& op) const { return kept_if(op.axis != axis_); }
  Result operator()(const Routine& /*op*/) const { return kept_if(axis_ == 0); }

  Result operator()(const Broadcast& op) const {
    const int axis = op.axes[axis_];
    return op.shape[axis] == x_.extent(axis_) ? Result(axis) : std::nullopt;
  }

  Result operator()(const Reshape& op) const {
    const Size outer = element_count(subrange(x_.shape(), 0, axis_));
    Size before = 1;
    for (int axis = 0; axis < rank(); before *= op.shape[axis++]) {
      if (before == outer && op.shape[axis] == x_.extent(axis_)) return axis;
    }
    return std::nullopt;
  }

  Result operator()(const Gather& op) const {
    if (operand_ > 0) return axis_;
    if (!starts_at_zero(op.axes, axis_, op.window[axis_])) return std::nullopt;
    return rank() - x_.rank() + axis_;
  }

  Result operator()(const Scatter& op) const {
    if (operand_ == 0) return axis_;
    const int axis = axis_ - (x_.rank() - rank());
    const bool is_kept = operand_ == 1 && axis >= 0 && starts_at_zero(op.axes, axis, x_.extent(axis_));
    return is_kept ? Result(axis) : std::nullopt;
  }

  Result operator()(const Dot& op) const {
    const Axes& batch = operand_ == 0 ? op.left_batch : op.right_batch;
    if (contains(batch, axis_)) return place_in(batch);
    const Axes bound = joined(batch, operand_ == 0 ? op.left_contracted : op.right_contracted);
    const int free_count = x_.rank() - static_cast<int>(bound.size());
    return without(bound, operand_ == 0 ? static_cast<int>(batch.size()) : rank() - free_count);
  }

 private:
  int rank() const { return node_.types[0].rank(); }
  Result kept_if(bool holds) const { return holds ? Result(axis_) : std::nullopt; }
  int place_in(const Axes& axes) const {
    return static_cast<int>(std::ranges::find(axes, axis_) - axes.begin());
  }

  /// Where the operand's axes other than `gone` become those from `first` on.
  Result without(const Axes& gone, int first = 0) const {
    return contains(gone, axis_) ? std::nullopt : Result(first + place_in(other_axes(x_.rank(), gone)));
  }

  /// Of a window in an indexed array. One that is as long as the axis fits nowhere else.
  bool starts_at_zero(const Axes& indexed, int axis, const Size& window) const {
    return !contains(indexed, axis) || window == node_.operands[0].extent(axis);
  }

  const Node& node_;
  int operand_;
  int axis_;
  Value x_;
};

}  // namespace

Result result_axis(const Node& node, int operand, int axis) {
  return std::visit(AxisRules(node, operand, axis), node.op);
}

Axes mixed_axes(const Node& node, int operand) {
  Axes axes = axis_range(0, node.operands.at(operand).rank());
  std::erase_if(axes, [&](int axis) { return result_axis(node, operand, axis).has_value(); });
  return axes;
}

}  // namespace ferrule::ir
