#include "import/torch/arguments.hpp"

#include "library/activations.hpp"
#include "library/floats.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::torch {

using namespace ir;

Lowering mapping(Value (*function)(Value)) {
  return [function](Node& node) { return function(node.operand(0)); };
}

Lowering combining(Value (*function)(Value, Value)) {
  return [function](Node& node) {
    const Values x = broadcast_together({node.operand(0), node.operand(1)});
    return function(x[0], x[1]);
  };
}

Value operand_or_complex(Node& node, Key key) {
  const auto is_complex_tensor = [&](const auto& entry) {
    return entry.second.kind == Argument::Kind::Tensor &&
           is_complex(node.scope().meta_of(entry.second).element());
  };
  if (std::ranges::none_of(node.call().arguments, is_complex_tensor) || is_complex(node.result_type()))
    return node.operand(key);
  return convert(node.tensor(key),
                 node.result_type() == ElementType::F64 ? ElementType::C128 : ElementType::C64);
}

Value difference(Node& node, Key a, Key b) {
  const ElementType type = node.common_type(a, b);
  const auto operand = [&](Key key) {
    return is_integer(type) ? convert(node.tensor(key), type) : operand_or_complex(node, key);
  };
  const Values x = broadcast_together({operand(a), operand(b)});
  return convert(x[0] - x[1], operand_or_complex(node, a).element());
}

Value log_add_exp(Value a, Value b) {
  if (!is_complex(a.element())) return library::log_add_exp(a, b);
  const Value is_less = library::real_part(a) < library::real_part(b);
  const Value larger = select(is_less, b, a);
  const Value smaller = select(is_less, a, b);
  return select(equal(library::real_part(smaller), -library::kInfinity), larger,
                larger + log1p(exp(smaller - larger)));
}

Axes reduced_axes(Node& node) {
  Axes axes = to_axes(node.integers("dim"), node.subject().rank());
  std::ranges::sort(axes);
  return axes.empty() ? axis_range(0, node.subject().rank()) : axes;
}

Value kept(Node& node, Value reduced, const Axes& axes) {
  return node.flag("keepdim") ? expand_axes(reduced, axes) : reduced;
}

library::LossReduction reduction_of(Node& node) {
  using enum library::LossReduction;
  return std::array{None, Mean, Sum}[to_axis(node.integer("reduction", 1), 3)];
}

Value reduced_loss(Node& node, Value losses) {
  const Axes all = axis_range(0, losses.rank());
  if (reduction_of(node) == library::LossReduction::None) return losses;
  return reduction_of(node) == library::LossReduction::Mean ? library::mean(losses, all) : sum(losses, all);
}

Value unreduced(Node& node, const Shape& shape) {
  const Value gradient = node.operand(0);
  if (reduction_of(node) == library::LossReduction::None)
    return element_count(gradient.shape()) == element_count(shape) ? reshape(gradient, shape)
                                                                   : broadcast_to(gradient, shape);
  const Size count = reduction_of(node) == library::LossReduction::Mean ? element_count(shape) : 1;
  return broadcast_to(reshape(gradient, {}) / size_value(node.graph(), count, gradient.element()), shape);
}

Value matrices(Node& node, Key key) {
  const Value a = node.tensor(key);
  if (a.rank() < 2 || !is_float(real_type(a.element())))
    fail("expected matrices of floats, but found {}", to_string(a.type()));
  return library::widened(a);
}

Value square_matrices(Node& node, Key key) {
  const Value a = matrices(node, key);
  return with_shape(a, library::batch_shape(a, Shape(2, library::row_count(a))));
}

Values with_common_batch(Value a, Value b) {
  const Shape batch = broadcast_shape({library::batch_shape(a), library::batch_shape(b)});
  return map_each(Values{a, b},
                  [&](Value x) { return broadcast_to(x, joined(batch, subrange(x.shape(), x.rank() - 2))); });
}

bool holds_vectors(Value a, Value b) {
  return b.rank() == 1 || b.shape() == library::batch_shape(a, {library::row_count(a)});
}

}  // namespace ferrule::import::torch
