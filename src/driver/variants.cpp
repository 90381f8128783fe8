#include "driver/variants.hpp"

#include "derive/casadi.hpp"
#include "derive/functions.hpp"
#include "derive/precision.hpp"
#include "derive/regions.hpp"
#include "optimize/optimize.hpp"
#include "optimize/preparation.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using Names = std::vector<std::string>;
using Ports = std::vector<ir::Port>;

Names names_of(const Ports& ports) { return map_each(ports, std::mem_fn(&ir::Port::name)); }

bool matches(std::string_view text, std::string_view pattern) {
  const size_t first = pattern.find('*');
  if (first == std::string_view::npos) return text == pattern;
  if (!text.starts_with(pattern.substr(0, first))) return false;
  text.remove_prefix(first);
  pattern.remove_prefix(first + 1);
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t found = text.find(pattern.substr(0, star));
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + star);
  }
  return text.ends_with(pattern);
}

Ports weights_of(const ir::Function& function) {
  return map_each(optimize::weights_in(function.body()),
                  [](const ir::Weight& weight) { return ir::Port{weight.name, ir::type_of(weight.value)}; });
}

std::vector<int> find_batched_inputs(const ir::Function& function, const Names& patterns) {
  const Ports inputs = signature_of(function).inputs;
  std::vector<int> positions;
  for (const std::string& pattern : patterns) {
    const std::vector<int> found = find_ports(inputs, pattern);
    if (found.empty())
      fail("--batch: there is no input '{}'; the inputs are: {}", pattern, some_of(names_of(inputs)));
    positions = joined(std::move(positions), found);
  }
  return positions;
}

std::optional<ElementType> find_precision(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (name != "f32" && name != "f64") fail("'{}' is no precision; choose f32 or f64", name);
  return name == "f32" ? ElementType::F32 : ElementType::F64;
}

derive::CasadiFunctions casadi_functions(const ir::Function& function,
                                         const std::map<std::string, Dims>& sizes) {
  std::map<std::string, int64_t> values;
  for (const ir::Size& size : signature_of(function).sizes) {
    const auto given = sizes.find(size.name());
    if (given == sizes.end() || given->second.size() != 1)
      fail("--casadi needs fixed sizes; give one value with --dim {}=N", size.name());
    values[size.name()] = given->second[0];
  }
  return derive::for_casadi(optimize::fix_sizes(function, values));
}

}  // namespace

std::vector<int> find_ports(const Ports& ports, const std::string& pattern) {
  if (const std::optional<size_t> position = find_name(names_of(ports), pattern))
    return {static_cast<int>(*position)};
  return derive::positions_where(ports, [&](const ir::Port& port) {
    return matches(path_of(port.name), path_of(pattern)) ||
           matches(path_of(port.name), path_of(pattern) + "/*");
  });
}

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
  Names names;
  for (const std::string& pattern : patterns) {
    const Ports found = pick(all, find_ports(all, pattern));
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
      if (is_inexact(port) && !contains(names, port.name)) names.push_back(port.name);
    }
  }
  return names;
}

void apply_variants(import::Model& model, const Variants& variants, const std::map<std::string, Dims>& sizes,
                    const Notes& notes) {
  if (variants.derive.empty() && !variants.wrt.empty()) fail("--wrt has no effect alone; add --derive");
  const std::optional<ElementType> precision = find_precision(variants.precision);
  const std::optional<ElementType> io = find_precision(variants.io);
  const std::vector<derive::Kind> kinds = derive::find_kinds(variants.derive);
  std::vector<ir::Function> derivatives;
  derive::CasadiFunctions for_casadi;
  for (ir::Function& function : model.functions) {
    if (precision) function = derive::with_precision(function, *precision);
    const derive::Request request{kinds.empty() ? Names{} : find_variables(function, variants.wrt),
                                  find_batched_inputs(function, variants.batch)};
    for (const derive::Kind kind : kinds) derivatives.push_back(derive::derivative(function, kind, request));
    if (variants.casadi && function.name == "main") {
      for_casadi = request.batched_inputs.empty()
                       ? casadi_functions(function, sizes)
                       : casadi_functions(derive::batched(function, request.batched_inputs), sizes);
    }
    // A stored VJP has served its purpose.
    if (!kinds.empty() || variants.casadi)
      function = optimize::inline_composites(function,
                                             [](const ir::Node& node) { return node.regions.size() == 1; });
    if (!request.batched_inputs.empty()) function = derive::batched(function, request.batched_inputs);
  }
  for (ir::Function& function : derivatives) model.functions.push_back(std::move(function));
  for (ir::Function& function : model.functions) {
    if (io) function = derive::with_interface_precision(function, *io);
  }
  for (ir::Function& function : for_casadi.functions) model.functions.push_back(std::move(function));
  model.externals = std::move(for_casadi.externals);
  if ((!kinds.empty() || variants.casadi) && notes && !model.derivative_note.empty())
    notes(model.derivative_note);
}

}  // namespace ferrule::driver
