#include "ir/graph.hpp"

#include <unordered_set>

#include "ir/shape_rules.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

struct Captures {
  void collect(const Region& region) {
    open.push_back(&region);
    for (const Node* node : region.nodes) {
      use(node->operands);
      for (const Region* inner : node->regions) collect(*inner);
    }
    use(region.results);
    open.pop_back();
  }

  void use(const Values& values) {
    for (const Value value : values) {
      const bool is_own = value.node->parent == open.back() || contains(open, value.node->parent);
      if (!is_own && seen.insert(value).second) captured.push_back(value);
    }
  }

  std::vector<const Region*> open;  ///< The region at hand last, after those around it.
  std::unordered_set<Value> seen;
  Values captured;
};

}  // namespace

const Size& Value::extent(int axis) const {
  if (axis < 0 || axis >= rank()) fail("a tensor of the type {} has too few axes", to_string(type()));
  return shape()[axis];
}

Values Node::results() const {
  Values values;
  values.reserve(types.size());
  for (int i = 0; i < types.size(); ++i) values.push_back(result(i));
  return values;
}

Graph::Graph() : cursor_(&regions_.emplace_back()) {}

Node& Graph::create(Op op, Values operands, std::vector<const Region*> regions) {
  for (const Value operand : operands) FERRULE_CHECK(operand && operand.node->graph == this);
  // The time and memory that a node takes grow with its rank, so a node of many axes may come less often.
  const int64_t share = operands.empty() ? 1 : 1 + operands[0].rank() / limits::kAxesPerNode;
  if (node_count() * share >= limits::kMostNodes) {
    throw limits::Exceeded(
        fmt::format("the program grows past the limit of {} primitives; write repeated work as a loop, or "
                    "split the model",
                    limits::kMostNodes / share));
  }
  std::vector<Type> types = infer_types(op, operands, regions);
  return nodes_.emplace_back(Node{std::move(op), std::move(operands), std::move(regions), std::move(types),
                                  origin_, this, cursor_, node_count()});
}

Value Graph::add_parameter(Type type) {
  return cursor_->parameters.emplace_back(create(Parameter{std::move(type)}, {}, {}).result());
}

const Node& Graph::add(Op op, Values operands, std::vector<const Region*> regions) {
  return *cursor_->nodes.emplace_back(&create(std::move(op), std::move(operands), std::move(regions)));
}

const Region* Graph::make_region(const std::vector<Type>& parameters, const RegionBuilder& build) {
  struct Restore {
    Graph& graph;
    Region* cursor;
    Origin origin;
    ~Restore() {
      graph.cursor_ = cursor;
      graph.origin_ = origin;
    }
  } const restore{*this, cursor_, origin_};
  cursor_ = &regions_.emplace_back();
  set_results(build(map_each(parameters, [&](const Type& type) { return add_parameter(type); })));
  return cursor_;
}

void Graph::set_results(Values results) { cursor_->results = std::move(results); }

Value Function::add_input(std::string input_name, Type type) {
  input_names.push_back(std::move(input_name));
  return graph->add_parameter(std::move(type));
}

void Function::add_output(std::string output_name, Value value) {
  output_names.push_back(std::move(output_name));
  graph->add_result(value);
}

std::vector<Type> types_of(const Values& values) {
  return map_each(values, [](Value value) { return value.type(); });
}

Values captured_values(const Node& node) {
  Captures captures;
  for (const Region* region : node.regions) captures.collect(*region);
  return std::move(captures.captured);
}

Values inputs_of(const Node& node) {
  return node.regions.empty() ? node.operands : joined(node.operands, captured_values(node));
}

const Node* find_node(const Region& region, const std::function<bool(const Node&)>& test) {
  for (const Node* node : region.nodes) {
    if (test(*node)) return node;
    for (const Region* inner : node->regions) {
      if (const Node* found = find_node(*inner, test)) return found;
    }
  }
  return nullptr;
}

bool may_fail(const Node& node) {
  return node.as<Require>() != nullptr || std::ranges::any_of(node.regions, [](const Region* region) {
           return std::ranges::any_of(region->nodes, [](const Node* inner) { return may_fail(*inner); });
         });
}

bool is_elementwise(const Node& node) {
  if (node.as<Bitcast>()) return node.types[0].rank() == node.operands[0].rank();
  return node.as<Unary>() || node.as<Binary>() || node.as<Compare>() || node.as<Select>() ||
         node.as<Convert>();
}

}  // namespace ferrule::ir
