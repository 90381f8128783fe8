#include "driver/compile.hpp"

#include "driver/params.hpp"
#include "ferrule/compiler.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/utility.hpp"

namespace ferrule {
namespace driver {
namespace {

Tensor constant_for(const ir::Port& input, const Tensor& given) {
  const Tensor value = convert_input(given, input.name, input.type.element, {});
  // One number serves for any shape of one element: `--const k=3` for i64[1].
  const bool wants_one = element_count(input.type.shape) == 1 && value.count() == 1;
  return wants_one ? value.reshaped(Dims(input.type.rank(), 1)) : value;
}

}  // namespace

import::Model import_model(const Job& job, std::vector<std::string>* free_inputs) {
  if (job.pipeline.on_stage) job.pipeline.on_stage("import");
  const auto names = map_each(job.constants, [](const NamedTensor& constant) { return constant.name; });
  std::set<std::string> unused(names.begin(), names.end());
  if (unused.size() != names.size()) fail("an input is given a constant twice; give each one once");
  std::vector<std::string> inputs;
  const auto check_all_were_used = [&] {
    if (unused.empty()) return;
    fail("{}: there is no input '{}' to make a constant; the inputs are: {}", job.model.string(),
         *unused.begin(), fmt::join(inputs, ", "));
  };
  import::Options options{[&](int, const ir::Port& input) -> std::optional<Tensor> {
    inputs.push_back(input.name);
    if (const std::optional<size_t> position = find_name(names, input.name)) {
      if (unused.erase(names[*position]) == 0) {
        fail("the constant '{}' fits more than one input; rename one of them in the model", names[*position]);
      }
      return constant_for(input, job.constants[*position].value);
    }
    if (free_inputs != nullptr) free_inputs->push_back(input.name);
    return std::nullopt;
  }};
  options.for_derivatives = !job.variants.derive.empty() || job.variants.casadi;
  import::Model model;
  try {
    model = import::read_model(job.model, options);
  } catch (const import::NeedsConstant&) {
    check_all_were_used();  // A misspelt name is the likelier cause.
    throw;
  }
  check_all_were_used();
  if (!job.params.empty()) bind_params(model.functions, job.params, job.notes);
  try {
    if (job.pipeline.on_stage) job.pipeline.on_stage("derive");
    apply_variants(model, job.variants, job.pipeline.specialized_sizes, job.notes);
  } catch (Error& error) {
    add_place(error, job.model.string());
    throw;
  }
  return model;
}

PipelineOptions options_for(const import::Model& model, const Job& job) {
  PipelineOptions options = job.pipeline;
  options.is_for_xla = model.is_for_xla;
  options.externals = model.externals;
  return options;
}

package::Contents compile_model(import::Model model, const Job& job) {
  package::check_package_name(job.pipeline.name);
  try {
    return {build_library(std::move(model.functions), options_for(model, job)), std::move(model.format)};
  } catch (Error& error) {
    add_place(error, job.model.string());
    throw;
  }
}

Model load_library(const codegen::Library& library) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder / ("lib" + library.name + ".so");
  codegen::write_shared_library(library, file);
  return Model::load(file);
}

}  // namespace driver

Model Package::load() const { return driver::load_library(contents_->library); }

void Package::save(const std::filesystem::path& folder) const { package::write(*contents_, folder); }

Package compile(const std::filesystem::path& model, const CompileOptions& options) {
  driver::Job job{model};
  for (const auto& [name, array] : options.constants) {
    job.constants.push_back(
        {name, Tensor::from_bytes(static_cast<ElementType>(array.type()), array.shape(), array.data())});
  }
  job.pipeline.name = options.name.empty() ? package::to_package_name(model.stem().string()) : options.name;
  job.params = options.params;
  job.pipeline.target = options.target;
  job.pipeline.specialized_sizes = options.dims;
  job.pipeline.on_stage = options.on_stage;
  job.variants = {options.derive, options.wrt, options.batch, options.precision, options.io, options.casadi};
  job.pipeline.most_turns = options.max_iterations;
  job.notes = options.on_note;
  job.pipeline.threads = options.threads;
  job.pipeline.is_reproducible = options.reproducible;
  return Package(std::make_shared<package::Contents>(driver::compile_model(driver::import_model(job), job)));
}

}  // namespace ferrule
