// The numbers are those of the fields in saved_model.proto, meta_graph.proto, saved_object_graph.proto and
// struct.proto.
#include "import/saved_model/objects.hpp"

#include "import/import.hpp"
#include "import/saved_model/tensors.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::saved_model {
namespace {

constexpr const char* kDefaultSignature = "serving_default";

/// In the order of tf.nest.flatten. Python values, which a trace has built in, are left out.
void collect_leaves(const Message& value, const std::string& path, std::vector<Leaf>& leaves, int& depth) {
  const limits::NestingLevel level(depth);
  const auto visit = [&](std::string_view part, std::string_view key) {
    collect_leaves(Message(part), fmt::format("{}[{}]", path, key), leaves, depth);
  };
  if (value.has(33)) {
    const Message spec = value.message(33);
    leaves.push_back(
        {std::string(spec.bytes(1)), path, element_of(spec.integer(3)), dims_of(spec.message(2))});
  }
  if (value.has(34)) fail("it passes a variable or a composite tensor; save a function of plain tensors");
  int position = 0;
  for (const std::string_view item : joined(value.message(51).parts(1), value.message(52).parts(1)))
    visit(item, std::to_string(position++));
  for (const auto& [key, item] : entries_of(value.message(53), 1)) visit(item, key);
  for (const std::string_view field : value.message(54).parts(2))
    visit(Message(field).bytes(2), Message(field).bytes(1));
}

std::vector<Leaf> leaves_of(const Message& value) {
  std::vector<Leaf> leaves;
  int depth = 0;
  collect_leaves(value, "", leaves, depth);
  return leaves;
}

bool does_the_same(const ConcreteFunction& a, const ConcreteFunction& b) {
  return a.plan == b.plan && a.captured == b.captured;
}

}  // namespace

Objects::Objects(std::filesystem::path folder, std::string_view bytes) : folder_(std::move(folder)) {
  const Message meta_graph = Message(bytes).message(2);
  if (!meta_graph.has(2)) fail_damaged();
  if (!meta_graph.has(7)) fail("this SavedModel is of TensorFlow 1; convert it to ONNX with tf2onnx");
  const Message graph = meta_graph.message(2);
  graph_nodes_ = graph.parts(1);
  for (const std::string_view function : graph.message(2).parts(1))
    library_[std::string(Message(function).message(1).bytes(1))] = function;
  objects_ = meta_graph.message(7).parts(1);
  concrete_functions_ = entries_of(meta_graph.message(7), 2);
}

Message Objects::object(int64_t node) const {
  if (node < 0 || node >= std::ssize(objects_)) fail_damaged();
  return Message(objects_[node]);
}

std::map<std::string, int64_t> Objects::children_of(int64_t node) const {
  std::map<std::string, int64_t> children;
  for (const std::string_view child : object(node).parts(1))
    children[std::string(Message(child).bytes(2))] = Message(child).integer(1);
  return children;
}

ConcreteFunction Objects::concrete(std::string name, std::string_view definition) const {
  const std::string key(definition);
  if (!concrete_functions_.contains(key)) fail_damaged();
  const Message saved(concrete_functions_.at(key));
  ConcreteFunction function{std::move(name), plan_of(library_, key), leaves_of(saved.message(3)),
                            leaves_of(saved.message(4)), saved.integers(2)};
  if (function.inputs.size() + function.captured.size() !=
          Message(library_.at(key)).message(1).parts(2).size() ||
      function.outputs.size() != function.plan.results.size())
    fail_damaged();
  return function;
}

std::vector<ConcreteFunction> Objects::functions() const {
  const auto members = children_of(0);
  std::vector<ConcreteFunction> all;
  if (members.contains("signatures")) {
    for (const auto& [name, node] : children_of(members.at("signatures")))
      all.insert(name == kDefaultSignature ? all.begin() : all.end(),
                 concrete(name, object(node).message(8).bytes(1)));
  }
  std::optional<Unsupported> refusal;
  for (const auto& [member, node] : members) {
    const std::string name = member == "__call__" ? "call" : member;
    int count = 0;
    for (const std::string_view trace : object(node).message(6).parts(1)) {
      try {
        ConcreteFunction function =
            concrete(count++ == 0 ? name : fmt::format("{}_{}", name, count - 1), trace);
        function.is_signature = false;
        const auto is_same = [&](const ConcreteFunction& other) { return does_the_same(function, other); };
        if (!function.plan.calls.empty() && std::ranges::none_of(all, is_same))
          all.push_back(std::move(function));
      } catch (const Unsupported& unsupported) {
        refusal = unsupported;  // An object may have helpers of plain TensorFlow.
      }
    }
  }
  if (all.empty() && refusal) throw Unsupported(*refusal);
  if (all.empty())
    fail("this SavedModel has no signature; give its tf.function an input_signature, and save it again");
  return all;
}

ir::Value Objects::captured_value(ir::Graph& graph, int64_t node) {
  const Message saved = object(node);
  if (saved.has(9)) {
    const auto found = std::ranges::find(graph_nodes_, saved.message(9).bytes(1),
                                         [](std::string_view each) { return Message(each).bytes(1); });
    if (found == graph_nodes_.end()) fail_damaged();
    return constant_of(graph, Message(entries_of(Message(*found), 5)["value"]).message(8));
  }
  if (!saved.has(7))
    fail("a function uses a resource that is no variable, such as a table; save one of arrays alone");
  const auto& [name, value] = variable_at(node);
  return name.empty() ? constant(graph, value) : weight(graph, name, value);
}

const NamedTensor& Objects::variable_at(int64_t node) {
  if (values_.contains(node)) return values_.at(node);
  if (!checkpoint_) checkpoint_.emplace(folder_);
  NamedTensor variable = checkpoint_->variable(node);
  const std::string_view own = object(node).message(7).bytes(6);
  const auto has_that_name = [&](std::string_view other) {
    return Message(other).message(7).bytes(6) == own;
  };
  if (!own.empty() && own != "Variable" && std::ranges::count_if(objects_, has_that_name) == 1)
    variable.name = own;
  return values_[node] = variable;
}

}  // namespace ferrule::import::saved_model
