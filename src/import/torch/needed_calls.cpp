#include "import/torch/needed_calls.hpp"

#include <set>

#include "import/torch/operators.hpp"
#include "support/names.hpp"

namespace ferrule::import::torch {
namespace {

using Names = std::set<std::string>;

void add_names(const Argument& argument, Names& names) {
  if (argument.is_named()) names.insert(argument.text);
  for (const Argument& item : argument.items) add_names(item, names);
}

Names names_read_by(const Call& call) {
  Names names;
  for (const auto& [key, argument] : call.arguments) add_names(argument, names);
  return names;
}

/// "add" for "aten.add.Tensor".
std::string op_name(const Call& call) {
  const std::string rest = call.target.substr(call.target.find('.') + 1);
  return rest.substr(0, rest.find('.'));
}

/// Other operators, and the graphs of `with` blocks, may change any argument.
Names names_changed_by(const Call& call) {
  if (!call.target.starts_with("aten.") &&
      (call.outputs.empty() || call.target.starts_with("higher_order.wrap")))
    return names_read_by(call);
  const std::string name = op_name(call);
  const bool is_in_place = name.starts_with("__") ? name.starts_with("__i") : name.ends_with('_');
  Names names;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const auto& [key, argument] = call.arguments[i];
    if ((i == 0 && is_in_place) || has_word("out running_mean running_var", key)) add_names(argument, names);
  }
  return names;
}

/// It errs on the side of views.
bool makes_new_storage(const Call& call) {
  return !is_supported(call) ||
         has_word(
             "linear conv1d conv2d conv3d convolution addmm mm bmm matmul add sub mul div clone cat stack "
             "relu tanh "
             "sigmoid batch_norm layer_norm zeros zeros_like new_zeros ones empty full",
             op_name(call));
}

class Needs {
 public:
  explicit Needs(const Program& program) : graph_(program.graph), is_needed_(graph_.calls.size()) {
    for (const Argument& output : graph_.outputs) add_names(output, used_);
    // A change to an input or to a stored tensor outlasts the call.
    for (const Argument& input : graph_.inputs) {
      add_names(input, used_);
      if (input.is_named()) storages_[input.text] = {input.text};
    }
    for (const Call& call : graph_.calls) {
      const Names shared = makes_new_storage(call) && names_changed_by(call).empty()
                               ? Names{}
                               : storages_of(names_read_by(call));
      for (const Argument& output : call.outputs) {
        if (output.is_named()) (storages_[output.text] = shared).insert(output.text);
      }
    }
    while (sweep()) {
    }
  }

  bool is_needed(size_t position) const { return is_needed_[position]; }

 private:
  Names storages_of(const Names& names) const {
    Names all;
    for (const std::string& name : names) {
      if (const auto found = storages_.find(name); found != storages_.end()) all.merge(Names(found->second));
    }
    return all;
  }

  bool sweep() {
    const auto is_used = [&](const std::string& name) { return used_.contains(name); };
    bool has_grown = false;
    for (size_t i = graph_.calls.size(); i-- > 0;) {
      if (is_needed_[i]) continue;
      const Call& call = graph_.calls[i];
      Names made;
      for (const Argument& output : call.outputs) add_names(output, made);
      if (std::ranges::none_of(made, is_used) &&
          std::ranges::none_of(storages_of(names_changed_by(call)), is_used))
        continue;
      is_needed_[i] = has_grown = true;
      used_.merge(names_read_by(call));
    }
    return has_grown;
  }

  const Graph& graph_;
  std::vector<bool> is_needed_;
  Names used_;
  std::map<std::string, Names> storages_;  ///< For each tensor, those that it may be a view of.
};

/// Sizes and the assertions on them cost nothing, and stay wherever their tensors do.
bool is_about_sizes(const Call& call) {
  return std::ranges::none_of(call.outputs,
                              [](const Argument& output) { return output.kind == Argument::Kind::Tensor; }) &&
         is_supported(call);
}

}  // namespace

void keep_needed_calls(Program& program, const Options& options) {
  if (!options.needs_output) return;
  Graph& graph = program.graph;
  size_t leaf = 0;
  for (size_t i = 0; i < graph.outputs.size() && leaf < program.result_names.size(); ++i) {
    const Role& role = program.output_roles[i];
    if (role.kind == "token" || !role.name.empty()) continue;
    const std::string& name = program.result_names[leaf++];
    if (graph.outputs[i].kind != Argument::Kind::None && !options.needs_output(name)) graph.outputs[i] = {};
  }
  const Needs needs(program);
  Names defined;
  for (const Argument& input : graph.inputs) add_names(input, defined);
  std::vector<Call> kept;
  for (size_t i = 0; i < graph.calls.size(); ++i) {
    const Call& call = graph.calls[i];
    if (!needs.is_needed(i) && !(is_about_sizes(call) && std::ranges::includes(defined, names_read_by(call))))
      continue;
    for (const Argument& output : call.outputs) add_names(output, defined);
    kept.push_back(call);
  }
  graph.calls = std::move(kept);
}

}  // namespace ferrule::import::torch
