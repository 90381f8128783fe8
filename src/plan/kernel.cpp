#include "plan/kernel.hpp"

#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace ir;

// Alike kernels are copied in the same order, so their nodes have the same numbers.
bool have_same_numbers(const Values& a, const Values& b) {
  return std::ranges::equal(a, b,
                            [](Value x, Value y) { return x.node->id == y.node->id && x.index == y.index; });
}

bool have_same_numbers(const Nodes& a, const Nodes& b) {
  return std::ranges::equal(a, b, {}, &Node::id, &Node::id);
}

template <class Map>
bool have_same_entry(const Map& a, Value x, const Map& b, Value y) {
  const auto first = a.find(x);
  const auto second = b.find(y);
  return first == a.end() || second == b.end() ? first == a.end() && second == b.end()
                                               : first->second == second->second;
}

class Comparison {
 public:
  Comparison(const Kernel& a, const Kernel& b) : a_(a), b_(b) {}

  bool same(const Region& x, const Region& y) const {
    return std::ranges::equal(x.parameters, y.parameters,
                              [&](Value p, Value q) { return same(*p.node, *q.node); }) &&
           std::ranges::equal(x.nodes, y.nodes, [&](const Node* p, const Node* q) { return same(*p, *q); }) &&
           have_same_numbers(x.results, y.results);
  }

 private:
  bool same(const Node& x, const Node& y) const {
    const Value p = x.result();
    const Value q = y.result();
    return x.id == y.id && x.op == y.op && have_same_numbers(x.operands, y.operands) &&
           std::ranges::equal(x.regions, y.regions,
                              [&](const Region* r, const Region* s) { return same(*r, *s); }) &&
           have_same_entry(a_.leaves.places, p, b_.leaves.places, q) &&
           have_same_entry(a_.leaves.sizes, p, b_.leaves.sizes, q) &&
           a_.fused_products.contains(p) == b_.fused_products.contains(q) &&
           a_.known.contains(p) == b_.known.contains(q);
  }

  const Kernel& a_;
  const Kernel& b_;
};

size_t hash_of(const Shape& sizes, size_t seed) {
  for (const Size& size : sizes) seed = hash_combine(seed, size.hash());
  return seed;
}

}  // namespace

Size Kernel::elements() const {
  if (const auto* packs = std::get_if<PackingLoops>(&loops)) return packs->packing.count();
  return tile ? tile->count() * element_count(tile->row_of(work.space())) : element_count(work.space());
}

int Kernel::add_scratch(const Size& bytes) {
  scratch.push_back(bytes);
  return array_count + static_cast<int>(scratch.size()) - 1;
}

Domain domain_of_sums(const Kernel& kernel, const std::vector<int>& kinds) {
  const Work& work = kernel.work;
  const Shape space = work.space();
  return {kernel.leaves, joined(space, reduced_extents(*work.anchors[0])), kinds, kernel.tile,
          [&](Surveyor& surveyor, const Index& index) {
            const Index element = subrange(index, 0, space.size());
            surveyor.accumulate(work, kernel.outputs, element, subrange(index, space.size()));
            surveyor.finish(work, kernel.outputs, element);
          }};
}

bool are_alike(const Kernel& a, const Kernel& b) {
  const auto facts = [](const Kernel& k) {
    return std::tie(k.outputs, k.tile, k.array_count, k.tier, k.threads, k.has_far_weights, k.short_dot,
                    k.apart_axes, k.stores_last);
  };
  // Variables compare by their names alone.
  const auto highest = [](const Size& index) { return index.as_atom()->second; };
  const auto own_node = [](const Kernel& k) { return k.work.node ? k.work.node->id : -1; };
  return facts(a) == facts(b) && std::ranges::equal(a.indices, b.indices, {}, highest, highest) &&
         own_node(a) == own_node(b) && have_same_numbers(a.work.anchors, b.work.anchors) &&
         have_same_numbers(a.work.views, b.work.views) && have_same_numbers(a.work.results, b.work.results) &&
         have_same_numbers(a.work.terms, b.work.terms) &&
         Comparison(a, b).same(a.graph->body(), b.graph->body());
}

size_t hash_of(const Kernel& kernel) {
  size_t seed = kernel.tier;
  for (const Place& output : kernel.outputs) seed = hash_combine(seed, output.offset.hash());
  for (const Value leaf : kernel.graph->body().parameters) seed = hash_of(leaf.shape(), seed);
  for (const Node* node : kernel.graph->body().nodes) {
    seed =
        hash_of(node->types[0].shape, hash_combine(seed, std::hash<std::string_view>()(name_of(node->op))));
    for (const Value operand : node->operands) seed = hash_combine(seed, std::hash<Value>()(operand));
    if (const auto* op = node->as<Constant>()) seed = hash_combine(seed, op->value.hash());
    if (const auto* op = node->as<Slice>()) seed = hash_of(op->starts, seed);
    if (const auto* op = node->as<Pad>()) seed = hash_of(op->low, seed);
  }
  return seed;
}

}  // namespace ferrule::plan
