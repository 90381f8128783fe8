// The numbers are those of the fields in function.proto, op_def.proto, node_def.proto and attr_value.proto.
#include "import/saved_model/plan.hpp"

#include <set>

#include "import/import.hpp"
#include "import/saved_model/tensors.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/numbers.hpp"
#include "support/utility.hpp"

namespace ferrule::import::saved_model {
namespace {

using Terms = std::vector<Term>;

constexpr std::string_view kAdvice =
    "only what jax2tf serialises natively is read; convert a model of TensorFlow's own ops to ONNX with "
    "tf2onnx";

/// Each result of these is the operand at its position. A variable stands for its value.
bool passes_on(std::string_view op) {
  static const std::set<std::string_view> kOps{"Identity",        "IdentityN",      "NoOp",
                                               "PreventGradient", "ReadVariableOp", "XlaSharding"};
  return kOps.contains(op);
}

constexpr std::string_view kAssign = "AssignVariableOp";

bool is_call(std::string_view op) { return op == "PartitionedCall" || op == "StatefulPartitionedCall"; }

Message attribute_of(const Message& node, const std::string& name) {
  return Message(entries_of(node, 5)[name]);
}

std::string callee_of(const Message& node) {
  return std::string(attribute_of(node, "f").message(10).bytes(1));
}

/// jax2tf casts what has 64 bits, unless JAX was told to keep them.
bool is_cast(const Message& node) {
  return node.bytes(2) == "Cast" && attribute_of(node, "Truncate").integer(5) == 0;
}

size_t bytes_in(const Library& library) {
  size_t bytes = 0;
  for (const auto& [name, definition] : library) bytes += definition.size();
  return bytes;
}

class Planner {
 public:
  explicit Planner(const Library& library) : library_(library), inlined_(bytes_in(library)) {}

  Plan plan(const std::string& name) {
    check(name);
    unsupported_.throw_if_any();
    Terms arguments(definition_of(name).message(1).parts(2).size(), {Term::Kind::Argument});
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i].index = i;
    plan_.results = inline_function(name, arguments);
    return std::move(plan_);
  }

 private:
  struct Scope {
    std::map<std::string_view, std::string_view> nodes;
    std::map<std::string_view, Terms> values;  ///< Of each argument, and of the nodes met so far.
  };

  Message definition_of(const std::string& name) const {
    if (!library_.contains(name)) fail_damaged();
    return Message(library_.at(name));
  }

  /// Also the nodes that no result needs, since they may have effects.
  void check(const std::string& name) {
    const limits::NestingLevel level(depth_);
    if (!checked_.insert(name).second) return;
    for (const std::string_view part : definition_of(name).parts(3)) {
      const Message node(part);
      const std::string_view op = node.bytes(2);
      if (is_call(op)) {
        check(callee_of(node));
      } else if (!passes_on(op) && !is_cast(node) && op != kAssign && op != "Const" &&
                 op != "XlaCallModule") {
        unsupported_.add(op, fmt::format("node '{}'", node.bytes(1)), kAdvice);
      }
      if (writes(node)) writers_.insert(name);
    }
  }

  bool writes(const Message& node) const {
    return node.bytes(2) == kAssign || (is_call(node.bytes(2)) && writers_.contains(callee_of(node)));
  }

  Terms inline_function(const std::string& name, const Terms& arguments) {
    const Message definition = definition_of(name);
    const Message signature = definition.message(1);
    const std::vector<std::string_view> parameters = signature.parts(2);
    if (parameters.size() != arguments.size()) fail_damaged();
    inlined_.add(library_.at(name).size());
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i)
      scope.values[Message(parameters[i]).bytes(1)] = {arguments[i]};
    for (const std::string_view node : definition.parts(3)) scope.nodes[Message(node).bytes(1)] = node;
    auto returned = entries_of(definition, 4);
    Terms results = map_each(signature.parts(3), [&](std::string_view result) {
      return resolve(scope, returned[std::string(Message(result).bytes(1))]);
    });
    for (const auto& [node_name, node] : scope.nodes) {
      if (writes(Message(node))) values_of(scope, node_name);
    }
    return results;
  }

  /// "argument", or "node:output:2". Each op that is read has one list of outputs.
  Term resolve(Scope& scope, std::string_view reference) {
    const std::string_view name = reference.substr(0, reference.find(':'));
    size_t position = 0;
    if (name != reference && !parse_whole(reference.substr(reference.rfind(':') + 1), position))
      fail_damaged();
    const Terms& values = values_of(scope, name);
    if (position >= values.size()) fail_damaged();
    return values[position];
  }

  const Terms& values_of(Scope& scope, std::string_view name) {
    const limits::NestingLevel level(depth_);
    if (!scope.values.contains(name)) {
      if (!scope.nodes.contains(name)) fail_damaged();
      Terms results = results_of(scope, Message(scope.nodes.at(name)));
      scope.values[name] = std::move(results);
    }
    return scope.values.at(name);
  }

  Terms results_of(Scope& scope, const Message& node) {
    Terms operands;
    for (const std::string_view input : node.parts(3)) {
      if (!input.starts_with('^')) operands.push_back(resolve(scope, input));
    }
    const std::string_view op = node.bytes(2);
    if (passes_on(op)) return operands;
    if (is_call(op)) return inline_function(callee_of(node), operands);
    if (op == kAssign) {
      if (operands.size() != 2) fail_damaged();
      plan_.writes.push_back({operands[0], operands[1], std::string(node.bytes(1))});
      return {};
    }
    if (is_cast(node)) {
      if (operands.size() != 1) fail_damaged();
      operands[0].casts.push_back(element_of(attribute_of(node, "DstT").integer(6)));
      return operands;
    }
    if (op == "Const") return {{.kind = Term::Kind::Constant, .proto = attribute_of(node, "value").bytes(8)}};
    Terms results(attribute_of(node, "Tout").message(1).integers(6).size(),
                  {Term::Kind::Result, plan_.calls.size()});
    for (size_t i = 0; i < results.size(); ++i) results[i].result = i;
    const std::vector<std::string_view> platforms = attribute_of(node, "platforms").message(1).parts(2);
    plan_.calls.push_back(
        {attribute_of(node, "module").bytes(2), {platforms.begin(), platforms.end()}, operands});
    return results;
  }

  const Library& library_;
  Plan plan_;
  UnsupportedList unsupported_;
  std::set<std::string> checked_;
  std::set<std::string> writers_;  ///< Those of them that assign to a variable.
  int depth_ = 0;
  limits::Unfolding inlined_;  ///< Each call of a function reads it anew.
};

}  // namespace

Plan plan_of(const Library& library, const std::string& function) { return Planner(library).plan(function); }

}  // namespace ferrule::import::saved_model
