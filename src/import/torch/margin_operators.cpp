// The losses that hold each class a margin away from the right ones, and their gradients.
#include "import/torch/arguments.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

/// [rows, classes]
Value as_rows(Value x) { return expand_axes(x, axis_range(0, 2 - x.rank())); }

/// How far each class is inside the margin of a row's target, and what that counts for.
struct Margins {
  explicit Margins(Node& node) {
    const Value x = as_rows(node.operand("self"));
    const Value target = reshape(node.tensor("target"), {x.extent(0)});
    is_target = library::one_hot(target, 1, x.extent(1));
    const Value own = broadcast_to(library::take_along(x, 1, expand_axes(target, {1})), x.shape());
    excess = node.number("margin", 1) - own + x;
    excess = select(~is_target & (excess > 0), excess, 0);
    const Value weights = node.has("weight") ? take(node.operand("weight"), 0, target)
                                             : full(node.graph(), {x.element(), target.shape()}, 1);
    row_weights = weights / size_value(node.graph(), x.extent(1), x.element());
  }
  Value is_target;
  Value excess;
  Value row_weights;
};

Value multi_margin(Node& node) {
  const Margins margins(node);
  return reduced_loss(node,
                      sum(node.number("p", 1) == 1 ? margins.excess : margins.excess * margins.excess, {1}) *
                          margins.row_weights);
}

Value multi_margin_gradient(Node& node) {
  const auto [is_target, excess, row_weights] = Margins(node);
  const Value slopes = node.number("p") == 1 ? convert(excess > 0, excess.element()) : excess * 2;
  const Value y = select(is_target, -library::along(sum(slopes, {1}), slopes, {0}), slopes);
  return reshape(y * library::along(row_weights * unreduced(node, row_weights.shape()), y, {0}),
                 node.tensor("self").shape());
}

/// A row's labels end at its first negative one. The axes of `excess` are the row, the label and the class.
struct LabelMargins {
  explicit LabelMargins(Node& node) {
    const Value x = as_rows(node.operand("self"));
    const Value labels = reshape(node.tensor("target"), x.shape());
    const Value counts = cumulative(BinaryOp::Min, labels, 1) >= 0;
    is_label = library::one_hot(select(counts, labels, -1), 2, x.extent(1));
    is_target = reduce(BinaryOp::Or, is_label, {1});
    excess = 1 - library::along(library::take_along(x, 1, labels), is_label, {0, 1}) +
             library::along(x, is_label, {0, 2});
    excess = select(
        library::along(counts, excess, {0, 1}) & ~library::along(is_target, excess, {0, 2}) & (excess > 0),
        excess, 0);
  }
  Value is_label;
  Value is_target;
  Value excess;
};

Values multilabel_margin(Node& node) {
  const LabelMargins margins(node);
  const Value classes = size_value(node.graph(), margins.excess.extent(2), margins.excess.element());
  return {reduced_loss(node, sum(margins.excess, {1, 2}) / classes),
          reshape(margins.is_target, node.tensor("target").shape())};
}

Value multilabel_margin_gradient(Node& node) {
  node.ignore({"is_target"});
  const LabelMargins margins(node);
  const Value slopes = convert(margins.excess > 0, margins.excess.element());
  const Value y =
      sum(slopes - select(margins.is_label, library::along(sum(slopes, {2}), slopes, {0, 1}), 0), {1});
  const Value rows = unreduced(node, {y.extent(0)}) / size_value(node.graph(), y.extent(1), y.element());
  return reshape(y * library::along(rows, y, {0}), node.tensor("self").shape());
}

}  // namespace

OperatorTable margin_operators() {
  return {
      {"multi_margin_loss", multi_margin},
      {"multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin},
      {"multi_margin_loss_backward", multi_margin_gradient},
      {"multilabel_margin_loss_backward", multilabel_margin_gradient},
  };
}

}  // namespace ferrule::import::torch
