#include "driver/compile.hpp"

#include "driver/chosen_outputs.hpp"
#include "driver/derive_pass.hpp"
#include "driver/params.hpp"
#include "driver/port_names.hpp"
#include "driver/residents.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule {
namespace driver {
namespace {

Tensor constant_for(const ir::Port& input, const Array& array) {
  const Tensor given =
      Tensor::from_bytes(static_cast<ElementType>(array.type()), array.shape(), array.data());
  const Tensor value = convert_input(given, input.name, input.type.element, {});
  // One number serves for any shape of one element: `--const k=3` for i64[1].
  const bool wants_one = element_count(input.type.shape) == 1 && value.count() == 1;
  return wants_one ? value.reshaped(Dims(input.type.rank(), 1)) : value;
}

/// Reads the files of a job, and binds its constants in each.
class FileReader {
 public:
  FileReader(const Job& job, std::vector<std::string>* free_inputs)
      : job_(job),
        free_inputs_(free_inputs),
        names_(map_each(job.constants, [](const auto& entry) { return entry.first; })),
        index_(names_),
        unused_(names_.begin(), names_.end()) {}

  Program read_all() {
    Program program{read(job_.model)};
    for (const auto& [name, path] : job_.signatures) {
      package::check_signature_name(name);
      import::Model further = read(path);
      if (further.functions.size() > 1)
        fail("{}: it has several signatures of its own, so it must be the first model", path.string());
      further.functions[0].name = name;
      program.signatures.erase(name);
      program.functions.push_back(std::move(further.functions[0]));
      program.is_for_xla &= further.is_for_xla;
      program.ranks_follow_sizes |= further.ranks_follow_sizes;
      if (program.derivative_note.empty()) program.derivative_note = further.derivative_note;
    }
    check_all_were_used();
    return program;
  }

  const std::vector<Source>& sources() const { return sources_; }
  const std::vector<std::string>& outputs_left_out() const { return left_out_; }

 private:
  import::Model read(const std::filesystem::path& path) {
    sources_.push_back({path});
    std::set<std::string> bound;
    import::Options options{[&](int place, const ir::Port& input) -> std::optional<Tensor> {
      if (place == 0) bound.clear();  // A file may have several functions.
      sources_.back().inputs.push_back(input.name);
      const std::optional<size_t> position = index_.find(input.name);
      if (!position) {
        if (free_inputs_ != nullptr && sources_.size() == 1) free_inputs_->push_back(input.name);
        return std::nullopt;
      }
      if (!bound.insert(names_[*position]).second)
        fail("the constant '{}' fits more than one input; rename one of them in the model",
             names_[*position]);
      unused_.erase(names_[*position]);
      return constant_for(input, job_.constants.at(names_[*position]));
    }};
    options.for_derivatives = job_.keeps_derivative_rules || job_.wants_derivatives();
    options.most_extent = job_.max_extent;
    options.has_equal_extents =
        std::ranges::any_of(job_.derive, [](const std::string& kind) { return kind.starts_with("batch_"); });
    options.call_sizes = job_.call_sizes;
    if (sources_.size() == 1 && !job_.outputs.empty()) {
      options.needs_output = [&](const std::string& name) {
        if (may_need_output(job_, name)) return true;
        left_out_.push_back(name);
        return false;
      };
    }
    try {
      import::Model model = import::read_model(path, options);
      if (!model.note.empty()) job_.note(model.note);
      for (const ir::Function& function : model.functions) package::check_signature_name(function.name);
      sources_.resize(sources_.size() + model.functions.size() - 1, Source{path});
      return model;
    } catch (const import::NeedsConstant& needed) {
      if (sources_.size() > 1) throw Error(needed.what());  // `run` has no value to give it.
      if (job_.signatures.empty()) check_all_were_used();   // A misspelt name is the likelier cause.
      throw;
    }
  }

  void check_all_were_used() const {
    if (unused_.empty()) return;
    fail("{}: there is no input '{}' to make a constant; the inputs are: {}", job_.model.string(),
         *unused_.begin(), fmt::join(sources_[0].inputs, ", "));
  }

  const Job& job_;
  std::vector<std::string>* free_inputs_;
  std::vector<std::string> names_;
  NameIndex index_;
  std::set<std::string> unused_;
  std::vector<Source> sources_;
  std::vector<std::string> left_out_;
};

}  // namespace

Program read_program(const Job& job, std::vector<std::string>* free_inputs) {
  if (job.weights != "embedded" && job.weights != "separate" && job.weights != "floats" &&
      job.weights != kVariablesAsInputs)
    fail("weights cannot be '{}'; choose embedded, separate or floats", job.weights);
  if (job.emit != "library" && job.emit != "c")
    fail("there is no form '{}' to emit; choose library or c", job.emit);
  if (job.uses_gpu()) target::find_gpu(job.device);
  if (job.max_extent < 0 || job.max_extent > ir::kMaxSize)
    fail("--max-extent must be from 1 to {}", ir::kMaxSize);
  job.announce("import");
  FileReader reader(job, free_inputs);
  Program program = reader.read_all();
  blaming_model(job, [&] {
    check_names_differ(program.functions);
    choose_state(program, reader.sources(), job);
    keep_chosen_outputs(program, job, reader.outputs_left_out());
  });
  if (!job.params.empty())
    program.given_weights = bind_params(program.functions, program.residents.state, job.params, job.on_note);
  if (!job.initial_state.empty())
    read_initial_state(program.residents.state, job.initial_state, reader.sources()[0].inputs, job.on_note);
  return program;
}

Program import_model(const Job& job, std::vector<std::string>* free_inputs) {
  Program program = read_program(job, free_inputs);
  blaming_model(job, [&] { run_passes(program, job, "derive"); });
  return program;
}

package::Contents compile_model(Program model, const Job& job) {
  package::check_package_name(job.library_name());
  package::Contents contents{.source_format = model.format, .signatures = model.signatures};
  blaming_model(job, [&] {
    package::check_symbols(job.library_name(), map_each(model.functions, std::mem_fn(&ir::Function::name)),
                           job.uses_gpu());
    auto other_size_names = model.other_size_names;
    contents.library = build_library(std::move(model), job);
    contents.library.other_size_names = std::move(other_size_names);
  });
  return contents;
}

}  // namespace driver

Model Package::load() const { return driver::load_library(contents_->library); }

void Package::save(const std::filesystem::path& folder) const { package::write(*contents_, folder); }

Package compile(const std::filesystem::path& model, const CompileOptions& options) {
  driver::Job job{options, model};
  if (job.name.empty()) job.name = package::to_package_name(model.stem().string());
  return Package(std::make_shared<package::Contents>(driver::compile_model(driver::import_model(job), job)));
}

}  // namespace ferrule
