#include "plan/outline.hpp"

#include "ir/residents.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;

class Outliner {
 public:
  Outliner(const Task& task, const Leaves& leaves, const FusedProducts& fused_products)
      : task_(task), leaves_(leaves), fused_products_(fused_products) {}

  Outline run() {
    const Work& work = task_.work;
    const auto copy_values = [&](const Values& values) {
      return map_each(values, [&](Value value) { return copy(value); });
    };
    const auto copy_nodes = [&](const Nodes& nodes) {
      return map_each(nodes, [&](const Node* node) { return copy(node->result()).node; });
    };
    kernel_.work.results = copy_values(work.results);
    kernel_.work.terms = copy_values(work.terms);
    kernel_.work.anchors = copy_nodes(work.anchors);
    kernel_.work.views = copy_nodes(work.views);
    if (work.node) kernel_.work.node = kernel_.work.results[0].node;
    graph_->set_results(kernel_.work.written());
    kernel_.outputs = map_each(task_.outputs, [&](const Place& place) { return in_argument(place); });
    kernel_.tile = task_.tile;
    kernel_.stores_last = task_.stores_last;
    kernel_.array_count = static_cast<int>(outline_.arguments.size());
    kernel_.graph = std::move(graph_);
    return std::move(outline_);
  }

 private:
  Place in_argument(Place place) {
    const auto [entry, is_new] = arguments_.try_emplace(place.buffer, outline_.arguments.size());
    if (is_new) outline_.arguments.push_back({place.buffer});
    place.buffer = entry->second;
    return place;
  }

  Value with_place(Value original, Value copied, const Place& place) {
    kernel_.leaves.places.emplace(copied, place);
    outline_.leaves.push_back({original, copied, place.buffer});
    return copied;
  }

  Value with_own_argument(Value original, Value copied) {
    outline_.arguments.push_back({.known = original});
    const auto number = static_cast<int>(outline_.arguments.size()) - 1;
    return with_place(original, copied, Place::dense(number, original.shape()));
  }

  Value parameter_like(Value value) { return graph_->add_parameter(value.type()); }

  Value index_parameter(Value value, Size index) {
    if (!index.is_constant()) {
      outline_.indices.push_back(index);
      const auto number = static_cast<int>(kernel_.indices.size());
      index = kernel_.indices.emplace_back(index_variable(Maker::Call, number, index.as_atom()->second));
    }
    return kernel_.leaves.sizes.emplace(parameter_like(value), index).first->first;
  }

  /// None for a value that the kernel computes.
  Value as_leaf(Value value) {
    if (is_empty(value.shape()) && value.node != task_.work.node) return parameter_like(value);
    if (const auto size = leaves_.sizes.find(value); size != leaves_.sizes.end())
      return index_parameter(value, size->second);
    // A sum of indices is worked out again, so that an address that depends on it stays a size.
    if (const auto place = leaves_.places.find(value);
        place != leaves_.places.end() && !as_size(leaves_, value))
      return with_place(value, parameter_like(value), in_argument(place->second));
    // The elements of a tiny constant may become immediates, so it is a part of the kernel.
    if (value.as<Weight>() || (value.as<Constant>() && !is_tiny(value.shape())))
      return with_own_argument(value, parameter_like(value));
    return {};
  }

  Value copy(Value value) {
    if (!copies_.contains(value)) {
      const Value leaf = as_leaf(value);
      leaf ? void(copies_.emplace(value, leaf)) : copy_node(*value.node);
    }
    return copies_.at(value);
  }

  Value copy_operand(const Node& node, int position) {
    const Value operand = node.operands[position];
    if (node.as<Scatter>() && position == 0) return parameter_like(operand);  // It lies in the output.
    if (node.as<Routine>()) {
      const Place place = in_argument(Place::dense(task_.operands[position], operand.shape()));
      return with_place(without_reshapes(operand), parameter_like(operand), place);
    }
    if (node.as<Dot>() && contains(task_.work.anchors, &node) && is_known_beforehand(operand))
      return *kernel_.known.insert(with_own_argument(operand, parameter_like(operand))).first;
    return copy(operand);
  }

  void copy_node(const Node& node) {
    Values operands;
    for (int i = 0; i < node.operands.size(); ++i) operands.push_back(copy_operand(node, i));
    if (!node.regions.empty())
      std::ranges::for_each(captured_values(node), [&](Value value) { copy(value); });
    const auto regions = map_each(node.regions, [&](const Region* region) { return copy_region(*region); });
    const Node& copied = graph_->add(node.op, std::move(operands), regions);
    for (const Value result : node.results()) copies_.emplace(result, copied.result(result.index));
    const Value value = node.result();
    if (fused_products_.contains(value)) kernel_.fused_products.insert(copied.result());
    if (value.as<Weight>() || (value.as<Constant>() && element_count(value.shape()) != 1))
      with_own_argument(value, copied.result());
  }

  const Region* copy_region(const Region& region) {
    return graph_->make_region(types_of(region.parameters), [&](const Values& parameters) {
      for (size_t i = 0; i < parameters.size(); ++i) copies_.emplace(region.parameters[i], parameters[i]);
      for (const Node* node : region.nodes) {
        if (!node->types.empty()) copy_node(*node);
      }
      return map_each(region.results, [&](Value result) { return copies_.at(result); });
    });
  }

  const Task& task_;
  const Leaves& leaves_;
  const FusedProducts& fused_products_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Outline outline_;
  Kernel& kernel_ = outline_.kernel;
  std::unordered_map<Value, Value> copies_;
  std::unordered_map<int, int> arguments_;  ///< By buffer.
};

}  // namespace

Outline outline(const Task& task, const Leaves& leaves, const FusedProducts& fused_products) {
  return Outliner(task, leaves, fused_products).run();
}

}  // namespace ferrule::plan
