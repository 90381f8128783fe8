#include "optimize/axis_families.hpp"

#include "ir/axis_map.hpp"
#include "optimize/progressions.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {

using namespace ir;

AxisFamilies::AxisFamilies(const Function& function, bool (*links)(const Node&)) : links_(links) {
  visit(function.body());
}

int AxisFamilies::of(Value value, int axis) const { return root(first_members_.at(value) + axis); }

int AxisFamilies::member(Value value, int axis) {
  const auto [entry, is_new] = first_members_.try_emplace(value, parents_.size());
  for (int k = 0; is_new && k < value.rank(); ++k) parents_.push_back(static_cast<int>(parents_.size()));
  return entry->second + axis;
}

int AxisFamilies::root(int member) const {
  while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
  return member;
}

void AxisFamilies::join(Value a, int a_axis, Value b, int b_axis) {
  if (a.extent(a_axis) != b.extent(b_axis)) return;
  const int first = root(member(a, a_axis));
  const int second = root(member(b, b_axis));
  parents_[std::max(first, second)] = std::min(first, second);
}

void AxisFamilies::join_all(Value a, Value b) {
  for (int axis = 0; axis < a.rank(); ++axis) join(a, axis, b, axis);
}

void AxisFamilies::visit(const Region& region) {
  for (const Value parameter : region.parameters) member(parameter, 0);
  for (const Node* node : region.nodes) {
    for (const Value result : node->results()) member(result, 0);
    for (const Region* inner : node->regions) visit(*inner);
    if (node->as<While>() || node->as<Repeat>() || node->as<Branch>()) {
      join_regions(*node);
    } else if (!node->types.empty() && links_(*node)) {
      join_operands(*node);
    }
  }
}

void AxisFamilies::join_operands(const Node& node) {
  for (int i = 0; i < node.operands.size(); ++i) {
    for (int axis = 0; axis < node.operands[i].rank(); ++axis) {
      if (const std::optional<int> kept = result_axis(node, i, axis)) {
        for (const Value result : node.results()) join(node.operands[i], axis, result, *kept);
      }
    }
  }
  // A mapped gather or scatter has one more start, which counts through the mapped axis.
  const auto* gather = node.as<Gather>();
  const auto* scatter = node.as<Scatter>();
  const Axes indexed = gather ? gather->axes : scatter ? scatter->axes : Axes{};
  const Values starts = subrange(node.operands, gather ? 1 : 2);
  for (size_t k = 0; k < indexed.size(); ++k) {
    if (const std::optional<int> axis = counted_axis(starts[k]))
      join(starts[k], *axis, node.operands[0], indexed[k]);
    for (int axis = 0; scatter && axis < starts[k].rank(); ++axis)
      join(starts[k], axis, node.operands[1], axis);
  }
}

void AxisFamilies::join_regions(const Node& node) {
  for (const Value result : node.results()) {
    if (node.as<Branch>()) {
      for (const Region* region : node.regions) join_all(result, region->results[result.index]);
      continue;
    }
    join_all(result, node.operands[result.index]);
    join_all(result, node.regions.back()->results[result.index]);
    for (const Region* region : node.regions)
      join_all(result, region->parameters[result.index + (node.as<Repeat>() ? 1 : 0)]);
  }
}

}  // namespace ferrule::optimize
