#include <unordered_set>

#include "ir/rewriter.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

bool is_loop(const Node& node) { return node.as<While>() || node.as<Repeat>(); }
/// True if each result can be dropped on its own.
bool is_separable(const Node& node) { return is_loop(node) || node.as<Branch>(); }
/// The position of the first piece of state among the parameters of a loop's regions.
int state_offset(const Node& loop) { return loop.as<Repeat>() ? 1 : 0; }

/// What the outputs and the constraints need. A loop's result counts as needed if its state is.
class Liveness {
 public:
  explicit Liveness(const Function& function)
      : live_nodes_(function.graph->node_count()), live_first_results_(live_nodes_) {
    survey(function.body());
    need(function.body().results);
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  bool is_live(const Node& node) const { return live_nodes_[node.id]; }
  bool is_live(Value value) const {
    return value.index == 0 ? live_first_results_[value.node->id] : live_further_results_.contains(value);
  }

 private:
  /// Returns whether the region may fail.
  bool survey(const Region& region) {
    bool fallible = false;
    for (const Node* node : region.nodes) {
      bool node_is_fallible = node->as<Require>() != nullptr;
      for (const Region* inner : node->regions) {
        owners_[inner] = node;
        node_is_fallible |= survey(*inner);
      }
      if (node_is_fallible) keep(*node);
      fallible |= node_is_fallible;
    }
    return fallible;
  }

  void need(const Values& values) {
    for (const Value value : values) {
      if (is_live(value)) continue;
      if (value.index == 0) {
        live_first_results_[value.node->id] = true;
      } else {
        live_further_results_.insert(value);
      }
      pending_.push_back(value);
    }
  }

  void keep(const Node& node) {
    if (live_nodes_[node.id]) return;
    live_nodes_[node.id] = true;
    if (!is_loop(node)) need(node.operands);
    if (node.as<While>()) need(node.regions[0]->results);
    if (is_separable(node)) return;
    for (const Region* region : node.regions) need(region->results);
  }

  void follow(Value value) {
    const Node& node = *value.node;
    if (node.as<Parameter>()) return follow_parameter(value);
    keep(node);
    if (is_loop(node)) need({node.operands[value.index], node.regions.back()->results[value.index]});
    if (!node.as<Branch>()) return;
    for (const Region* region : node.regions) need({region->results[value.index]});
  }

  void follow_parameter(Value parameter) {
    const auto owner = owners_.find(parameter.node->parent);
    if (owner == owners_.end() || !is_loop(*owner->second)) return;
    // A region's parameters are made one after another.
    const int position = parameter.node->id - owner->first->parameters[0].node->id;
    const int index = position - state_offset(*owner->second);
    if (index >= 0) need({owner->second->result(index)});
  }

  std::unordered_map<const Region*, const Node*> owners_;
  std::vector<bool> live_nodes_;
  std::vector<bool> live_first_results_;  ///< Nearly every node has just one.
  std::unordered_set<Value> live_further_results_;
  Values pending_;
};

class DeadCodeRemover : public Rewriter {
 public:
  explicit DeadCodeRemover(const Function& function) : liveness_(function) {}

 private:
  Values inline_region(const Region& region, const Values& arguments) override {
    return copy_live(region, region.parameters, arguments, region.results);
  }

  Values copy_live(const Region& region, const Values& parameters, const Values& arguments,
                   const Values& results) {
    for (int i = 0; i < arguments.size(); ++i) map(parameters[i], arguments[i]);
    for (const Node* node : region.nodes) {
      if (liveness_.is_live(*node)) is_separable(*node) ? copy_live_results(*node) : visit(*node);
    }
    return mapped(results);
  }

  void copy_live_results(const Node& node) {
    std::vector<int> kept = axis_range(0, static_cast<int>(node.types.size()));
    std::erase_if(kept, [&](int i) { return !liveness_.is_live(node.result(i)); });
    graph().set_origin(node.origin);
    const auto regions = map_each(node.regions, [&](const Region* region) {
      const int offset = state_offset(node);
      const Values& all = region->parameters;
      const Values parameters =
          is_loop(node) ? joined(subrange(all, 0, offset), pick(subrange(all, offset), kept)) : Values{};
      const bool is_condition = node.as<While>() && region == node.regions[0];
      const Values results = is_condition ? region->results : pick(region->results, kept);
      return graph().make_region(types_of(parameters), [&](const Values& arguments) {
        return copy_live(*region, parameters, arguments, results);
      });
    });
    const Values operands = mapped(is_loop(node) ? pick(node.operands, kept) : node.operands);
    const Node& copy = graph().add(node.op, operands, regions);
    for (int i = 0; i < kept.size(); ++i) map(node.result(kept[i]), copy.result(i));
  }

  Liveness liveness_;
};

}  // namespace

Function remove_dead_code(const Function& function) { return DeadCodeRemover(function).run(function); }

}  // namespace ferrule::optimize
