// Branches, loops and assertions.
#include "import/draft.hpp"
#include "import/torch/operators.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

Values read_all(const Handles& handles) {
  return map_each(handles, [](const Handle& handle) {
    if (!handle) fail("a branch or a loop takes or gives None");
    return handle.read();
  });
}

const torch::Graph& graph_at(Node& node, int position) {
  if (!node.argument(position).graph) fail("its argument {} must be a graph", position);
  return *node.argument(position).graph;
}

/// Each argument gets a storage of its own, since these graphs may not change their inputs.
Values call(Node& node, int position, const Values& arguments) {
  return read_all(lower_graph(node.scope().context, graph_at(node, position),
                              map_each(arguments, [](Value x) { return Handle(x); })));
}

Value truth(Value x) { return convert(reshape(x, {}), ElementType::Bool); }

Values cond(Node& node) {
  node.ignore({1, 2});
  const Value condition = truth(node.tensor(0));
  const Values operands = node.tensors(3);
  const std::optional<Shape> known = node.known().sizes(condition);
  if (known && known->front().is_constant()) return call(node, known->front() == 0 ? 2 : 1, operands);
  const Draft if_true(node.graph(), {}, [&](const Values&) { return call(node, 1, operands); });
  const Draft if_false(node.graph(), {}, [&](const Values&) { return call(node, 2, operands); });
  if (!std::ranges::equal(if_true.results(), if_false.results(), {}, &Value::rank, &Value::rank))
    fail("its branches give results of different rank");
  return choose(condition, known ? std::optional(known->front()) : std::nullopt, if_true, if_false);
}

Values loop(Node& node) {
  const Values fixed = node.tensors(3);
  const auto goes_on = [&](const Values& state) {
    const Values results = call(node, 0, joined(state, fixed));
    if (results.size() != 1) fail("its condition must give one result");
    return truth(results[0]);
  };
  return while_loop(node.tensors(2), goes_on,
                    [&](const Values& state) { return call(node, 1, joined(state, fixed)); });
}

Values scan_over(Node& node, const Values& state, int inputs_position) {
  const Values fixed = node.tensors(inputs_position + 1);
  return scan_first_axis(state, node.tensors(inputs_position),
                         [&](const Values& given) { return call(node, 0, joined(given, fixed)); });
}

/// A `with` block: its graph follows the settings, and the graph's arguments follow that.
Handles block(Node& node, int settings) {
  Handles arguments;
  for (int i = 0; i < node.call().arguments.size(); ++i) {
    if (node.has(i) && i > settings) arguments.push_back(node.handle(i));
  }
  return lower_graph(node.scope().context, graph_at(node, settings), arguments);
}

Handles gradient_block(Node& node) {
  Handles results = block(node, 1);
  for (Handle& result : results) {
    if (result && !node.flag(0)) result = result.alias(library::with_no_slope(result.read()));
  }
  return results;
}

Values no_result(Node& node) {
  for (int i = 0; i < node.call().arguments.size(); ++i) node.ignore({i});
  return {};
}

/// A decomposed program threads a token through the checks that it must not reorder.
Value with_effects(Node& node) {
  if (node.argument(1).text.find("_linalg_check_errors") == std::string::npos &&
      node.argument(1).text.find("_assert") == std::string::npos) {
    fail("{} has side effects; export the model without it", node.argument(1).text);
  }
  no_result(node);
  return full(node.graph(), {ElementType::F32, {0}}, 0);
}

/// An assertion about sizes is checked; one about other data is not.
Values assertion(Node& node) {
  const std::optional<Size> holds = node.try_size(0);
  if (holds && !contains(node.scope().context.needless_conditions, *holds))
    require(node.graph(), *holds, node.has(1) ? node.argument(1).text : "an assertion fails");
  return no_result(node);
}

}  // namespace

OperatorTable control_operators() {
  return {
      {"higher_order.cond", cond},
      {"higher_order.while_loop", loop},
      {"higher_order.scan", [](Node& node) { return scan_over(node, node.tensors(1), 2); }},
      {"higher_order.map_impl", [](Node& node) { return scan_over(node, {}, 1); }},
      {"higher_order.wrap_with_set_grad_enabled", gradient_block},
      {"higher_order.wrap_with_autocast", [](Node& node) { return block(node, 4); }},
      {"higher_order.with_effects", with_effects},
      {"_assert_scalar", assertion},
      {"_assert_async _assert_tensor_metadata _linalg_check_errors sym_constrain_range "
       "sym_constrain_range_for_size",
       no_result},
  };
}

}  // namespace ferrule::import::torch
