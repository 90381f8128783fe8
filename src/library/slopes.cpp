#include "library/slopes.hpp"

#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

Value with_slope_of(Value value, Value model) {
  if (!is_float(value.element()) && !is_complex(value.element())) return value;
  return composite("with_slope_of", {}, {value, with_shape(model, value.shape())},
                   [](const Values& x) { return Values{x[0]}; })[0];
}

Value sloped(Value x, Value slope) {
  return composite("sloped", {}, {x, with_shape(slope, x.shape())},
                   [](const Values& both) { return Values{full_like(both[0], 0)}; })[0];
}

Value mark_missing(Value x, const std::string& complaint) {
  return composite("missing_tangent", {{"of", complaint}}, {x}, [](const Values& same) { return same; })[0];
}

Value norm_root(Value x, double order) {
  const auto root = [&](Value a) { return order == 2 ? sqrt(a) : pow(a, 1 / order); };
  const Value is_zero = equal(x, 0);
  const Value model = select(is_zero, 0, root(select(is_zero, 1, x)));
  return with_slope_of(root(x), model);
}

Value polar_angle(Value y, Value x) {
  const Value is_origin = equal(y, 0) & equal(x, 0);
  return with_slope_of(binary(BinaryOp::Atan2, y, x),
                       binary(BinaryOp::Atan2, select(is_origin, 0, y), select(is_origin, 1, x)));
}

Value limited(BinaryOp op, Value x, const Operand& limit) {
  const Value bound = limit.beside(x);
  const Value model = select(op == BinaryOp::Max ? x < bound : x > bound, bound, x);
  return with_slope_of(binary(op, x, bound), model);
}

Value without_slope(Value x) {
  return x.as<Composite>() && x.as<Composite>()->name == "with_slope_of" ? x.operand(0) : x;
}

Values with_stored_vjp(Graph& graph, const Values& operands, const RegionBuilder& definition,
                       const RegionBuilder& vjp) {
  const Region* forward = graph.make_region(types_of(operands), definition);
  const Region* backward = graph.make_region(types_of(joined(operands, forward->results)), vjp);
  return graph.add(Composite{"stored_vjp"}, operands, {forward, backward}).results();
}

bool has_stored_vjp(const Node& node) {
  return node.as<Composite>() && node.as<Composite>()->name == "stored_vjp";
}

}  // namespace ferrule::library
