#include "driver/residents.hpp"

#include "derive/functions.hpp"
#include "driver/conversions.hpp"
#include "driver/port_names.hpp"
#include "import/declared_state.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "optimize/preparation.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

using ir::StateLink;
using Names = std::vector<std::string>;

/// One function's inputs or outputs, by name.
struct Side {
  explicit Side(const std::vector<ir::Port>& all) : ports(all), index(all) {}

  const ir::Type& type_of(const std::string& name) const { return ports[index.find(name).at(0)].type; }

  Names names_under(const std::string& pattern, std::string_view role) const {
    Names found = pick(index.names(), index.find(pattern));
    if (found.empty())
      fail("--state: there is no {0} '{1}'; the {0}s are: {2}", role, pattern, some_of(index.names()));
    return found;
  }

  std::vector<ir::Port> ports;
  PortIndex index;
};

struct Sides {
  Side inputs;
  Side outputs;
  std::set<std::string> outputs_of_found_shape;
};

/// By the function's name.
using Signatures = std::map<std::string, Sides>;

Signatures signatures_of(const Program& program) {
  Signatures all;
  for (const ir::Function& function : program.functions) {
    const ir::Signature signature = public_part(signature_of(function));
    Sides sides{Side(signature.inputs), Side(signature.outputs)};
    for (const ir::Findings::Extent& found : signature.findings.extents)
      sides.outputs_of_found_shape.insert(signature.outputs[found.output].name);
    all.emplace(function.name, std::move(sides));
  }
  return all;
}

/// "INPUT=OUTPUT" or "SIGNATURE:INPUT=OUTPUT". An input's own name may hold a colon, as TensorFlow's do.
void link_named(Program& program, const Signatures& signatures, std::string_view text) {
  std::string owner = "main";
  const auto prefix = std::ranges::find_if(
      program.functions, [&](const ir::Function& function) { return text.starts_with(function.name + ":"); });
  if (prefix != program.functions.end()) {
    owner = prefix->name;
    text.remove_prefix(owner.size() + 1);
  }
  const size_t sign = text.find('=');
  if (sign == std::string_view::npos) fail("--state: '{}' is neither INPUT=OUTPUT nor 'donated'", text);
  const Sides& sides = signatures.at(owner);
  const Names inputs = sides.inputs.names_under(std::string(text.substr(0, sign)), "input");
  const Names outputs = sides.outputs.names_under(std::string(text.substr(sign + 1)), "output");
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
    const std::set<std::string> inputs(function.input_names.begin(), function.input_names.end());
    for (const auto [input, output] : import::read_donations(sources[i].path)) {
      if (input >= sources[i].inputs.size() || output < 0 || output >= function.output_names.size() ||
          !inputs.contains(sources[i].inputs[input]))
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
  std::set<std::tuple<std::string, bool, std::string>> seen;
  for (const StateLink& link : residents.links) {
    for (const auto side : {&StateLink::input, &StateLink::output}) {
      if (!seen.emplace(link.function, side == &StateLink::input, link.*side).second)
        fail("--state: '{}' is paired twice; pair each input and output once", link.*side);
    }
  }
}

/// A signature that does not change an array of the state has it as a weight or as a plain input.
void link_readers(ir::Function& function, ir::Residents& residents) {
  std::set<std::string> linked = linked_names(residents, function.name, &StateLink::input);
  const std::set<std::string> inputs(function.input_names.begin(), function.input_names.end());
  std::map<std::string, ir::Weight> weights;
  for (const ir::Weight& weight : optimize::weights_in(function.body())) weights.emplace(weight.name, weight);
  std::vector<ir::Weight> freed;
  for (const std::string& name : map_each(residents.links, std::mem_fn(&StateLink::input))) {
    if (!linked.insert(name).second) continue;
    if (weights.contains(name)) freed.push_back(weights.at(name));
    if (weights.contains(name) || inputs.contains(name)) residents.links.push_back({function.name, name});
  }
  if (!freed.empty()) function = derive::with_weights_as_inputs(function, freed);
}

/// The state has one shape, so its sizes take the values that --dim gives.
void fix_sizes_of_state(Program& program, const Job& job) {
  const Signatures signatures = signatures_of(program);
  std::map<std::string, int64_t> fixed;
  for (const StateLink& link : program.residents.links) {
    const ir::Type& type = signatures.at(link.function).inputs.type_of(link.input);
    for (const ir::Size& extent : type.shape) {
      for (const ir::Size& size : extent.variables()) {
        const auto given = job.dims.find(size.name());
        if (given == job.dims.end() || given->second.size() != 1) {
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

class IntegerEmbedder : public ir::Rewriter {
 public:
  explicit IntegerEmbedder(const std::set<std::string>& given) : given_(given) {}

 private:
  ir::Values rewrite(const ir::Node& node, const ir::Values& operands) override {
    const auto* stored = node.as<ir::Weight>();
    if (stored == nullptr || !is_integer(stored->value.type()) || given_.contains(stored->name))
      return copy(node, operands);
    return {constant(graph(), stored->value)};
  }

  const std::set<std::string>& given_;
};

}  // namespace

void choose_state(Program& program, const std::vector<Source>& sources, const Job& job) {
  ir::Residents& residents = program.residents;
  std::set<std::string> kept;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const NamedTensor& buffer : import::read_changed_buffers(sources[i].path, program.functions[i])) {
      residents.links.push_back(
          {program.functions[i].name, buffer.name, buffer.name + std::string(import::kNextValue)});
      if (kept.insert(buffer.name).second) residents.state.push_back(buffer);
    }
  }
  if (job.state.empty() && residents.links.empty()) return;
  Signatures signatures = signatures_of(program);
  for (const std::string& text : job.state)
    text == "donated" ? link_donated(program, sources) : link_named(program, signatures, text);
  check_each_is_linked_once(residents);
  for (ir::Function& function : program.functions) link_readers(function, residents);
  fix_sizes_of_state(program, job);
  signatures = signatures_of(program);
  for (const StateLink& link : residents.links) {
    const ir::Type& type = signatures.at(link.function).inputs.type_of(link.input);
    if (kept.insert(link.input).second)
      residents.state.push_back({link.input, Tensor(type.element, ir::to_dims(type.shape))});
  }
}

void settle_state(Program& program) {
  if (program.residents.links.empty()) return;
  const Signatures signatures = signatures_of(program);
  const ArraysByName state = by_name(program.residents.state);
  std::set<std::string> settled;
  for (const auto& [owner, input, output] : program.residents.links) {
    const Sides& sides = signatures.at(owner);
    const ir::Type& type = sides.inputs.type_of(input);
    Tensor& initial = *state.at(input);
    if (settled.insert(input).second) initial = convert_input(initial, input, type.element, {});
    if (type != ir::type_of(initial)) {
      fail(
          "the state '{}' is {}, but '{}' takes it as {}; give it one fixed type everywhere, and leave it "
          "out of --batch",
          input, describe(initial), owner, to_string(type));
    }
    if (output.empty()) continue;
    if (const ir::Type& next = sides.outputs.type_of(output); next != type) {
      fail("the state '{}' is {}, but its next value '{}' is {}; pair it with an output of its own type",
           input, to_string(type), output, to_string(next));
    }
    if (sides.outputs_of_found_shape.contains(output))
      fail("the shape of '{}' depends on the data, so it cannot be state; pad it to a fixed shape", output);
  }
}

void embed_stored_integers(Program& program) {
  for (ir::Function& function : program.functions)
    function = IntegerEmbedder(program.given_weights).run(function);
}

std::vector<NamedTensor> gather_weights(const std::vector<ir::Function>& functions,
                                        const std::set<std::string>& given) {
  std::set<std::string> wanted = given;
  for (const ir::Function& function : functions) {
    for (const ir::Weight& used : optimize::weights_in(optimize::remove_dead_code(function).body()))
      wanted.insert(used.name);
  }
  std::vector<NamedTensor> weights;
  std::map<std::string, Tensor> seen;
  for (const ir::Function& function : functions) {
    for (const auto& [name, value] : optimize::weights_in(function.body())) {
      if (!wanted.contains(name)) continue;
      const auto [earlier, is_new] = seen.try_emplace(name, value);
      if (is_new) {
        weights.push_back({name, value});
      } else if (earlier->second != value) {
        fail(
            "'{}' has other values for the weight '{}' than an earlier signature; export all from one model, "
            "or give the weights with --params",
            function.name, name);
      }
    }
  }
  return weights;
}

std::set<std::string> linked_names(const ir::Residents& residents, const std::string& function,
                                   std::string StateLink::* side) {
  std::set<std::string> names;
  for (const StateLink& link : residents.links) {
    if (link.function == function && !(link.*side).empty()) names.insert(link.*side);
  }
  return names;
}

ArraysByName by_name(std::vector<NamedTensor>& arrays) {
  ArraysByName all;
  for (auto& [name, value] : arrays) all.emplace(name, &value);
  return all;
}

}  // namespace ferrule::driver
