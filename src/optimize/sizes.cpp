// The passes that give size variables values.
#include <set>

#include "ir/builder.hpp"
#include "ir/signature.hpp"
#include "optimize/body_copier.hpp"
#include "optimize/optimize.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// For shapes that are equal whenever this point is reached, so with no Require.
Value cast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add(Reshape{shape}, {x}).result();
}

bool is_empty(const Type& type) { return contains(type.shape, 0); }

Value zeros(Graph& graph, const Type& type) {
  const Shape shape = map_each(type.shape, [](const Size& e) { return e.bounds().high < 0 ? 0 : e; });
  return graph.add(Broadcast{shape, {}}, {scalar(graph, type.element, 0)}).result();
}

class Substituter : public BodyCopier {
 public:
  explicit Substituter(SizeBindings bindings) : bindings_(std::move(bindings)) {}

  /// A constraint of `region` that no longer holds in any call.
  std::optional<Require> broken_constraint(const Region& region) {
    for (const Node* node : region.nodes) {
      if (!node->as<Require>()) continue;
      auto op = std::get<Require>(map_sizes(node->op, [&](const Size& size) { return rewrite_size(size); }));
      if (op.condition == 0) return op;
    }
    return std::nullopt;
  }

  /// Copies the body of `function` to the cursor of `target`, under the shapes of the original.
  Values copy_as_case(Graph& target, const Function& function, const Values& inputs) {
    const Region& body = function.body();
    Values results = copy_body(
        target, function, map_each(inputs, [&](Value x) { return cast(x, rewrite_type(x.type()).shape); }));
    for (int i = 0; i < results.size(); ++i) results[i] = cast(results[i], body.results[i].shape());
    return results;
  }

  bool gives_nothing(const Function& function) {
    return std::ranges::all_of(function.body().results,
                               [&](Value result) { return is_empty(rewrite_type(result.type())); });
  }

 private:
  Size rewrite_size(const Size& size) override { return size.substitute(bindings_); }

  Values zeros_for(const Values& old_values) {
    return map_each(old_values, [&](Value value) { return zeros(graph(), rewrite_type(value.type())); });
  }

  /// The nodes of a region that always fails need not even have valid shapes any more.
  Values inline_region(const Region& region, const Values& arguments) override {
    const std::optional<Require> broken = broken_constraint(region);
    if (!broken) return Rewriter::inline_region(region, arguments);
    graph().add(*broken);
    return zeros_for(region.results);
  }

  Values rewrite(const Node& node, const Values& operands) override {
    // With nothing to read or write, a window no longer has to fit.
    if (node.as<Gather>() && is_empty(rewrite_type(node.types[0]))) return zeros_for(node.results());
    if (node.as<Scatter>() && is_empty(operands[1].type())) return {operands[0]};
    Values results = copy(node, operands);
    // Substituting before and after a shape rule can give two forms of one size.
    for (int i = 0; i < results.size(); ++i) results[i] = cast(results[i], rewrite_type(node.types[i]).shape);
    return results;
  }

  SizeBindings bindings_;
};

Size variable_named(const Function& function, const std::string& name) {
  const std::vector<Size> variables = signature_of(function).sizes;
  const auto names = map_each(variables, [](const Size& variable) { return variable.name(); });
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return variables[found - names.begin()];
  if (names.empty()) fail("there is no size called '{}': all sizes of '{}' are fixed", name, function.name);
  fail("there is no size called '{}'; the sizes of '{}' are: {}", name, function.name,
       fmt::join(names, ", "));
}

void check_range(const Size& variable, int64_t value, int64_t lowest) {
  if (value < lowest || value > variable.bounds().high) {
    fail("the size '{}' must be from {} to {}, not {}", variable.name(), variable.bounds().low,
         variable.bounds().high, value);
  }
}

struct Case {
  SizeBindings bindings;
  Size applies = 1;
};

std::vector<Case> cases_of(const Function& function,
                           const std::map<std::string, std::vector<int64_t>>& sizes) {
  std::vector<Case> cases(1);
  for (const auto& [name, values] : sizes) {
    const Size variable = variable_named(function, name);
    std::vector<Case> extended;
    for (const int64_t value : std::set(values.begin(), values.end())) {
      check_range(variable, value, 0);
      if (value < variable.bounds().low) continue;
      for (Case next : cases) {
        next.bindings[name] = value;
        next.applies = min(next.applies, equals(variable, value));
        extended.push_back(std::move(next));
      }
    }
    cases = std::move(extended);
  }
  std::erase_if(cases, [&](const Case& candidate) {
    return candidate.bindings.empty() || Substituter(candidate.bindings).broken_constraint(function.body());
  });
  return cases;
}

/// A function with the names and inputs of `function`, and no body yet.
Function with_inputs_of(const Function& function, const SizeBindings& bindings) {
  Function result{function.name, std::make_unique<Graph>(), function.input_names, function.output_names,
                  function.findings};
  for (const Value input : function.body().parameters) {
    result.graph->add_parameter({input.element(), substitute(input.shape(), bindings)});
  }
  return result;
}

}  // namespace

bool depends_on_sizes(const Function& function) {
  const auto may_fall_away = [](const Node& node) {
    return node.as<Require>() || (node.as<Gather>() && is_empty(node.types[0])) ||
           (node.as<Scatter>() && is_empty(node.operands[1].type()));
  };
  return !signature_of(function).sizes.empty() || Substituter({}).gives_nothing(function) ||
         find_node(function.body(), may_fall_away) != nullptr;
}

Function fix_sizes(const Function& function, const std::map<std::string, int64_t>& sizes) {
  for (const auto& [name, value] : sizes) check_range(variable_named(function, name), value, 0);
  const SizeBindings bindings(sizes.begin(), sizes.end());
  Substituter substituter(bindings);
  if (substituter.gives_nothing(function)) {  // Such a call succeeds before any check.
    Function result = with_inputs_of(function, bindings);
    result.graph->set_results(map_each(function.body().results, [&](Value output) {
      return zeros(*result.graph, {output.element(), substitute(output.shape(), bindings)});
    }));
    return result;
  }
  for (const auto& [name, value] : sizes) {
    const Size variable = variable_named(function, name);
    check_range(variable, value, variable.bounds().low);
  }
  if (const auto broken = substituter.broken_constraint(function.body()))
    fail("{}", failure_message(*broken));
  return substituter.run(function);
}

Function specialize_sizes(const Function& function,
                          const std::map<std::string, std::vector<int64_t>>& sizes) {
  std::vector<Case> cases = cases_of(function, sizes);
  if (cases.empty()) return Substituter({}).run(function);
  Function result = with_inputs_of(function, {});
  Graph& graph = *result.graph;
  for (const Node* node : function.body().nodes) {
    if (node->as<Require>()) graph.add(node->op);
  }
  Size index = -1;  // Out of range, which chooses the last case.
  for (int k = 0; k < cases.size(); ++k) index += cases[k].applies * (k + 1);
  const Value chosen = size_value(graph, index);
  cases.emplace_back();
  const auto regions = map_each(cases, [&](const Case& next) {
    return graph.make_region({}, [&](const Values& /*none*/) {
      return Substituter(next.bindings).copy_as_case(graph, function, result.body().parameters);
    });
  });
  graph.set_results(graph.add(Branch{}, {chosen}, regions).results());
  return result;
}

}  // namespace ferrule::optimize
