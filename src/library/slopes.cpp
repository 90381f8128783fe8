#include "library/slopes.hpp"

#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

Value with_slope_of(Value value, Value model) {
  if (!is_float(value.element()) && !is_complex(value.element())) return value;
  return composite("with_slope_of", {}, {value, with_shape(model, value.shape())},
                   [](const Values& x) { return Values{x[0]}; })[0];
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
