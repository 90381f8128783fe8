#include "import/onnx/node_order.hpp"

#include <queue>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::onnx {
namespace {

using Names = std::set<std::string_view>;

/// Its inputs, and what its subgraphs take from outside.
Names names_read_by(const NodeProto& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const AttributeProto& attribute : node.attributes) {
    for (const GraphProto& graph : attribute.graphs) {
      Names own;
      for (const ValueInfoProto& input : graph.inputs) own.insert(input.name);
      for (const TensorProto& tensor : graph.initializers) own.insert(tensor.name);
      for (const NodeProto& inner : graph.nodes) {
        for (const std::string_view name : names_read_by(inner)) {
          if (!own.contains(name)) names.insert(name);
        }
        own.insert(inner.outputs.begin(), inner.outputs.end());
      }
      for (const ValueInfoProto& output : graph.outputs) {
        if (!own.contains(output.name)) names.insert(output.name);
      }
    }
  }
  names.erase("");
  return names;
}

void for_each_subgraph(GraphProto& graph, void (*action)(GraphProto&)) {
  for (NodeProto& node : graph.nodes) {
    for (AttributeProto& attribute : node.attributes) std::ranges::for_each(attribute.graphs, action);
  }
}

}  // namespace

void collect_used_names(const GraphProto& graph, Names& names) {
  for (const ValueInfoProto& output : graph.outputs) names.insert(output.name);
  for (const NodeProto& node : graph.nodes) names.merge(names_read_by(node));
}

void sort_nodes(GraphProto& graph) {
  for_each_subgraph(graph, sort_nodes);
  const int count = static_cast<int>(graph.nodes.size());
  std::map<std::string_view, int> makers;
  for (int i = 0; i < count; ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) makers.emplace(name, i);
  }
  for (const ValueInfoProto& input : graph.inputs) makers.erase(input.name);
  for (const TensorProto& tensor : graph.initializers) makers.erase(tensor.name);
  std::vector<std::vector<int>> users(count);
  std::vector<int> awaited(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < count; ++i) {
    for (const std::string_view name : names_read_by(graph.nodes[i])) {
      // A node that reads its own output's name means an outer one.
      if (!makers.contains(name) || makers.at(name) == i) continue;
      users[makers.at(name)].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.push(i);
  }
  std::vector<NodeProto> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[next]));
    for (const int user : users[next]) {
      if (--awaited[user] == 0) ready.push(user);
    }
  }
  if (sorted.size() < count) {
    const NodeProto& stuck = graph.nodes[std::ranges::max_element(awaited) - awaited.begin()];
    fail(
        "the {} node that makes '{}' waits for nodes that need each other; check the model with onnx.checker",
        stuck.op_type, fmt::join(stuck.outputs, ", "));
  }
  graph.nodes = std::move(sorted);
}

void remove_unused_nodes(GraphProto& graph) {
  Names used;
  for (const ValueInfoProto& output : graph.outputs) used.insert(output.name);
  std::vector<NodeProto> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](std::string_view name) { return used.contains(name); }))
      continue;
    used.merge(names_read_by(*node));
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void merge_equal_searches(GraphProto& graph) {
  for_each_subgraph(graph, merge_equal_searches);
  std::map<std::string_view, std::string_view> results;
  for (NodeProto& node : graph.nodes) {
    // A file that gives one name twice may mean another value by it from here on.
    for (const std::string_view name : node.outputs) {
      std::erase_if(results, [&](const auto& entry) { return entry.first == name || entry.second == name; });
    }
    if (node.op_type != "NonZero" || !node.domain.empty() || node.inputs.size() != 1 ||
        node.outputs.size() != 1)
      continue;
    if (const auto [first, is_new] = results.emplace(node.inputs[0], node.outputs[0]); !is_new) {
      node.op_type = "Identity";
      node.inputs = {first->second};
    }
  }
}

}  // namespace ferrule::import::onnx
