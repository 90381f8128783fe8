#include <utility>

#include "derive/batch.hpp"
#include "derive/library_rules.hpp"
#include "ir/axis_map.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using Batches = std::vector<Batched>;

/// A product of up to this many terms in all is best done across the batch, one term at a time.
constexpr double kSmallProduct = 512;

/// The same axes, once another has been put at `inserted`.
Axes beside(const Axes& axes, int inserted) {
  return map_each(axes, [&](int axis) { return inserted >= 0 && axis >= inserted ? axis + 1 : axis; });
}

template <class List>
List inserted(List list, int position, typename List::value_type item) {
  list.insert(list.begin() + position, item);
  return list;
}

class BatchRules {
 public:
  BatchRules(const Batch& batch, const Node& node, const Batches& operands)
      : batch_(batch),
        node_(node),
        operands_(operands),
        x_(operands[0].value),
        axis_(operands[0].axis),
        shape_(node.types[0].shape),
        rank_(node.types[0].rank()) {}

  /// batch.cpp sees to these.
  template <class Kind>
    requires SourceOp<Kind> || OneOf<Kind, Fold, While, Repeat, Branch, Require>
  Batches operator()(const Kind& op) const {
    FERRULE_BUG("{} has no rule for a batch", name_of(op));
  }

  Batches operator()(const ElementwiseOp auto& op) const {
    const int axis = batch_.choose_axis(shape_, operands_);
    return make(op, batch_.at(operands_, axis), axis);
  }

  Batches operator()(const Bitcast& op) const {
    // The last axis may come or go, so the batch stays before it.
    const int axis = std::min(axis_, rank_);
    return make(op, batch_.at(operands_, axis), axis);
  }

  Batches operator()(const Broadcast& op) const {
    int axis = axis_ == 0 ? 0 : op.axes[axis_ - 1] + 1;
    if (axis_ == op.axes.size() && batch_.fills_lanes(shape_)) axis = rank_;
    return make(Broadcast{batch_.widened(op.shape, axis), inserted(beside(op.axes, axis), axis_, axis)}, {x_},
                axis);
  }

  Batches operator()(const Reshape& op) const {
    const Size before = element_count(subrange(x_.shape(), 0, axis_));
    const Axes places = positions_where(axis_range(0, rank_ + 1), [&](int axis) {
      return element_count(subrange(op.shape, 0, axis)) == before;
    });
    if (places.empty()) return make(Reshape{batch_.widened(op.shape, 0)}, batch_.at(operands_, 0), 0);
    int axis = places.back() == rank_ && axis_ == x_.rank() - 1 ? rank_ : places[0];
    if (axis == 0 && contains(places, batch_.usual_axis) && axis_ > 0) axis = batch_.usual_axis;
    return make(Reshape{batch_.widened(op.shape, axis)}, {x_}, axis);
  }

  Batches operator()(const Transpose& op) const {
    return along_first(Transpose{inserted(beside(op.permutation, axis_), axis_, axis_)});
  }

  Batches operator()(const Slice& op) const {
    return along_first(Slice{inserted(op.starts, axis_, 0), batch_.widened(op.shape, axis_),
                             inserted(op.strides, axis_, 1)});
  }

  Batches operator()(const Pad& op) const {
    const int axis = batch_.choose_axis(shape_, {operands_[0]});
    const Pad wide{inserted(op.low, axis, 0), inserted(op.high, axis, 0), inserted(op.interior, axis, 0)};
    const Value x = batch_.at(operands_[0], axis);
    const Value fill = operands_[1].value;
    if (!operands_[1].is_batched()) return make(wide, {x, fill}, axis);
    const auto padded = [&](Value a, double number) {
      return make(wide, {a, scalar(batch_.graph, a.element(), number)}, axis)[0].value;
    };
    const Value is_fill = padded(full(batch_.graph, {ElementType::Bool, x.shape()}, 0), 1);
    const Value fills = broadcast(fill, is_fill.shape(), {axis});
    return {{select(is_fill, fills, padded(x, 0)), axis}};
  }

  Batches operator()(const Concat& op) const {
    const int axis = batch_.choose_axis(shape_, operands_);
    return make(Concat{beside({op.axis}, axis)[0]}, batch_.at(operands_, axis), axis);
  }

  Batches operator()(Windows op) const {
    op.axes = beside(op.axes, axis_);
    return along_first(op);
  }

  Batches operator()(const Gather& op) const {
    const Batches starts = subrange(operands_, 1);
    if (!any_batched(starts))
      return along_first(Gather{beside(op.axes, axis_), batch_.widened(op.window, axis_)});
    if (axis_ < 0) return make(op, joined({x_}, batch_.at(starts, 0)), 0);
    const Value read = gather(x_, joined(beside(op.axes, axis_), {axis_}), with_member_numbers(starts),
                              inserted(op.window, axis_, 1));
    return {{read, 0}};  // The caller drops the window's extra axis.
  }

  Batches operator()(Scatter op) const {
    const Batches starts = subrange(operands_, 2);
    const int outer = static_cast<int>(operands_[1].shape().size()) - rank_;
    const int axis = batch_.choose_axis(shape_, {operands_[0]});
    const Value x = batch_.at(operands_[0], axis);
    op.axes = beside(op.axes, axis);
    if (!any_batched(starts))
      return make(op, joined({x, batch_.at(operands_[1], outer + axis)}, values_of(starts)), axis);
    const Value updates = expand_axes(batch_.at(operands_[1], 0), {1 + outer + axis});
    return {{scatter(x, joined(op.axes, {axis}), with_member_numbers(starts), updates, op.combine,
                     op.out_of_range),
             axis}};
  }

  Batches operator()(const Reduce& op) const { return along_first(Reduce{op.op, beside(op.axes, axis_)}); }

  Batches operator()(Cumulative op) const {
    op.axis = beside({op.axis}, axis_)[0];
    return along_first(op);
  }

  Batches operator()(const Dot& op) const {
    const Batched& right = operands_[1];
    if (suits_lanes(op)) return {{product_across_lanes(op), rank_}};
    Dot wide{beside(op.left_contracted, axis_), beside(op.right_contracted, right.axis),
             beside(op.left_batch, axis_), beside(op.right_batch, right.axis)};
    if (axis_ >= 0 && right.is_batched()) {
      wide.left_batch = joined({axis_}, wide.left_batch);
      wide.right_batch = joined({right.axis}, wide.right_batch);
    }
    if (axis_ >= 0) return along_first(wide);
    if (op.right_batch.size() + op.right_contracted.size() + 1 == right.value.rank()) {
      // Matrix times vectors: the vectors become rows, and the shared matrix the operand that is packed.
      return following(Dot{wide.right_contracted, wide.left_contracted, wide.right_batch, wide.left_batch},
                       {right, operands_[0]}, 0);
    }
    return following(wide, operands_, 1);
  }

  Batches operator()(const Routine& op) const {
    const Values rows = map_each(batch_.at(operands_, 0),
                                 [](Value x) { return cast(x, {x.extent(0) * x.extent(1), x.extent(2)}); });
    return make(op, rows, 0);
  }

  Batches operator()(const Composite& /*op*/) const {
    const LibraryRule& rule = *find_rule(node_);
    const Batches matrices = subrange(operands_, 0, operands_.size() - 1);
    if (rule.form == LibraryRule::Form::Columns && !any_batched(matrices)) {
      // One matrix serves all, so the batch is just more columns.
      const int axis = batch_.fills_lanes(shape_) ? rank_ : rank_ - 1;
      const Value columns =
          cast(batch_.at(operands_.back(), axis),
               inserted(subrange(shape_, 0, rank_ - 1), rank_ - 1, batch_.extent * shape_.back()));
      return {{rule.rebuild(node_, joined(values_of(matrices), {columns}))[0], axis}};
    }
    const int axis = rule.form == LibraryRule::Form::Elementwise ? batch_.choose_axis(shape_, operands_) : 0;
    return map_each(rule.rebuild(node_, batch_.at(operands_, axis)),
                    [&](Value y) { return Batched{y, axis}; });
  }

 private:
  static bool any_batched(const Batches& values) { return std::ranges::any_of(values, &Batched::is_batched); }

  static Values values_of(const Batches& values) { return map_each(values, std::mem_fn(&Batched::value)); }

  Batches make(Op op, const Values& operands, int axis) const {
    return map_each(batch_.graph.add(std::move(op), operands).results(),
                    [&](Value y) { return Batched{y, axis}; });
  }

  /// `op` on operands whose batch axes stay where they are. The result's is what that of one of them becomes.
  Batches following(Op op, const Batches& operands, int position) const {
    const Node& wide = batch_.graph.add(std::move(op), values_of(operands));
    const std::optional<int> axis = result_axis(wide, position, operands[position].axis);
    if (!axis) FERRULE_BUG("{} mixes the members of a batch", name_of(wide.op));
    return {{wide.result(), *axis}};
  }

  Batches along_first(Op op) const { return following(std::move(op), operands_, 0); }

  /// The starts with the batch first, and one more that is each member's number.
  Values with_member_numbers(const Batches& starts) const {
    const Values wide = batch_.at(starts, 0);
    return joined(wide, {iota(batch_.graph, {ElementType::I64, wide[0].shape()}, 0)});
  }

  bool suits_lanes(const Dot& op) const {
    const Shape terms = joined(shape_, pick(operands_[0].shape(), op.left_contracted));
    const auto is_last = [](const Batched& x) { return x.axis == x.value.rank() - 1 && x.is_batched(); };
    return is_static(terms) && estimate(element_count(terms)) <= kSmallProduct &&
           batch_.fills_lanes(shape_) && batch_.fills_lanes(terms) &&
           std::ranges::any_of(operands_, is_last) && !is_half(x_.element());
  }

  Value product_across_lanes(const Dot& op) const {
    const int paired = static_cast<int>(op.left_batch.size());
    const Axes summed = axis_range(rank_, rank_ + static_cast<int>(op.left_contracted.size()));
    const Shape terms =
        joined(joined(shape_, pick(operands_[0].shape(), op.left_contracted)), {batch_.extent});
    int next_free = paired;
    const auto spread = [&](const Batched& x, const Axes& batch, const Axes& contracted) {
      const int rank = static_cast<int>(x.shape().size());
      const Axes free = other_axes(rank, joined(batch, contracted));
      const int first = std::exchange(next_free, next_free + static_cast<int>(free.size()));
      const Axes places = joined(joined(axis_range(0, paired), summed), axis_range(first, next_free));
      const Axes axes = pick(places, inverse_permutation(joined(joined(batch, contracted), free)));
      return broadcast(x.value, terms,
                       x.is_batched() ? inserted(axes, x.axis, static_cast<int>(terms.size()) - 1) : axes);
    };
    const Value left = spread(operands_[0], op.left_batch, op.left_contracted);
    return sum(left * spread(operands_[1], op.right_batch, op.right_contracted), summed);
  }

  const Batch& batch_;
  const Node& node_;
  const Batches& operands_;
  Value x_;  ///< The first operand, and its batch axis.
  int axis_;
  const Shape& shape_;  ///< Of one member's first result.
  int rank_;
};

}  // namespace

Batches Batch::map_primitive(const Node& node, const Batches& operands) const {
  return std::visit(BatchRules(*this, node, operands), node.op);
}

}  // namespace ferrule::derive
