// An exported program's inputs, weights, constraints and outputs.
#include "import/torch/torch.hpp"

#include "import/declared_state.hpp"
#include "import/eager_model.hpp"
#include "import/torch/archive.hpp"
#include "import/torch/expressions.hpp"
#include "import/torch/guards.hpp"
#include "import/torch/needed_calls.hpp"
#include "import/torch/operators.hpp"
#include "import/torch/shared_storage.hpp"
#include "support/names.hpp"

namespace ferrule::import::torch {
namespace {

using ir::Size;
using ir::Value;

/// The stored tensors that are arguments of quantisation operators: steps, biases and zero points.
std::set<std::string> quantized_tensors(const Program& program) {
  std::set<std::string> arguments;
  for (const Call& call : program.graph.calls) {
    if (call.target.find("quantize") == std::string::npos) continue;
    for (const auto& [key, argument] : call.arguments) arguments.insert(argument.text);
  }
  std::set<std::string> names;
  for (size_t i = 0; i < program.input_roles.size(); ++i) {
    if (arguments.contains(program.graph.inputs[i].text)) names.insert(program.input_roles[i].name);
  }
  return names;
}

class Reader {
 public:
  /// The stored tensors among `changed` become inputs, and any other that the model changes is added to it.
  Reader(Archive& archive, const Program& program, const Options& options, RankCase& rank_case,
         std::set<std::string>& changed)
      : archive_(archive),
        program_(program),
        options_(options),
        changed_(changed),
        quantized_(quantized_tensors(program)),
        given_size_names_(archive.size_names()),
        context_{function_, options, rank_case} {}

  ir::Function read() {
    Handles inputs;
    for (size_t i = 0; i < program_.input_roles.size(); ++i)
      inputs.push_back(add_input(program_.input_roles[i], program_.graph.inputs[i]));
    share_changed_storages(inputs);
    apply_guards(program_, context_, inputs);
    const ir::Values before =
        map_each(inputs, [](const Handle& input) { return input ? input.read() : Value{}; });
    add_outputs(lower_graph(context_, program_.graph, inputs), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] && inputs[i].was_written() && inputs[i].read() != before[i])
        add_change(program_.input_roles[i], program_.graph.inputs[i], inputs[i].read());
    }
    return std::move(function_);
  }

 private:
  /// PyTorch stores only names such as `s31`, so a size is called after the first axis that has it.
  std::string name_of_size(const std::string& input, size_t axis) {
    const std::string place = fmt::format("{}_dim{}", to_identifier(input, "input"), axis);
    return size_names_.claim(given_size_names_.contains(place) ? given_size_names_.at(place) : place);
  }

  Size extent_of(const Extent& extent, const std::string& input, size_t axis) {
    if (extent.expression.empty()) return extent.example;
    const std::optional<Size> size = parse_size(extent.expression, [&](const std::string& symbol) {
      const auto [entry, is_new] = context_.symbols.try_emplace(symbol);
      if (is_new) entry->second = Size::variable(name_of_size(input, axis));
      return std::optional(entry->second);
    });
    if (!size) fail("its extent {} is not supported; export it with a Dim of its own", extent.expression);
    return *size;
  }

  Handle add_user_input(const Argument& argument) {
    if (!argument.is_named())
      return Scope{context_, program_.graph}.handle_of(argument.kind == Argument::Kind::Text ? Argument{}
                                                                                             : argument);
    ir::Type type{argument.kind == Argument::Kind::SymFloat ? ElementType::F64 : ElementType::I64};
    if (argument.kind == Argument::Kind::Tensor) {
      const TensorMeta& meta = Scope{context_, program_.graph}.meta_of(argument);
      type.element = meta.element();
      for (const Extent& extent : meta.sizes)
        type.shape.push_back(extent_of(extent, argument.text, type.shape.size()));
    }
    const Value input = import::add_input(function_, position_++, {argument.text, type}, options_);
    // An input that was made a constant fixes those of its sizes that no other input has had.
    for (int k = 0; k < input.rank(); ++k) {
      const auto symbol = std::ranges::find_if(
          context_.symbols, [&](const auto& entry) { return entry.second == type.shape[k]; });
      if (symbol != context_.symbols.end()) symbol->second = input.extent(k);
    }
    return Handle(input);
  }

  Handle add_stored(const Role& role) {
    const StoredTensor& stored = archive_.find(role.name);
    for (const auto& [earlier, handle] : stored_) {
      if (*earlier == stored) return handle;
    }
    return stored_.emplace_back(&stored, value_of(role, stored)).second;
  }

  /// Other integers are indices, counts and masks, which are part of the program.
  bool is_weight(const Role& role, ElementType type) const {
    return is_float(real_type(type)) || type == ElementType::I8 || quantized_.contains(role.name);
  }

  Value value_of(const Role& role, StoredTensor stored) {
    ir::Graph& graph = *function_.graph;
    if (changed_.contains(role.name))
      return function_.add_input(role.name, ir::type_of(archive_.load(stored)));
    if (role.kind != "tensor_constant" && !stored.is_pickled && is_weight(role, stored.meta.element()))
      return weight(graph, role.name, archive_.load(stored));
    // What `expand` made stays a broadcast.
    const ir::Shape shape =
        map_each(stored.meta.sizes, [](const Extent& extent) { return Size(extent.example); });
    for (size_t k = 0; k < std::min(shape.size(), stored.meta.strides.size()); ++k) {
      int64_t& extent = stored.meta.sizes[k].example;
      if (stored.meta.strides[k].example == 0) extent = std::min<int64_t>(extent, 1);
    }
    return broadcast_to(constant(graph, archive_.load(stored)), shape);
  }

  Handle add_input(const Role& role, const Argument& argument) {
    try {
      if (role.kind == "user_input" || role.kind == "constant_input") return add_user_input(argument);
      if (role.kind == "parameter" || role.kind == "buffer" || role.kind == "tensor_constant")
        return add_stored(role);
      if (role.kind == "token") return {};
      fail("it is no tensor; export the model without custom objects and side effects");
    } catch (Error& error) {
      add_place(error, fmt::format("{} '{}'", role.kind == "user_input" ? "input" : role.kind,
                                   role.name.empty() ? argument.text : role.name));
      throw;
    }
  }

  void share_changed_storages(Handles& inputs) {
    std::vector<std::pair<const StoredTensor*, Handle*>> changing;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = program_.input_roles[i].name;
      if (changed_.contains(name)) changing.emplace_back(&archive_.find(name), &inputs[i]);
    }
    share_storages(changing);
  }

  void add_outputs(const Handles& outputs, const Handles& inputs) {
    const ir::Values values =
        map_each(outputs, [](const Handle& output) { return output ? output.read() : Value{}; });
    size_t leaf = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Role& role = program_.output_roles[i];
      if (role.kind == "token") continue;
      if (!role.kind.ends_with("_mutation")) {
        const bool is_named = leaf < program_.result_names.size() && role.name.empty();
        if (values[i])
          function_.add_output(is_named ? program_.result_names[leaf] : fmt::format("gradient.{}", role.name),
                               values[i]);
        leaf += is_named ? 1 : 0;
        continue;
      }
      for (size_t k = 0; k < inputs.size(); ++k) {
        const bool is_target =
            role.name == (role.kind == "user_input_mutation" ? program_.graph.inputs[k].text
                                                             : program_.input_roles[k].name);
        if (is_target && inputs[k] && values[i]) inputs[k].write(values[i]);
      }
    }
  }

  /// A call never writes to its inputs, so one that the model changes in place is a further output.
  void add_change(const Role& role, const Argument& input, Value value) {
    if (role.kind == "user_input") return function_.add_output(input.text + ".updated", value);
    const bool is_known = !changed_.insert(role.name).second;
    for (const Role& other : program_.input_roles) {
      if (!other.name.empty() && overlap(archive_.find(role.name), archive_.find(other.name)))
        changed_.insert(other.name);
    }
    // Of two names for one tensor, only the first is an input.
    if (!is_known || !contains(function_.input_names, role.name)) return;
    if (std::ranges::count(function_.input_names, role.name) > 1)
      fail("the model changes its {} '{}', and has an input of that name; rename one", role.kind, role.name);
    function_.add_output(role.name + std::string(kNextValue), value);
  }

  Archive& archive_;
  const Program& program_;
  const Options& options_;
  std::set<std::string>& changed_;
  std::set<std::string> quantized_;
  std::map<std::string, std::string> given_size_names_;
  ir::Function function_;
  Context context_;
  int position_ = 0;
  std::vector<std::pair<const StoredTensor*, Handle>> stored_;
  UniqueNames size_names_;
};

}  // namespace

bool recognises(std::string_view bytes) {
  return looks_like_zip(bytes) && std::ranges::any_of(ZipReader(bytes).names(), [](const std::string& name) {
           return name.ends_with("/archive_format");
         });
}

bool has_operator(const std::string& target) { return is_supported({target}); }

/// Only lowering shows which stored tensors change, so a model with any is read twice.
Model read(const MappedFile& file, const Options& options) {
  Archive archive(file);
  Program program = archive.program();
  keep_needed_calls(program, options);
  check_supported(program);
  std::set<std::string> changed;
  const auto read_case = [&](const Options& own, RankCase& rank_case) {
    for (const RankCase unasked = rank_case;; rank_case = unasked) {
      const size_t known = changed.size();
      ir::Function function = Reader(archive, program, own, rank_case, changed).read();
      if (changed.size() == known) return function;
    }
  };
  Model model = read_eager_model(fmt::format("PyTorch {} exported program", printable(program.torch_version)),
                                 options, read_case);
  for (const auto& [place, name] : archive.size_names())
    model.other_size_names[name] = to_identifier(place, "size");
  return model;
}

}  // namespace ferrule::import::torch
