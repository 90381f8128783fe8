#include "import/jax/jax.hpp"

#include "import/stablehlo/bytecode_parser.hpp"
#include "import/stablehlo/interface.hpp"
#include "import/stablehlo/jax_rules.hpp"
#include "import/stablehlo/needed_results.hpp"
#include "library/slopes.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::jax {
namespace {

using Names = std::vector<std::string>;

/// The module's own arguments and results come after any platform index and tokens.
Names last_of(Names names, size_t count) {
  if (names.size() < count) names.assign(count, "");
  return subrange(names, names.size() - count);
}

/// The module names the inputs that it keeps. A dropped one is named after the others of its argument, if
/// any.
Names input_paths(const Exported& exported, const Names& module_names) {
  const Names kept = last_of(module_names, exported.kept_inputs.size());
  Names paths(exported.inputs.size());
  std::map<std::string, std::string> roots;
  for (size_t k = 0; k < kept.size(); ++k) {
    if (kept[k].empty()) continue;
    paths[exported.kept_inputs[k]] = kept[k];
    roots.emplace(exported.inputs[exported.kept_inputs[k]].root,
                  kept[k].substr(0, kept[k].find_first_of("[.")));
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    const Leaf& leaf = exported.inputs[i];
    if (paths[i].empty()) paths[i] = roots.emplace(leaf.root, leaf.root).first->second + leaf.path;
  }
  return paths;
}

Names output_paths(const Exported& exported, const Names& module_names) {
  Names paths = last_of(module_names, exported.outputs.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) paths[i] = exported.outputs[i].root + exported.outputs[i].path;
  }
  return paths;
}

/// Gives a result the shape in the export's own words, which may be simpler than ours.
ir::Value as_exported(ir::Value result, const ir::Shape& shape, const std::vector<ir::Size>& sizes) {
  for (const ir::Size& extent : shape) {
    for (const ir::Size& variable : extent.variables()) {
      if (!contains(sizes, variable)) return result;  // A constant input fixed it.
    }
  }
  return ir::with_shape(result, shape);
}

ir::Values lower_module(const Exported& exported, const stablehlo::Module& module, ir::Function& function,
                        const ir::Values& inputs, const Options& options) {
  const ir::Values arguments = stablehlo::with_platform_index(*function.graph, module, exported.platforms,
                                                              pick(inputs, exported.kept_inputs));
  ir::Values results =
      stablehlo::lower_call(module, module.entry, function, arguments, stablehlo::ops_for(options));
  if (results.size() != exported.outputs.size()) {
    fail("the export lists {} output(s), but its module gives {}; export the model again",
         exported.outputs.size(), results.size());
  }
  const std::vector<ir::Size> sizes = ir::signature_of(function).sizes;
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = as_exported(results[i], exported.outputs[i].type.shape, sizes);
  return results;
}

/// JAX's cotangent of an integer is an array of a type of its own, which says nothing.
ir::Value as_cotangent(ir::Value x, const ir::Type& type) {
  if (is_float(type.element) || is_complex(type.element)) return ir::with_shape(x, type.shape);
  return ir::full(x.graph(), type, 0);
}

/// For derivatives, with the stored VJP if there is one, and that with its own.
ir::Values lower_with_rules(const Exported& exported, const stablehlo::Module& module, ir::Function& function,
                            const ir::Values& inputs, const Options& options) {
  const auto definition = [&](const ir::Values& x) {
    return lower_module(exported, module, function, x, options);
  };
  if (!options.for_derivatives || !exported.vjp) return definition(inputs);
  const Exported& vjp = *exported.vjp;
  return library::with_stored_vjp(*function.graph, inputs, definition, [&](ir::Values x) {
    if (vjp.inputs.size() != x.size() || vjp.outputs.size() != inputs.size())
      fail("the stored VJP does not suit the function; export the model again");
    for (size_t i = inputs.size(); i < x.size(); ++i) {
      // The words of a PRNG key have one cotangent between them.
      x[i] = as_cotangent(x[i],
                          {vjp.inputs[i].type.element, subrange(x[i].shape(), 0, vjp.inputs[i].type.rank())});
    }
    ir::Values cotangents =
        lower_with_rules(vjp, stablehlo::parse_bytecode(vjp.module), function, x, options);
    for (size_t i = 0; i < inputs.size(); ++i) cotangents[i] = as_cotangent(cotangents[i], inputs[i].type());
    return cotangents;
  });
}

}  // namespace

ir::Function lower_export(Exported exported, const Options& options) {
  stablehlo::Module module = stablehlo::parse_bytecode(exported.module);
  const stablehlo::ModuleFunction& main = module.function(module.entry);
  const size_t count = exported.inputs.size();
  const Names names = stablehlo::readable_names(
      input_paths(exported, stablehlo::argument_paths(module, main)), count, "input");
  std::vector<ir::Port> inputs;
  for (size_t i = 0; i < count; ++i) inputs.push_back({names[i], exported.inputs[i].type});

  ir::Function function;
  Names outputs =
      stablehlo::readable_names(output_paths(exported, main.result_names), exported.outputs.size(), "result");
  // A stored VJP takes a cotangent for every output.
  if (options.needs_output && !(options.for_derivatives && exported.vjp)) {
    const std::vector<int> kept = keep_needed_results(module, module.entry, outputs, options);
    outputs = pick(outputs, kept);
    exported.outputs = pick(exported.outputs, kept);
  }
  function.graph->set_results(lower_with_rules(exported, module, function,
                                               stablehlo::add_inputs(function, inputs, options), options));
  function.output_names = outputs;
  return function;
}

Model read_export(std::string_view bytes, const Options& options) {
  Exported exported = decode_export(bytes);
  Model model{.format = "JAX export", .is_for_xla = true};
  if (!exported.vjp) model.derivative_note = stablehlo::kLostRulesNote;
  model.functions.push_back(lower_export(std::move(exported), options));
  return model;
}

}  // namespace ferrule::import::jax
