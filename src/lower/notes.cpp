#include "lower/notes.hpp"

#include "plan/kernel_text.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// An origin has the model's own name in quotes.
std::string name_in(const ir::Origin& origin) {
  if (!origin) return "";
  const size_t first = origin->find('\'');
  const size_t last = origin->rfind('\'');
  return first < last ? origin->substr(first + 1, last - first - 1) : "";
}

/// Arguments begin with one of a few words, which keeps them apart from any other name in a source file.
std::string capture_name(const Capture& capture) {
  if (capture.name.starts_with('\x02')) return capture.name.substr(1);
  return "n " + plan::readable(Size::variable(capture.name, 0, 0));
}

std::vector<std::string> team_names(bool has_team) {
  return has_team ? std::vector<std::string>{"worker", "workers"} : std::vector<std::string>{};
}

}  // namespace

loop::Notes kernel_notes(const plan::Entry& entry, const plan::Step& call, const plan::Kernel& kernel,
                         const Callee& callee) {
  const ir::Origin origin = call.node != nullptr ? call.node->origin : nullptr;
  loop::Notes notes{name_in(origin), describe(kernel),
                    team_names(kernel.workers > 1 && !kernel.is_for_gpu())};
  if (origin) notes.comment.insert(notes.comment.begin(), "For " + *origin + ":");
  const std::vector<int>& buffers = call.as<plan::Call>()->arguments;
  std::map<std::string, std::string> names;
  for (int i = 0; i < buffers.size(); ++i) {
    std::string& name = names[argument_name(i)] = "scratch";
    if (i >= kernel.array_count) continue;
    const bool is_written = contains(map_each(kernel.outputs, std::mem_fn(&Place::buffer)), i);
    const plan::Accesses& accesses = is_written ? call.writes : call.reads;
    const auto access = std::ranges::find(accesses, buffers[i], &plan::Access::buffer);
    const plan::Buffer& buffer = entry.buffers[buffers[i]];
    const ir::Value value = access != accesses.end() ? access->value : ir::Value{};
    const std::string own =
        !buffer.name.empty() ? buffer.name : name_in(value ? value.node->origin : buffer.origin);
    name = (is_written ? "out " : "in ") + (own.empty() ? "array" : own);
    notes.comment.push_back(fmt::format("{}: {}{}", name, to_string(value ? value.type() : buffer.type),
                                        buffer.packing ? ", packed" : ""));
  }
  for (const Capture& capture : callee.captures)
    notes.arguments.push_back(names.contains(capture.name) ? names[capture.name] : capture_name(capture));
  return notes;
}

loop::Notes part_notes(const plan::Entry& entry, const plan::Step& step, const Callee& callee) {
  return {.comment = {fmt::format("Steps {} to {} of the plan of {}.", step.time, step.end,
                                  entry.signature.name)},
          .arguments = joined(team_names(step.is_concurrent()), map_each(callee.captures, capture_name))};
}

loop::Notes body_notes(const plan::Entry& entry) {
  loop::Notes notes{.comment = {fmt::format("The work of {}.", entry.signature.name)}};
  const auto list = [&](std::string_view array, const std::vector<ir::Port>& ports) {
    for (size_t i = 0; i < ports.size(); ++i)
      notes.comment.push_back(
          fmt::format("{}[{}] is {}: {}", array, i, ports[i].name, to_string(ports[i].type)));
  };
  list("inputs", entry.signature.inputs);
  list("outputs", entry.signature.outputs);
  notes.c_type =
      "int32_t(ferrule_context* context, const int64_t* sizes, const void* const* inputs, "
      "void* const* outputs, void* workspace)";
  return notes;
}

loop::Notes constant_notes(const plan::Buffer& buffer) {
  return {name_in(buffer.origin),
          {fmt::format("{}: {}{}", buffer.origin ? *buffer.origin : "A constant", to_string(buffer.type),
                       buffer.packing ? ", packed in the order in which its product reads it" : "")}};
}

}  // namespace ferrule::lower
