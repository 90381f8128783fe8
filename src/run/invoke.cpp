#include "run/invoke.hpp"

#include "derive/functions.hpp"
#include "driver/residents.hpp"
#include "import/saved_model/saved_model.hpp"
#include "interpreter/interpreter.hpp"
#include "run/arrays.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::run {
namespace {

/// The arrays of a request, and errors that name their file.
class InputFile {
 public:
  explicit InputFile(const Request& request)
      : request_(request), file_(request.inputs.empty() ? NpzContents{} : read_npz_numbers(request.inputs)) {}

  template <class Action>
  auto blamed(const Action& action) const {
    try {
      return action();
    } catch (Error& error) {
      add_place(error, request_.inputs.empty() ? "without --inputs" : request_.inputs.string());
      throw;
    }
  }

  /// Removes the array of one of the inputs `names`.
  NamedTensor take(const std::vector<std::string>& names, const std::string& name) {
    // The model may yet gain a seed.
    const std::string seed(import::kSeed);
    const bool has_seed = !contains(names, seed) && file_.arrays.size() == names.size() + 1 &&
                          (has(seed) || has(fmt::format("arr_{}", names.size())));
    const std::vector<Tensor> values = matched(has_seed ? joined(names, {seed}) : names);
    FERRULE_CHECK(contains(names, name));
    const size_t position = std::ranges::find(names, name) - names.begin();
    NpzContents rest;
    for (size_t i = 0; i < names.size(); ++i) {
      if (i != position) rest.arrays.push_back({names[i], values[i]});
    }
    if (has_seed) rest.arrays.push_back({std::string(import::kSeed), values.back()});
    file_ = std::move(rest);
    return {name, values[position]};
  }

  /// In the order and the element types of `ports`.
  std::vector<Tensor> fitted(const std::vector<ir::Port>& ports) const {
    std::vector<std::string> names = map_each(ports, [](const ir::Port& port) { return port.name; });
    const std::optional<int> seed = missing_seed(ports);
    if (seed) names.erase(names.begin() + *seed);
    std::vector<Tensor> values = matched(names);
    if (seed) values.insert(values.begin() + *seed, Tensor::from_integers(ElementType::I64, {}, {0}));
    if (seed) request_.job.note(fmt::format("'{}' is not given, so it is 0", ports[*seed].name));
    for (int i = 0; i < values.size(); ++i) {
      values[i] = blamed([&] {
        return driver::convert_input(values[i], ports[i].name, ports[i].type.element, request_.job.on_note);
      });
    }
    return values;
  }

 private:
  bool has(const std::string& name) const {
    return file_.others.contains(name) ||
           std::ranges::find(file_.arrays, name, &NamedTensor::name) != file_.arrays.end();
  }

  /// The position of the last input that looks like a random model's seed, if the file leaves it out.
  std::optional<int> missing_seed(const std::vector<ir::Port>& ports) const {
    for (int i = static_cast<int>(ports.size()) - 1; i >= 0; --i) {
      const auto& [name, type] = ports[i];
      if (type != ir::Type{ElementType::I64} ||
          (name != import::kSeed && name != fmt::format("{}_2", import::kSeed)))
        continue;
      const bool is_given = has(name) || has(fmt::format("arr_{}", ports.size() - 1));
      return is_given ? std::nullopt : std::optional(i);
    }
    return std::nullopt;
  }

  std::vector<Tensor> matched(const std::vector<std::string>& names) const {
    return blamed([&] { return match_arrays(file_, names, "input", request_.job.on_note); });
  }

  const Request& request_;
  NpzContents file_;
};

driver::Program import_with_deciding_inputs(driver::Job& job, InputFile& file) {
  while (true) {
    std::vector<std::string> free_inputs;
    try {
      return import_model(job, &free_inputs);
    } catch (const import::NeedsConstant& needed) {
      driver::add_constant(job, file.take(free_inputs, needed.input));
    }
  }
}

BoundModel bind_model(const Request& request, InputFile& file) {
  driver::Job job = request.job;
  if (job.derive.empty() && contains(derive::kind_names(), request.function)) job.derive = {request.function};
  BoundModel bound{import_with_deciding_inputs(job, file)};
  const auto names =
      map_each(bound.model.functions, [](const ir::Function& function) { return function.name; });
  bound.function = std::ranges::find(names, request.function) - names.begin();
  if (bound.function == names.size()) {
    fail("{}: there is no function '{}'; there is: {}", request.job.model.string(), request.function,
         fmt::join(names, ", "));
  }
  const ir::Signature signature = signature_of(bound.model.functions[bound.function]);
  const std::set<std::string> linked =
      driver::linked_names(bound.model.residents, request.function, &ir::StateLink::input);
  const auto is_state = [&](const ir::Port& input) { return linked.contains(input.name); };
  const driver::ArraysByName state = driver::by_name(bound.model.residents.state);
  std::vector<ir::Port> passed = signature.inputs;
  std::erase_if(passed, is_state);
  bound.passed = file.fitted(passed);
  auto next = bound.passed.begin();
  bound.inputs = map_each(signature.inputs, [&](const ir::Port& input) {
    return is_state(input) ? *state.at(input.name) : *next++;
  });
  const auto dims = map_each(bound.inputs, [](const Tensor& input) { return input.dims(); });
  bound.sizes = file.blamed([&] { return bind_sizes(signature, dims); });
  // The ranks of the outputs decide those of a derivative's inputs, which are bound by now.
  if (bound.model.ranks_follow_sizes && job.derive.empty() && job.batch.empty() && !bound.sizes.empty()) {
    job.call_sizes = bound.sizes;
    job.on_note = nullptr;
    bound.model = import_model(job);
  }
  return bound;
}

Invocation prepare_package(const Request& request, const InputFile& file) {
  const Function function = driver::load_package(request.job.model).function(request.function);
  std::vector<ir::Port> ports;
  for (const ferrule_array_info* input : std::span(function.info().inputs, function.info().input_count)) {
    ports.push_back({input->name, {static_cast<ElementType>(input->type), ir::Shape(input->rank)}});
  }
  const std::vector<Tensor> inputs = file.fitted(ports);
  return file.blamed([&] { return prepare(function, inputs); });
}

Tensor leading_elements(const Tensor& buffer, const Dims& dims) {
  return dims == buffer.dims() ? buffer : Tensor::from_bytes(buffer.type(), dims, buffer.data());
}

/// What a compiled library's entry does with the last outputs.
void apply_findings(const ir::Findings& findings, std::vector<NamedTensor>& outputs) {
  if (!findings.constraints.empty()) {
    const int64_t broken = outputs.back().value.integer_at(0);
    if (broken >= 0) fail("{}", findings.constraints.at(broken));
  }
  const size_t count = outputs.size() - findings.output_count();
  for (size_t k = 0; k < findings.extents.size(); ++k) {
    Tensor& output = outputs[findings.extents[k].output].value;
    Dims dims = output.dims();
    dims[findings.extents[k].axis] = outputs[count + k].value.integer_at(0);
    output = leading_elements(output, dims);
  }
  outputs.resize(count);
}

}  // namespace

std::vector<NamedTensor> Invocation::results() const {
  std::vector<NamedTensor> all;
  for (const auto& [name, buffer] : outputs)
    all.push_back({name, leading_elements(buffer, call.output_shape(all.size()))});
  return all;
}

bool is_package(const std::filesystem::path& path) {
  if (import::saved_model::recognises(path)) return false;
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) || path.extension() == ".so";
}

Invocation prepare(const Function& function, std::vector<Tensor> inputs) {
  const auto views = map_each(inputs, [](const Tensor& input) {
    return Input(static_cast<ferrule_type>(input.type()), input.data(), input.dims());
  });
  const auto arrays = std::make_shared<std::vector<Array>>(function.make_outputs(views));
  std::vector<NamedTensor> outputs;
  for (const Array& array : *arrays) {
    const std::shared_ptr<const std::byte> bytes(arrays, static_cast<const std::byte*>(array.data()));
    outputs.push_back({function.info().outputs[outputs.size()]->name,
                       Tensor(static_cast<ElementType>(array.type()), array.shape(), bytes)});
  }
  return {std::move(inputs), std::move(outputs), function.prepare(views, {arrays->begin(), arrays->end()})};
}

BoundModel bind_model(const Request& request) {
  InputFile file(request);
  return bind_model(request, file);
}

backend::Library compile_for_sizes(driver::Program model, const ir::SizeBindings& sizes, driver::Job job) {
  for (const auto& [name, size] : sizes) {
    // A size that --dim names stays a variable, so that the code which it asks for is what runs.
    if (!job.dims.contains(name)) job.fixed_sizes[name] = size.constant();
  }
  return compile_model(std::move(model), job).library;
}

Invocation prepare(const Request& request) {
  if (is_package(request.job.model)) return prepare_package(request, InputFile(request));
  BoundModel bound = bind_model(request);
  const Model model =
      driver::load_library(compile_for_sizes(std::move(bound.model), bound.sizes, request.job));
  return prepare(model.function(request.function), std::move(bound.passed));
}

std::vector<NamedTensor> interpret(const Request& request) {
  InputFile file(request);
  const BoundModel bound = bind_model(request, file);
  const ir::Function& function = bound.model.functions[bound.function];
  std::vector<NamedTensor> outputs;
  for (const Tensor& value : file.blamed([&] { return interpreter::run(function, bound.inputs); })) {
    outputs.push_back({function.output_names[outputs.size()], value});
  }
  file.blamed([&] { apply_findings(function.findings, outputs); });
  const std::set<std::string> linked =
      driver::linked_names(bound.model.residents, function.name, &ir::StateLink::output);
  std::erase_if(outputs, [&](const NamedTensor& output) { return linked.contains(output.name); });
  return outputs;
}

}  // namespace ferrule::run
