#include "driver/residents.hpp"

#include "derive/functions.hpp"
#include "import/declared_state.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "optimize/preparation.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using ir::StateLink;
using Names = std::vector<std::string>;

ir::Function& function_named(Program& program, const std::string& name) {
  return *std::ranges::find(program.functions, name, &ir::Function::name);
}

ir::Type type_among(const std::vector<ir::Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &ir::Port::name)->type;
}

Names names_under(const std::vector<ir::Port>& ports, const std::string& pattern, std::string_view role) {
  const Names all = map_each(ports, std::mem_fn(&ir::Port::name));
  const Names found = pick(all, find_ports(ports, pattern));
  if (found.empty()) fail("--state: there is no {0} '{1}'; the {0}s are: {2}", role, pattern, some_of(all));
  return found;
}

/// "INPUT=OUTPUT" or "SIGNATURE:INPUT=OUTPUT". An input's own name may hold a colon, as TensorFlow's do.
void link_named(Program& program, std::string_view text) {
  std::string owner = "main";
  const auto prefix = std::ranges::find_if(
      program.functions, [&](const ir::Function& function) { return text.starts_with(function.name + ":"); });
  if (prefix != program.functions.end()) {
    owner = prefix->name;
    text.remove_prefix(owner.size() + 1);
  }
  const size_t sign = text.find('=');
  if (sign == std::string_view::npos) fail("--state: '{}' is neither INPUT=OUTPUT nor 'donated'", text);
  const ir::Signature signature = public_part(signature_of(function_named(program, owner)));
  const Names inputs = names_under(signature.inputs, std::string(text.substr(0, sign)), "input");
  const Names outputs = names_under(signature.outputs, std::string(text.substr(sign + 1)), "output");
  if (inputs.size() != outputs.size()) {
    fail("--state {}: that is {} input(s) but {} output(s); name as many of each", text, inputs.size(),
         outputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    program.residents.links.push_back({owner, inputs[i], outputs[i]});
}

void link_donated(Program& program, const std::vector<Source>& sources) {
  const size_t before = program.residents.links.size();
  for (size_t i = 0; i < sources.size(); ++i) {
    const ir::Function& function = program.functions[i];
    for (const auto [input, output] : import::read_donations(sources[i].path)) {
      if (input >= sources[i].inputs.size() || output < 0 || output >= function.output_names.size() ||
          !contains(function.input_names, sources[i].inputs[input]))
        continue;
      program.residents.links.push_back(
          {function.name, sources[i].inputs[input], function.output_names[output]});
    }
  }
  if (program.residents.links.size() > before) return;
  fail(
      "--state donated: the file pairs no argument with a result; export it with donate_argnums, or give "
      "--state INPUT=OUTPUT");
}

void check_each_is_linked_once(const ir::Residents& residents) {
  for (const StateLink& link : residents.links) {
    for (const auto side : {&StateLink::input, &StateLink::output}) {
      if (find_link(residents, link.function, link.*side, side) != &link)
        fail("--state: '{}' is paired twice; pair each input and output once", link.*side);
    }
  }
}

/// The state has one shape, so its sizes take the values that --dim gives.
void fix_sizes_of_state(Program& program, const Job& job) {
  std::map<std::string, int64_t> fixed;
  for (const StateLink& link : program.residents.links) {
    const ir::Type type = type_among(signature_of(function_named(program, link.function)).inputs, link.input);
    for (const ir::Size& extent : type.shape) {
      for (const ir::Size& size : extent.variables()) {
        const auto given = job.pipeline.specialized_sizes.find(size.name());
        if (given == job.pipeline.specialized_sizes.end() || given->second.size() != 1) {
          fail("the state '{}' is {}, but needs a fixed shape; give the size one value, as with --dim {}=1",
               link.input, to_string(type), size.name());
        }
        fixed[size.name()] = given->second[0];
        program.sizes_of_state.push_back(size.name());
      }
    }
  }
  if (fixed.empty()) return;
  for (ir::Function& function : program.functions)
    function = optimize::fix_sizes(function, sizes_in(function, fixed));
}

}  // namespace

void choose_state(Program& program, const std::vector<Source>& sources, const Job& job) {
  ir::Residents& residents = program.residents;
  const auto is_kept = [&](const std::string& name) {
    return std::ranges::find(residents.state, name, &NamedTensor::name) != residents.state.end();
  };
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const NamedTensor& buffer : import::read_changed_buffers(sources[i].path, program.functions[i])) {
      residents.links.push_back(
          {program.functions[i].name, buffer.name, buffer.name + std::string(import::kNextValue)});
      if (!is_kept(buffer.name)) residents.state.push_back(buffer);
    }
  }
  for (const std::string& text : job.state)
    text == "donated" ? link_donated(program, sources) : link_named(program, text);
  check_each_is_linked_once(residents);
  for (ir::Function& function : program.functions) {
    for (const StateLink& link : std::vector(residents.links)) {
      if (find_link(residents, function.name, link.input, &StateLink::input)) continue;
      // A signature that does not change a buffer has it as a weight.
      for (const ir::Weight& weight : optimize::weights_in(function.body())) {
        if (weight.name == link.input) function = derive::with_weights_as_inputs(function, {weight});
      }
      if (contains(function.input_names, link.input)) residents.links.push_back({function.name, link.input});
    }
  }
  fix_sizes_of_state(program, job);
  for (const StateLink& link : residents.links) {
    const ir::Type type = type_among(signature_of(function_named(program, link.function)).inputs, link.input);
    if (!is_kept(link.input))
      residents.state.push_back({link.input, Tensor(type.element, ir::to_dims(type.shape))});
  }
}

void settle_state(Program& program) {
  std::set<std::string> settled;
  for (const auto& [owner, input, output] : program.residents.links) {
    const ir::Signature signature = signature_of(function_named(program, owner));
    const ir::Type type = type_among(signature.inputs, input);
    Tensor& initial = std::ranges::find(program.residents.state, input, &NamedTensor::name)->value;
    if (settled.insert(input).second) initial = convert_input(initial, input, type.element, {});
    if (type != ir::type_of(initial)) {
      fail(
          "the state '{}' is {}, but '{}' takes it as {}; give it one fixed type everywhere, and leave it "
          "out of --batch",
          input, describe(initial), owner, to_string(type));
    }
    if (output.empty()) continue;
    if (const ir::Type next = type_among(signature.outputs, output); next != type) {
      fail("the state '{}' is {}, but its next value '{}' is {}; pair it with an output of its own type",
           input, to_string(type), output, to_string(next));
    }
    for (const ir::Findings::Extent& found : signature.findings.extents) {
      if (signature.outputs[found.output].name == output)
        fail("the shape of '{}' depends on the data, so it cannot be state; pad it to a fixed shape", output);
    }
  }
}

std::vector<NamedTensor> gather_weights(const std::vector<ir::Function>& functions,
                                        const std::set<std::string>& given) {
  std::set<std::string> wanted = given;
  for (const ir::Function& function : functions) {
    for (const ir::Weight& used : optimize::weights_in(optimize::remove_dead_code(function).body()))
      wanted.insert(used.name);
  }
  std::vector<NamedTensor> weights;
  for (const ir::Function& function : functions) {
    for (const auto& [name, value] : optimize::weights_in(function.body())) {
      if (!wanted.contains(name)) continue;
      const auto earlier = std::ranges::find(weights, name, &NamedTensor::name);
      if (earlier == weights.end()) {
        weights.push_back({name, value});
      } else if (earlier->value != value) {
        fail(
            "'{}' has other values for the weight '{}' than an earlier signature; export all from one model, "
            "or give the weights with --params",
            function.name, name);
      }
    }
  }
  return weights;
}

const StateLink* find_link(const ir::Residents& residents, const std::string& function,
                           const std::string& name, std::string StateLink::* side) {
  const auto found = std::ranges::find_if(residents.links, [&](const StateLink& link) {
    return link.function == function && link.*side == name && !name.empty();
  });
  return found == residents.links.end() ? nullptr : &*found;
}

const Tensor& initial_value(const ir::Residents& residents, const StateLink& link) {
  return std::ranges::find(residents.state, link.input, &NamedTensor::name)->value;
}

}  // namespace ferrule::driver
