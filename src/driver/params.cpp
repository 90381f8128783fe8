#include "driver/params.hpp"

#include "driver/port_names.hpp"
#include "driver/residents.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "ir/signature.hpp"
#include "optimize/preparation.hpp"
#include "support/error.hpp"
#include "support/safetensors.hpp"
#include "support/utility.hpp"
#include "support/zip.hpp"

namespace ferrule::driver {
namespace {

using Arrays = std::map<std::string, NamedTensor>;  ///< By `path_of` their name.

std::string first_part(const std::string& path) { return path.substr(0, path.find('/')); }

std::vector<NamedTensor> read_arrays(const std::filesystem::path& path) {
  try {
    const MappedFile file(path);
    if (looks_like_safetensors(file.bytes())) return read_safetensors(file);
    if (!looks_like_zip(file.bytes()))
      fail("this is neither an npz nor a safetensors file; save the arrays as one");
  } catch (Error& error) {
    add_place(error, path.string());
    throw;
  }
  // An array of text is no weight, whatever its name.
  return read_npz_numbers(path).arrays;
}

/// The arrays under the model's paths, each of which it must have.
Arrays match(const std::vector<NamedTensor>& given, const std::set<std::string>& paths) {
  if (given.empty()) fail("it holds no arrays; save the weights in it, by name");
  const auto stray_under = [&](const std::string& prefix) {
    return std::ranges::find_if(
        given, [&](const NamedTensor& array) { return !paths.contains(prefix + path_of(array.name)); });
  };
  std::set<std::string> prefixes;
  for (const std::string& path : paths) prefixes.insert(first_part(path) + '/');
  std::erase_if(prefixes, [&](const std::string& prefix) { return stray_under(prefix) != given.end(); });
  const auto stray = stray_under("");
  if (stray != given.end() && prefixes.size() != 1) {
    fail("no one input or weight of the model is called '{}'; name the arrays after these: {}", stray->name,
         some_of({paths.begin(), paths.end()}));
  }
  Arrays arrays;
  for (const NamedTensor& array : given) {
    const std::string path = (stray == given.end() ? "" : *prefixes.begin()) + path_of(array.name);
    if (!arrays.emplace(path, array).second)
      fail("'{}' and '{}' are one name; keep one of them", arrays.at(path).name, array.name);
  }
  return arrays;
}

std::vector<std::string> names_of(const std::vector<NamedTensor>& arrays,
                                  const std::vector<std::string>& inputs) {
  std::vector<std::string> names = map_each(arrays, std::mem_fn(&NamedTensor::name));
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < names.size(); ++i) positions.emplace(fmt::format("arr_{}", i), i);
  if (!std::ranges::all_of(names, [&](const std::string& name) { return positions.contains(name); }))
    return names;
  if (names.size() != inputs.size()) {
    fail("it has {} array(s) with no names, but the model has {} input(s); give them all, or name the arrays",
         names.size(), inputs.size());
  }
  return map_each(names, [&](const std::string& name) { return inputs[positions.at(name)]; });
}

bool is_zeros(const Tensor& array) { return array == Tensor(array.type(), array.dims()); }

class Binder : public ir::Rewriter {
 public:
  Binder(const Arrays& arrays, const ArraysByName& state, std::set<std::string>& bound, const Notes& notes)
      : arrays_(arrays), state_(state), bound_(bound), notes_(notes) {}

  ir::Function bind(const ir::Function& function) {
    ir::Function result{function.name};
    result.output_names = function.output_names;
    result.findings = function.findings;
    set_graph(*result.graph);
    std::set<std::string> seen;
    const ir::Values inputs = map_each(signature_of(function).inputs, [&](const ir::Port& input) {
      const ir::Value bound = weight_for(input);
      if (bound && !seen.insert(path_of(input.name)).second)
        fail("two inputs are called '{}'; rename one in the model", input.name);
      return bound ? bound : result.add_input(input.name, input.type);
    });
    graph().set_results(inline_region(function.body(), inputs));
    return result;
  }

 private:
  ir::Value weight_for(const ir::Port& port) {
    const auto found = arrays_.find(path_of(port.name));
    if (found == arrays_.end()) return {};
    const auto& [name, value] = found->second;
    if (!is_static(port.type.shape)) {
      fail("'{}' has the shape {} in the model; export it with a fixed shape to make it a weight", name,
           to_string(port.type.shape));
    }
    if (ir::to_shape(value.dims()) != port.type.shape) {
      const bool backwards = ir::to_shape({value.dims().rbegin(), value.dims().rend()}) == port.type.shape;
      fail("'{}' is {}, but the model needs {}; {}", name, describe(value), to_string(port.type),
           backwards ? "transpose it" : "give the weights that belong to this model");
    }
    const Tensor converted = convert_input(value, name, port.type.element, notes_);
    if (const auto kept = state_.find(port.name); kept != state_.end()) {
      *kept->second = converted;
      return {};
    }
    bound_.insert(port.name);
    return weight(graph(), port.name, converted);
  }

  ir::Values rewrite(const ir::Node& node, const ir::Values& operands) override {
    const auto* stored = node.as<ir::Weight>();
    const ir::Value replaced = stored != nullptr ? weight_for({stored->name, node.types[0]}) : ir::Value{};
    return replaced ? ir::Values{replaced} : copy(node, operands);
  }

  const Arrays& arrays_;
  const ArraysByName& state_;
  std::set<std::string>& bound_;
  const Notes& notes_;
};

}  // namespace

std::set<std::string> bind_params(std::vector<ir::Function>& functions, std::vector<NamedTensor>& state,
                                  const std::filesystem::path& file, const Notes& notes) {
  const std::vector<NamedTensor> given = read_arrays(file);
  std::set<std::string> paths;
  for (const ir::Function& function : functions) {
    for (const std::string& name : function.input_names) paths.insert(path_of(name));
    for (const ir::Weight& stored : optimize::weights_in(function.body())) paths.insert(path_of(stored.name));
  }
  try {
    const Arrays arrays = match(given, paths);
    const ArraysByName initial_values = by_name(state);
    std::set<std::string> bound;
    for (ir::Function& function : functions)
      function = Binder(arrays, initial_values, bound, notes).bind(function);
    // An array that was forgotten shows only as one more input, so say so.
    std::set<std::string> left;
    for (const std::string& name : functions[0].input_names) {
      const std::string prefix = first_part(path_of(name)) + '/';
      const auto sibling = arrays.lower_bound(prefix);
      if (sibling != arrays.end() && sibling->first.starts_with(prefix)) left.insert(name);
    }
    for (const NamedTensor& kept : state) left.erase(kept.name);
    if (notes && !left.empty())
      notes(fmt::format("{} has no array for these, so they stay inputs: {}", file.string(),
                        some_of({left.begin(), left.end()})));
    return bound;
  } catch (Error& error) {
    add_place(error, file.string());
    throw;
  }
}

void read_initial_state(std::vector<NamedTensor>& state, const std::filesystem::path& file,
                        const std::vector<std::string>& inputs, const Notes& notes) {
  if (state.empty()) fail("--initial-state: the model has no state; say what to keep with --state");
  const std::vector<NamedTensor> given = read_arrays(file);
  try {
    const NameIndex index(names_of(given, inputs));
    std::vector<std::string> zeros;
    bool has_any = false;
    for (auto& [name, initial] : state) {
      const std::optional<size_t> position = index.find(name);
      if (!position) {
        if (is_zeros(initial)) zeros.push_back(name);
        continue;
      }
      const Tensor& value = given[*position].value;
      if (value.dims() != initial.dims()) {
        fail("'{}' is {}, but the state has it as {}; give an array of that shape", name, describe(value),
             describe(initial));
      }
      initial = convert_input(value, name, initial.type(), {});
      has_any = true;
    }
    if (!has_any) {
      fail("it has no array of the state; name the arrays after these: {}",
           some_of(map_each(state, std::mem_fn(&NamedTensor::name))));
    }
    if (notes && !zeros.empty())
      notes(fmt::format("the initial state has no array for these, so they start as zeros: {}",
                        some_of(zeros)));
  } catch (Error& error) {
    add_place(error, file.string());
    throw;
  }
}

}  // namespace ferrule::driver
