// Walks a graph and hands each call to its operator's lowering.
#include <sstream>

#include "import/torch/advice.hpp"
#include "import/torch/expressions.hpp"
#include "import/torch/operators.hpp"

namespace ferrule::import::torch {
namespace {

using ir::Value;

struct Match {
  const Lowering* lower = nullptr;
  bool is_in_place = false;
};

Match find_operator(const std::string& target) {
  const auto find = [](const std::string& name) {
    return all_operators().contains(name) ? &all_operators().at(name) : nullptr;
  };
  if (!target.starts_with("aten.")) return {find(target)};
  const size_t dot = std::min(target.find('.', 5), target.size());
  std::string name = target.substr(5, dot - 5);
  const auto either = [&] {
    return find(name + target.substr(dot)) ? find(name + target.substr(dot)) : find(name);
  };
  if (either()) return {either()};
  if (name.starts_with("__i")) {
    name.erase(2, 1);
  } else if (name.ends_with('_')) {
    name.pop_back();
  }
  return {either(), true};
}

void list_unsupported(const Graph& graph, bool is_decomposed, UnsupportedList& unsupported) {
  for (const Call& call : graph.calls) {
    if (!is_supported(call)) unsupported.add(call.target, call.place, way_around(call.target, is_decomposed));
    for (const auto& [name, argument] : call.arguments) {
      if (argument.graph) list_unsupported(*argument.graph, is_decomposed, unsupported);
    }
  }
}

/// `x` in the declared type. Its fixed extents are checked, and so is the lowering that made it.
Value as_declared(Value x, const TensorMeta& meta) {
  x = cast(x, meta.element());
  if (meta.sizes.empty()) return reshape(x, {});
  ir::Shape shape = x.shape();
  shape.resize(meta.sizes.size(), 1);
  for (size_t k = 0; k < shape.size(); ++k) {
    if (meta.sizes[k].expression.empty()) shape[k] = meta.sizes[k].example;
  }
  return with_shape(x, shape);
}

/// Once the declared shapes no longer hold, `x` keeps its own.
Value as_result(const Node& node, Value x, const TensorMeta& meta) {
  if (!node.scope().context.has_other_ranks) return as_declared(x, meta);
  return cast(node.has_lent_axis() && x.shape() == ir::Shape{1} ? reshape(x, {}) : x, meta.element());
}

/// Sizes that pass through floats are lost to the known values, but the export has their formula.
Value as_declared_number(const Scope& scope, Value x, const std::string& name) {
  const auto declared = scope.graph.integers.find(name);
  if (declared == scope.graph.integers.end() || scope.context.known.sizes(x)) return x;
  const auto size = parse_size(declared->second.expression, scope.context.lookup(), &x.graph());
  return size ? size_value(x.graph(), *size) : x;
}

/// An op whose results have no elements computes nothing, so no lowering has to allow for that.
bool binds_empty_results(Scope& scope, const Call& call) {
  const auto is_empty = [&](const Argument& output) {
    if (output.kind != Argument::Kind::Tensor) return false;
    const std::vector<Extent>& sizes = scope.meta_of(output).sizes;
    return contains(sizes, Extent{0}) &&
           std::ranges::all_of(sizes, [](const Extent& size) { return size.expression.empty(); });
  };
  if (!call.target.starts_with("aten.") || call.outputs.empty() ||
      !std::ranges::all_of(call.outputs, is_empty))
    return false;
  for (const Argument& output : call.outputs) {
    const TensorMeta& meta = scope.meta_of(output);
    const ir::Shape shape = map_each(meta.sizes, [](const Extent& size) { return ir::Size(size.example); });
    scope.handles[output.text] = Handle(full(*scope.context.function.graph, {meta.element(), shape}, 0));
  }
  return true;
}

void lower_call(Scope& scope, const Call& call) {
  if (binds_empty_results(scope, call)) return;
  Node node(scope, call);
  const Match match = find_operator(call.target);
  Handles results = (*match.lower)(node).handles;
  // Attention's gradients have an `out` too, which they only read.
  const bool has_destination = node.has("out") && !call.target.ends_with(".default");
  if ((match.is_in_place || has_destination) && !results.empty()) {
    const Handle target = node.handle(match.is_in_place ? Key(0) : Key("out"));
    // Ops such as `unsqueeze_` change how a tensor is viewed; later nodes use their result.
    if (!results[0].shares_storage(target)) {
      target.write(results[0].read());
      results[0] = target;
    }
  }
  node.check_arguments_were_read();
  scope.twins.settle();
  for (size_t i = 0; i < std::min(results.size(), call.outputs.size()); ++i) {
    const Argument& output = call.outputs[i];
    if (!node.has_output(i) || !results[i]) continue;
    const Value made = results[i].read();
    const Value x =
        output.kind == Argument::Kind::Tensor
            ? as_result(node, made, scope.meta_of(output))
            : as_declared_number(scope, convert(reshape(made, {}), node.result_type(i)), output.text);
    scope.handles[output.text] = results[i].is_shared() ? results[i].alias(x) : Handle(x);
  }
}

}  // namespace

const std::map<std::string, Lowering>& all_operators() {
  static const auto kOperators = [] {
    std::map<std::string, Lowering> operators;
    for (const auto family :
         {elementwise_operators, activation_operators, creation_operators,    view_operators,
          arranging_operators,   indexing_operators,   reduction_operators,   product_operators,
          window_operators,      image_operators,      norm_operators,        layer_operators,
          loss_operators,        signal_operators,     control_operators,     special_operators,
          statistics_operators,  solving_operators,    spectral_operators,    gradient_operators,
          detection_operators,   counting_operators,   random_operators,      listing_operators,
          calculus_operators,    margin_operators,     quantization_operators}) {
      for (const Operator& row : family()) {
        std::istringstream names{std::string(row.names)};
        for (std::string name; names >> name;) FERRULE_CHECK(operators.emplace(name, row.lower).second);
      }
    }
    return operators;
  }();
  return kOperators;
}

bool is_supported(const Call& call) { return find_operator(call.target).lower != nullptr; }

void check_supported(const Program& program) {
  UnsupportedList unsupported;
  list_unsupported(program.graph, program.is_decomposed, unsupported);
  unsupported.throw_if_any();
}

Handles lower_graph(Context& context, const Graph& graph, const Handles& inputs) {
  if (inputs.size() != graph.inputs.size())
    fail("its graph takes {} input(s), but gets {}", graph.inputs.size(), inputs.size());
  Scope scope{context, graph};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph.inputs[i].is_named() && inputs[i]) scope.handles[graph.inputs[i].text] = inputs[i];
  }
  for (const Call& call : graph.calls) {
    context.function.graph->set_origin(call.place);
    try {
      lower_call(scope, call);
    } catch (Error& error) {
      add_place(error, call.place);
      throw;
    }
  }
  return map_each(graph.outputs, [&](const Argument& output) { return scope.handle_of(output); });
}

Results as_views(Node& node, const Results& results) {
  return map_each(results.handles, [&](const Handle& result) { return node.handle(0).alias(result.read()); });
}

}  // namespace ferrule::import::torch
