#include "ir/rewriter.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {

Function Rewriter::run(const Function& function) {
  Function result{function.name, std::make_unique<Graph>(), function.input_names, function.output_names,
                  function.findings};
  set_graph(*result.graph);
  mapping_.reserve(function.graph->node_count());
  const Values inputs = map_each(function.body().parameters, [&](Value input) {
    return graph().add_parameter(rewrite_type(input.type()));
  });
  graph().set_results(inline_region(function.body(), inputs));
  return result;
}

Values Rewriter::copy(const Node& node, const Values& operands) {
  auto regions = map_each(node.regions, [&](const Region* region) { return copy_region(*region); });
  Op op = map_sizes(node.op, [&](const Size& size) { return rewrite_size(size); });
  return graph().add(std::move(op), operands, std::move(regions)).results();
}

Values Rewriter::inline_region(const Region& region, const Values& arguments) {
  FERRULE_CHECK(arguments.size() == region.parameters.size());
  for (int i = 0; i < arguments.size(); ++i) map(region.parameters[i], arguments[i]);
  for (const Node* node : region.nodes) visit(*node);
  return mapped(region.results);
}

void Rewriter::visit(const Node& node) {
  graph().set_origin(node.origin);
  try {
    const Values results = rewrite(node, mapped(node.operands));
    FERRULE_CHECK(results.size() == node.types.size());
    for (int i = 0; i < results.size(); ++i) map(node.result(i), results[i]);
  } catch (Error& error) {
    if (node.origin && node.regions.empty()) add_place(error, *node.origin);
    throw;
  }
}

const Region* Rewriter::copy_region(const Region& region) {
  const auto types =
      map_each(region.parameters, [&](Value parameter) { return rewrite_type(parameter.type()); });
  return graph().make_region(types,
                             [&](const Values& parameters) { return inline_region(region, parameters); });
}

Type Rewriter::rewrite_type(const Type& type) {
  return {type.element, map_each(type.shape, [&](const Size& size) { return rewrite_size(size); })};
}

Values Rewriter::mapped(const Values& old_values) const {
  return map_each(old_values, [&](Value value) { return mapped(value); });
}

}  // namespace ferrule::ir
