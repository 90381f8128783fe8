#include "driver/derive_pass.hpp"

#include "derive/casadi.hpp"
#include "derive/functions.hpp"
#include "derive/precision.hpp"
#include "derive/regions.hpp"
#include "driver/port_names.hpp"
#include "driver/residents.hpp"
#include "optimize/optimize.hpp"
#include "optimize/preparation.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using Names = std::vector<std::string>;
using Ports = std::vector<ir::Port>;

Names names_of(const Ports& ports) { return map_each(ports, std::mem_fn(&ir::Port::name)); }

Ports weights_of(const ir::Function& function) {
  return map_each(optimize::weights_in(function.body()),
                  [](const ir::Weight& weight) { return ir::Port{weight.name, ir::type_of(weight.value)}; });
}

std::vector<int> find_batched_inputs(const ir::Function& function, const Names& patterns) {
  const PortIndex inputs(signature_of(function).inputs);
  std::vector<int> positions;
  for (const std::string& pattern : patterns) {
    const std::vector<int> found = inputs.find(pattern);
    if (found.empty())
      fail("--batch: there is no input '{}'; the inputs are: {}", pattern, some_of(inputs.names()));
    positions = joined(std::move(positions), found);
  }
  return positions;
}

std::optional<ElementType> find_precision(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name != "f32" && name != "f64") fail("'{}' is no precision; choose f32 or f64", name);
  return name == "f32" ? ElementType::F32 : ElementType::F64;
}

derive::CasadiFunctions casadi_functions(const ir::Function& function, const Job& job) {
  std::map<std::string, int64_t> values;
  for (const ir::Size& size : signature_of(function).sizes) {
    const auto given = job.dims.find(size.name());
    if (given == job.dims.end() || given->second.size() != 1)
      fail("--casadi needs fixed sizes; give one value with --dim {}=N", size.name());
    values[size.name()] = given->second[0];
  }
  return derive::for_casadi(optimize::fix_sizes(function, values), job.max_iterations);
}

void transform_functions(Program& program, const Job& job) {
  if (job.derive.empty() && !job.wrt.empty()) fail("--wrt has no effect alone; add --derive");
  const std::optional<ElementType> precision = find_precision(job.precision);
  const std::optional<ElementType> io = find_precision(job.io);
  const std::vector<derive::Kind> kinds = derive::find_kinds(job.derive);
  std::vector<ir::Function> derivatives;
  derive::CasadiFunctions for_casadi;
  for (ir::Function& function : program.functions) {
    if (precision) function = derive::with_precision(function, *precision);
    const derive::Request request{kinds.empty() ? Names{} : find_variables(function, job.wrt),
                                  find_batched_inputs(function, job.batch), job.max_iterations};
    for (const derive::Kind kind : kinds) derivatives.push_back(derive::derivative(function, kind, request));
    if (job.casadi && function.name == "main") {
      for_casadi = request.batched_inputs.empty()
                       ? casadi_functions(function, job)
                       : casadi_functions(derive::batched(function, request.batched_inputs), job);
    }
    // A stored VJP has served its purpose.
    if (job.wants_derivatives())
      function = optimize::inline_composites(function,
                                             [](const ir::Node& node) { return node.regions.size() == 1; });
    if (!request.batched_inputs.empty()) function = derive::batched(function, request.batched_inputs);
  }
  for (ir::Function& function : derivatives) program.functions.push_back(std::move(function));
  for (ir::Function& function : program.functions) {
    if (io) function = derive::with_interface_precision(function, *io);
  }
  for (ir::Function& function : for_casadi.functions) program.functions.push_back(std::move(function));
  program.externals = std::move(for_casadi.externals);
  if (job.wants_derivatives() && !program.derivative_note.empty()) job.note(program.derivative_note);
}

void make_inputs_of_variables(Program& program, const Job& job) {
  const ir::Function& main = program.functions[0];
  const std::vector<ir::Weight> variables = derive::find_weights(main, find_variables(main, job.wrt));
  for (ir::Function& function : program.functions)
    function = derive::with_weights_as_inputs(function, variables);
}

}  // namespace

Names find_variables(const ir::Function& function, const Names& patterns) {
  const Ports inputs = signature_of(function).inputs;
  const auto is_inexact = [](const ir::Port& port) { return derive::is_inexact(port.type.element); };
  if (patterns.empty()) {
    const Ports floats = pick(inputs, derive::positions_where(inputs, is_inexact));
    if (floats.empty()) fail("no input holds floats; name the weights to differentiate by with --wrt");
    return names_of(floats);
  }
  const Ports weights = weights_of(function);
  const Ports all = joined(inputs, weights);
  const PortIndex index(all);
  std::set<std::string> seen;
  Names names;
  for (const std::string& pattern : patterns) {
    const Ports found = pick(all, index.find(pattern));
    if (found.empty()) {
      fail("--wrt: there is no input or weight '{}'; the inputs are: {}{}", pattern,
           some_of(names_of(inputs)),
           weights.empty() ? "" : "; the weights are: " + some_of(names_of(weights)));
    }
    if (std::ranges::none_of(found, is_inexact)) {
      fail("--wrt: '{}' is {}, and integers and booleans have no derivative; name arrays of floats",
           found[0].name, to_string(found[0].type));
    }
    for (const ir::Port& port : found) {
      if (is_inexact(port) && seen.insert(port.name).second) names.push_back(port.name);
    }
  }
  return names;
}

void derive_functions(Program& program, const Job& job) {
  transform_functions(program, job);
  check_names_differ(program.functions);
  for (const ir::Function& function : program.functions) {
    limits::check_port_count(function.name, function.input_names.size(),
                             function.output_names.size() - function.findings.output_count());
  }
  settle_state(program);
  if (job.weights == "embedded") return;
  if (job.weights != "separate") embed_stored_integers(program);
  std::set<std::string> kept_if_unused = program.given_weights;
  if (job.weights == kVariablesAsInputs) {
    for (const std::string& name : find_variables(program.functions[0], job.wrt)) kept_if_unused.insert(name);
  }
  program.residents.weights = gather_weights(program.functions, kept_if_unused);
  package::check_weight_names(map_each(program.residents.weights, std::mem_fn(&NamedTensor::name)));
  if (job.weights == kVariablesAsInputs) return make_inputs_of_variables(program, job);
  if (program.residents.weights.empty())
    job.note("the model has no named weights, so none are separate; --params makes weights of inputs");
}

}  // namespace ferrule::driver
