// Random numbers. The call's seed decides them, so a node's own is ignored.
#include "import/onnx/operators.hpp"
#include "library/random.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Value;

ElementType drawn_type(Node& node, ElementType fallback) {
  node.ignore({"seed"});
  return node.has("dtype") ? element_type(node.integer("dtype")) : fallback;
}

ir::Type stated_type(Node& node) { return {drawn_type(node, F32), ir::to_shape(node.integers("shape"))}; }
ir::Type type_like(Node& node) { return {drawn_type(node, node.input(0).element()), node.input(0).shape()}; }

Lowering normal(ir::Type (*type_of)(Node&)) {
  return [type_of](Node& node) {
    const ir::Type type = type_of(node);
    return convert(
        library::random_normal(node.graph(), type) * node.number("scale", 1) + node.number("mean", 0),
        type.element);
  };
}

Lowering uniform(ir::Type (*type_of)(Node&)) {
  return [type_of](Node& node) {
    const double low = node.number("low", 0);
    return library::random_uniform(node.graph(), type_of(node)) * (node.number("high", 1) - low) + low;
  };
}

Value bernoulli(Node& node) {
  return convert(library::random_bernoulli(node.input(0)), type_like(node).element);
}

Value multinomial(Node& node) {
  const Value weights = library::softmax(node.input_of_rank(0, 2), {1});
  return convert(library::random_choices(weights, node.integer("sample_size", 1)), drawn_type(node, I32));
}

ir::Values dropout(Node& node) {
  node.ignore({"ratio", "seed"});
  const Value x = node.input(0);
  const auto is_zero = [&](Value ratio) {
    const std::optional<Tensor> known = node.context().known.constant(ratio);
    return known && known->double_at(0) == 0;
  };
  const Value ratio = node.has_input(1) ? node.scalar_input(1) : scalar(node.graph(), F32, 0.5);
  if (!node.has_input(2) || is_zero(ratio) || node.known_number(2) == 0 ||
      (node.has_input(1) && node.known_number(1) == 0))
    return {x, full(node.graph(), {node.opset() < 10 ? x.element() : Bool, x.shape()}, 1)};
  const auto [value, is_kept] = library::dropout(x, ratio, x.rank());
  return {value, is_kept};
}

}  // namespace

OperatorTable random_operators() {
  return {
      {"RandomNormal", 1, normal(stated_type)},
      {"RandomNormalLike", 1, normal(type_like)},
      {"RandomUniform", 1, uniform(stated_type)},
      {"RandomUniformLike", 1, uniform(type_like)},
      {"Bernoulli", 15, bernoulli},
      {"Multinomial", 7, multinomial},
      {"Dropout", 7, dropout},
  };
}

}  // namespace ferrule::import::onnx
