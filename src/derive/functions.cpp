#include "derive/functions.hpp"

#include <map>
#include <set>

#include "derive/batch.hpp"
#include "derive/kinds.hpp"
#include "derive/library_rules.hpp"
#include "derive/limited_loops.hpp"
#include "derive/transpose.hpp"
#include "ir/rewriter.hpp"
#include "ir/signature.hpp"
#include "library/slopes.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "optimize/preparation.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;
using Names = std::vector<std::string>;

/// Simplified, so that counted loops show as such, and with no Composite but those that have rules.
Function prepared(const Function& function) {
  return optimize::simplify(optimize::inline_composites(function, [](const Node& node) {
    return find_rule(node) != nullptr || library::has_stored_vjp(node);
  }));
}

[[noreturn]] void refuse_found_extent(const Function& function, const Findings::Extent& found) {
  fail(
      "the shape of the output '{}' depends on the data, which neither derivatives nor --batch allow; return "
      "a masked array of a fixed shape instead",
      function.output_names[found.output]);
}

/// Copies a function into another graph, as a trace that takes its inputs and then some of its weights.
class Tracer : public Rewriter {
 public:
  const Region& trace(Graph& graph, const Function& function, const std::vector<Weight>& weights = {}) {
    set_graph(graph);
    const Values& inputs = function.body().parameters;
    const auto types =
        joined(types_of(inputs), map_each(weights, [](const Weight& w) { return type_of(w.value); }));
    return *graph.make_region(types, [&](const Values& x) {
      for (size_t i = 0; i < weights.size(); ++i) lifted_[weights[i].name] = x[inputs.size() + i];
      return inline_region(function.body(), subrange(x, 0, inputs.size()));
    });
  }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    const auto found = node.as<Weight>() ? lifted_.find(node.as<Weight>()->name) : lifted_.end();
    return found == lifted_.end() ? copy(node, operands) : Values{found->second};
  }

  std::map<std::string, Value> lifted_;
};

/// Builds one derivative, with its signature.
class DerivativeBuilder {
 public:
  /// `source` is `original` as the transformations want it.
  DerivativeBuilder(const Function& original, const Function& source, Kind kind, const Request& request)
      : source_(source), kind_(kind), request_(request) {
    result_.name = name_of(kind, source.name);
    for (const Port& input : signature_of(source).inputs)
      arguments_.push_back(result_.add_input(input.name, input.type));
    for (const std::string& name : joined(source.input_names, source.output_names)) names_.claim(name);
    weights_ = find_weights(original, request.wrt);
    for (const Weight& weight : weights_) arguments_.push_back(result_.graph->add(weight).result());
    const Names arguments = joined(source.input_names, map_each(weights_, std::mem_fn(&Weight::name)));
    std::map<std::string, int> positions;
    for (int i = 0; i < arguments.size(); ++i) positions.emplace(arguments[i], i);
    wrt_ = map_each(request.wrt, [&](const std::string& name) { return positions.at(name); });
    outputs_ = positions_where(source.body().results, [](Value y) { return is_inexact(y.element()); });
    output_names_ = pick(source.output_names, outputs_);
    if (outputs_.empty()) fail("no output holds floats, so there is nothing to differentiate");
    for (const Findings::Extent& found : source.findings.extents) {
      if (contains(outputs_, found.output)) refuse_found_extent(source, found);
    }
  }

  Function build() {
    Graph& graph = *result_.graph;
    const Point point{graph, Tracer().trace(graph, source_, weights_), arguments_, wrt_, outputs_};
    const auto [derived, names] = derive(point);
    result_.findings = source_.findings;
    const size_t own_count = derived.results.size() - result_.findings.output_count();
    for (size_t i = 0; i < own_count; ++i) result_.add_output(source_.output_names[i], derived.results[i]);
    for (size_t i = 0; i < names.size(); ++i)
      result_.add_output(names_.claim(names[i]), derived.derivatives.at(i));
    for (size_t i = own_count; i < derived.results.size(); ++i)
      result_.add_output(source_.output_names[i], derived.results[i]);
    check_no_tangent_is_missing(
        optimize::remove_dead_code(optimize::inline_composites(result_, is_missing)).body());
    return optimize::remove_dead_code(result_);
  }

 private:
  static Names suffixed(const Names& names, std::string_view suffix) {
    return map_each(names, [&](const std::string& name) { return fmt::format("{}_{}", name, suffix); });
  }

  /// "dy_dx" for each pair.
  Names block_names(const Names& numerators, std::string_view order) const {
    Names names;
    for (const std::string& numerator : numerators) {
      for (const std::string& variable : request_.wrt)
        names.push_back(fmt::format("{}d{}_d{}", order, numerator, variable));
    }
    return names;
  }

  Values add_inputs(const Values& like, const Names& names) {
    Values inputs;
    for (size_t i = 0; i < like.size(); ++i)
      inputs.push_back(result_.add_input(names_.claim(names[i]), like[i].type()));
    return inputs;
  }

  std::pair<Derived, Names> derive(const Point& point) {
    const auto tangents = [&] { return add_inputs(point.variables(), suffixed(request_.wrt, "tangent")); };
    const auto per_output = [&](std::string_view role) {
      return add_inputs(point.values(), suffixed(output_names_, role));
    };
    if (kind_ == Kind::Jvp) return {jvp(point, tangents()), suffixed(output_names_, "tangent")};
    if (kind_ == Kind::Vjp) return {vjp(point, per_output("cotangent")), suffixed(request_.wrt, "cotangent")};
    const Rows rows =
        check_arrays(joined(point.variables(), point.values()), joined(request_.wrt, output_names_));
    if (kind_ == Kind::Jacobian || kind_ == Kind::BatchJacobian)
      return {jacobian(point, rows), block_names(output_names_, "")};
    const Values weights = per_output("weight");
    if (kind_ == Kind::Hvp) return {hvp(point, weights, tangents()), suffixed(request_.wrt, "hvp")};
    return {hessian(point, weights, rows), block_names(request_.wrt, "d2_")};
  }

  /// The variables, then the outputs.
  Rows check_arrays(const Values& arrays, const Names& names) const {
    const bool has_rows = kind_ == Kind::BatchJacobian || kind_ == Kind::BatchHessian;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (is_complex(arrays[i].element())) {
        fail(
            "'{}' is complex, and only jvp and vjp take complex arrays; pass its real and imaginary parts "
            "instead",
            names[i]);
      }
      const Value output = arrays[wrt_.size()];
      if (has_rows &&
          (arrays[i].rank() == 0 || output.rank() == 0 || arrays[i].extent(0) != output.extent(0))) {
        fail(
            "it needs the same rows along the first axis of every output and --wrt array, but '{}' is {}{}; "
            "name "
            "only arrays with rows in --wrt, map the model over rows with --batch, or derive without "
            "'batch_'",
            names[i], to_string(arrays[i].type()),
            i == wrt_.size() ? ""
                             : fmt::format(" and '{}' is {}", names[wrt_.size()], to_string(output.type())));
      }
    }
    if (!has_rows) return Rows::None;
    const auto is_mapped = [&](int position) { return contains(request_.batched_inputs, position); };
    return std::ranges::all_of(wrt_, is_mapped) ? Rows::Independent : Rows::Unproved;
  }

  const Function& source_;
  Kind kind_;
  const Request& request_;
  Function result_;
  UniqueNames names_;
  Values arguments_;  ///< The inputs, then the weights that are variables.
  std::vector<Weight> weights_;
  std::vector<int> wrt_;
  std::vector<int> outputs_;
  Names output_names_;
};

}  // namespace

const Names& kind_names() {
  static const Names kNames{"jvp", "vjp", "jacobian", "batch_jacobian", "hessian", "batch_hessian", "hvp"};
  return kNames;
}

std::vector<Kind> find_kinds(const Names& names) {
  std::vector<Kind> kinds;
  for (const std::string& name : names) {
    if (!contains(kind_names(), name))
      fail("'{}' is no kind of derivative; the kinds are: {}", name, fmt::join(kind_names(), ", "));
    const auto kind = static_cast<Kind>(std::ranges::find(kind_names(), name) - kind_names().begin());
    if (!contains(kinds, kind)) kinds.push_back(kind);
  }
  return kinds;
}

std::string name_of(Kind kind, const std::string& function) {
  return (function == "main" ? "" : function + "_") + kind_names()[static_cast<int>(kind)];
}

std::vector<Weight> find_weights(const Function& function, const Names& names) {
  const std::set<std::string> inputs(function.input_names.begin(), function.input_names.end());
  std::map<std::string, Weight> stored;
  for (const Weight& weight : optimize::weights_in(function.body())) stored.emplace(weight.name, weight);
  std::vector<Weight> weights;
  for (const std::string& name : names) {
    if (!inputs.contains(name)) weights.push_back(stored.at(name));
  }
  return weights;
}

Function with_weights_as_inputs(const Function& function, const std::vector<Weight>& weights) {
  Function result{function.name, std::make_unique<Graph>(), {}, function.output_names, function.findings};
  for (const Port& input : signature_of(function).inputs) result.add_input(input.name, input.type);
  for (const Weight& weight : weights) result.add_input(weight.name, type_of(weight.value));
  const Region& body = Tracer().trace(*result.graph, optimize::inline_composites(function), weights);
  result.graph->set_results(call(body, result.body().parameters));
  return result;
}

Function batched(const Function& function, const std::vector<int>& inputs) {
  if (!function.findings.extents.empty()) refuse_found_extent(function, function.findings.extents[0]);
  const Signature signature = signature_of(function);
  UniqueNames sizes;
  for (const Size& size : signature.sizes) sizes.claim(size.name());
  Function result{function.name, std::make_unique<Graph>(), {}, function.output_names, function.findings};
  const Batch batch{*result.graph, Size::variable(sizes.claim("batch"))};
  std::vector<Batched> arguments;
  for (const auto& [name, type] : signature.inputs) {
    const int axis = contains(inputs, arguments.size()) ? 0 : -1;
    arguments.push_back({result.add_input(name, {type.element, batch.widened(type.shape, axis)}), axis});
  }
  const Region& body = Tracer().trace(batch.graph, prepared(function));
  Values results = batch.at(batch.map(body, arguments), 0);
  // A constraint that fails for any member fails the call.
  if (!function.findings.constraints.empty())
    results.back() = maximum(reduce(BinaryOp::Max, results.back(), {0}), -1);
  batch.graph.set_results(results);
  return result;
}

Function derivative(const Function& function, Kind kind, const Request& request) {
  const auto build = [&](const Function& source) {
    if (request.batched_inputs.empty()) return DerivativeBuilder(function, source, kind, request).build();
    return DerivativeBuilder(function, prepared(batched(source, request.batched_inputs)), kind, request)
        .build();
  };
  try {
    // Each form of the loops is slower than the one before, and lets reverse mode through more of them.
    Function source = prepared(function);
    try {
      return build(source);
    } catch (const NotTransposable&) {
      source = optimize::simplify(optimize::count_bounded_loops(source));
    }
    try {
      return build(source);
    } catch (const NotTransposable&) {
      if (request.most_turns <= 0) throw;
    }
    return build(optimize::simplify(limit_loops(source, request.most_turns)));
  } catch (Error& error) {
    add_place(error, name_of(kind, function.name));
    throw;
  }
}

}  // namespace ferrule::derive
