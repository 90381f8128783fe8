#include "derive/regions.hpp"

#include "ir/rewriter.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

class NodeCopier : public Rewriter {
 public:
  std::vector<const Region*> copy_regions(const Node& node, const Substitution& outer) {
    set_graph(*node.graph);
    for (const Value captured : captured_values(node)) map(captured, outer(captured));
    return map_each(node.regions, [&](const Region* region) { return copy_region(*region); });
  }
};

}  // namespace

Value Substitution::operator()(Value value) const {
  const auto found = replacements_.find(value);
  return found == replacements_.end() ? value : found->second;
}

Values Substitution::operator()(const Values& values) const {
  return map_each(values, [&](Value value) { return (*this)(value); });
}

void Substitution::set(const Values& values, const Values& replacements) {
  FERRULE_CHECK(values.size() == replacements.size());
  for (size_t i = 0; i < values.size(); ++i) replacements_[values[i]] = replacements[i];
}

const Node& Substitution::copy(const Node& node) {
  node.graph->set_origin(node.origin);
  const Node& copied =
      node.graph->add(node.op, (*this)(node.operands), NodeCopier().copy_regions(node, *this));
  set(node.results(), copied.results());
  return copied;
}

Values call(const Region& region, const Values& arguments) {
  Substitution values;
  values.set(region.parameters, arguments);
  for (const Node* node : region.nodes) values.copy(*node);
  return values(region.results);
}

Value cast(Value x, const Shape& shape) {
  return x.shape() == shape ? x : x.graph().add(Reshape{shape}, {x}).result();
}

Value or_zeros(Value x, Value like) { return x ? x : full_like(like, 0); }

Values or_zeros(const Values& values, const Values& like) {
  Values results;
  for (size_t i = 0; i < values.size(); ++i) results.push_back(or_zeros(values[i], like.at(i)));
  return results;
}

Value plus(Value a, Value b) {
  if (a && b) return a + b;
  return a ? a : b;
}

bool any_present(const Values& values) { return !present_in(values).empty(); }

std::vector<int> present_in(const Values& values) {
  return positions_where(values, [](Value value) { return static_cast<bool>(value); });
}

int position_in(const Axes& axes, int axis) {
  return static_cast<int>(std::ranges::find(axes, axis) - axes.begin());
}

Values spread_out(const Values& values, const std::vector<int>& positions, size_t count) {
  Values all(count);
  for (size_t k = 0; k < positions.size(); ++k) all.at(positions[k]) = values.at(k);
  return all;
}

void GrowingSet::add(const std::vector<int>& positions) {
  for (const int position : positions) {
    if (!contains(members_, position)) members_.push_back(position);
  }
  std::ranges::sort(members_);
}

double estimate(const Size& size, int64_t guess) {
  const Size value = size.substitute(
      [&](const Atom& variable) { return std::clamp(guess, variable.bounds.low, variable.bounds.high); });
  return static_cast<double>(std::max<int64_t>(value.constant(), 0));
}

}  // namespace ferrule::derive
