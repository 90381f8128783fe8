#include "import/saved_model/saved_model.hpp"

#include <set>
#include <unordered_set>

#include "import/saved_model/objects.hpp"
#include "import/saved_model/tensors.hpp"
#include "import/stablehlo/bytecode_parser.hpp"
#include "import/stablehlo/interface.hpp"
#include "import/stablehlo/jax_rules.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/utility.hpp"

namespace ferrule::import::saved_model {
namespace {

constexpr const char* kFileName = "saved_model.pb";

/// A function, and what it does with variables, which are nodes of the object graph.
struct Signature {
  const ConcreteFunction* source;
  ir::Function function;
  std::set<int64_t> read;                  ///< Those that its results depend on.
  std::map<int64_t, std::string> changed;  ///< With the node that assigns to each.
};

/// All that these values are made of.
std::unordered_set<ir::Value> sources_of(ir::Values pending) {
  std::unordered_set<ir::Value> seen;
  while (!pending.empty()) {
    const ir::Value value = pending.back();
    pending.pop_back();
    if (seen.insert(value).second) pending = joined(std::move(pending), inputs_of(*value.node));
  }
  return seen;
}

/// A variable of 64 bits comes back as JAX saw it, which is all that a later call sees of it too.
bool is_unchanged(ir::Value written, ir::Value variable) {
  if (written == variable) return true;
  return written.as<ir::Convert>() && written.operand(0) == variable && bit_width(written.element()) == 32 &&
         is_float(written.element()) == is_float(variable.element());
}

class FunctionReader {
 public:
  FunctionReader(Objects& objects, const ConcreteFunction& source, const Options& options)
      : objects_(objects),
        source_(source),
        options_(options),
        modules_(map_each(source.plan.calls,
                          [](const ModuleCall& call) { return stablehlo::parse_bytecode(call.module); })) {}

  Signature read() {
    arguments_ = stablehlo::add_inputs(function_, inputs(), options_);
    for (const int64_t node : source_.captured) arguments_.push_back(objects_.captured_value(graph(), node));
    for (size_t i = 0; i < modules_.size(); ++i)
      results_.push_back(lower(source_.plan.calls[i], modules_[i]));
    const auto paths = map_each(source_.outputs, std::mem_fn(&Leaf::path));
    function_.output_names = stablehlo::readable_names(paths, paths.size(), "result");
    graph().set_results(values_of(source_.plan.results));
    Signature signature{&source_};
    note_variables(signature);
    signature.function = std::move(function_);
    return signature;
  }

 private:
  ir::Graph& graph() const { return *function_.graph; }

  /// TensorFlow knows only that an extent varies. A module that takes the input has JAX's name for it.
  std::vector<ir::Port> inputs() const {
    std::map<size_t, ir::Shape> in_jax;
    if (!modules_.empty()) {
      const std::vector<Term>& operands = source_.plan.calls[0].operands;
      const std::vector<ir::Shape> shapes =
          stablehlo::argument_shapes(modules_[0], modules_[0].function(modules_[0].entry));
      if (shapes.size() < operands.size()) fail_damaged();
      for (size_t i = 0; i < operands.size(); ++i) {
        if (operands[i].kind == Term::Kind::Argument)
          in_jax[operands[i].index] = shapes[shapes.size() - operands.size() + i];
      }
    }
    const auto names = stablehlo::readable_names(map_each(source_.inputs, std::mem_fn(&Leaf::name)),
                                                 source_.inputs.size(), "input");
    std::vector<ir::Port> ports;
    for (size_t i = 0; i < names.size(); ++i) {
      const Dims& dims = source_.inputs[i].dims;
      ir::Shape shape = ir::to_shape(dims);
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] >= 0) continue;
        shape[axis] =
            in_jax[i].size() == dims.size()
                ? in_jax[i][axis]
                : ir::Size::variable(fmt::format("{}_dim{}", to_identifier(names[i], "input"), axis));
      }
      ports.push_back({names[i], {source_.inputs[i].element, shape}});
    }
    return ports;
  }

  ir::Value source_of(const Term& term) const {
    if (term.kind == Term::Kind::Constant) return constant_of(graph(), Message(term.proto));
    if (term.kind == Term::Kind::Argument) return arguments_.at(term.index);
    if (term.result >= results_.at(term.index).size()) fail_damaged();
    return results_[term.index][term.result];
  }

  ir::Values values_of(const std::vector<Term>& terms) const {
    return map_each(terms, [&](const Term& term) {
      ir::Value value = source_of(term);
      for (const ElementType type : term.casts) value = convert(value, type);
      return value;
    });
  }

  void note_variables(Signature& signature) const {
    const size_t first = source_.inputs.size();
    const auto sources = sources_of(function_.body().results);
    for (size_t i = first; i < arguments_.size(); ++i) {
      if (sources.contains(arguments_[i])) signature.read.insert(source_.captured[i - first]);
    }
    for (const auto& [variable, value, node] : source_.plan.writes) {
      if (variable.kind != Term::Kind::Argument || variable.index < first) fail_damaged();
      if (!is_unchanged(source_of(value), source_of(variable)))
        signature.changed.emplace(source_.captured.at(variable.index - first), node);
    }
  }

  ir::Values lower(const ModuleCall& call, const stablehlo::Module& module) {
    return stablehlo::lower_call(
        module, module.entry, function_,
        stablehlo::with_platform_index(graph(), module, call.platforms, values_of(call.operands)),
        stablehlo::ops_for(options_));
  }

  Objects& objects_;
  const ConcreteFunction& source_;
  const Options& options_;
  std::vector<stablehlo::Module> modules_;
  ir::Function function_;
  ir::Values arguments_;
  std::vector<ir::Values> results_;  ///< Of each call.
};

/// What is wrong with a function that changes a variable on which some result depends; or nothing. One on
/// which none does may change, as does the seed of a recurrent layer's dropout in Keras.
std::string complaint_about(const Signature& writer, const std::vector<Signature>& all) {
  for (const auto& [variable, node] : writer.changed) {
    const auto reads = [&](const Signature& other) { return other.read.contains(variable); };
    if (std::ranges::none_of(all, reads)) continue;
    return fmt::format(
        "signature '{}': node '{}' changes a variable in each call; export the model with training=False, or "
        "pass the variable in and out, and keep it with --state",
        writer.source->name, node);
  }
  return {};
}

Model read_folder(const std::filesystem::path& folder, const Options& options) {
  const MappedFile file(folder / kFileName);
  Objects objects(folder, file.bytes());
  Model model{.format = "jax2tf SavedModel", .is_for_xla = true};
  model.derivative_note =
      "a SavedModel's stored gradient is not read, so apart from the rules of JAX's own functions the "
      "program is "
      "differentiated as written";
  const std::vector<ConcreteFunction> sources = objects.functions();
  // An object may have a training step beside what it serves.
  const auto is_helper = [](const ConcreteFunction& f) { return !f.is_signature && !f.plan.writes.empty(); };
  const auto is_optional = [&](const ConcreteFunction& f) {
    return is_helper(f) && (&f != sources.data() || !std::ranges::all_of(sources, is_helper));
  };
  std::vector<Signature> all;
  for (const ConcreteFunction& source : sources) {
    try {
      all.push_back(FunctionReader(objects, source, options).read());
    } catch (Error& error) {
      add_place(error, fmt::format("signature '{}'", source.name));
      if (!is_optional(source)) throw;
    }
  }
  UniqueNames names;
  for (Signature& each : all) {
    const std::string complaint = complaint_about(each, all);
    if (!complaint.empty() && !is_optional(*each.source)) fail("{}", complaint);
    if (!complaint.empty()) continue;
    each.function.name =
        names.claim(model.functions.empty() ? "main" : to_identifier(each.source->name, "signature"));
    if (each.source->is_signature) model.signatures.emplace(each.source->name, each.function.name);
    model.functions.push_back(std::move(each.function));
  }
  return model;
}

}  // namespace

bool recognises(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.filename() == kFileName || std::filesystem::is_regular_file(path / kFileName, ignored);
}

Model read(const std::filesystem::path& path, const Options& options) {
  try {
    return read_folder(std::filesystem::is_directory(path) ? path : path.parent_path(), options);
  } catch (const protozero::exception&) {
    fail_damaged();
  }
}

}  // namespace ferrule::import::saved_model
