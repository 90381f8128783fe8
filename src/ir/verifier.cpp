#include "ir/verifier.hpp"

#include <set>

#include "ir/shape_rules.hpp"
#include "ir/signature.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::ir {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function) : graph_(*function.graph), visible_(graph_.node_count()) {
    for (const Size& size : signature_of(function).sizes) sizes_.insert(size);
  }

  void check(const Region& region) {
    for (const Value parameter : region.parameters) visible_[parameter.node->id] = true;
    for (const Node* node : region.nodes) {
      FERRULE_CHECK(node->parent == &region);
      check(*node);
      visible_[node->id] = true;
    }
    check_visible(region.results, "a region's result");
    for (const Value parameter : region.parameters) visible_[parameter.node->id] = false;
    for (const Node* node : region.nodes) visible_[node->id] = false;
  }

 private:
  void check(const Node& node) {
    check_visible(node.operands, name_of(node.op));
    for (const Region* region : node.regions) check(*region);
    FERRULE_CHECK(infer_types(node.op, node.operands, node.regions) == node.types);
    if (node.as<Composite>()) FERRULE_CHECK(captured_values(node).empty());
    if (node.as<Fold>()) FERRULE_CHECK(is_scalar_region(*node.regions[0]));
    for_each_size(node.op, [&](const Size& size) {
      for (const Size& variable : size.variables()) {
        if (!sizes_.contains(variable)) FERRULE_BUG("no input defines the size '{}'", variable.name());
      }
    });
  }

  void check_visible(const Values& values, std::string_view user) const {
    for (const Value value : values) {
      FERRULE_CHECK(value && value.node->graph == &graph_ && value.index < value.node->types.size());
      if (!visible_[value.node->id]) FERRULE_BUG("{} uses %{} where it is not defined", user, value.node->id);
    }
  }

  const Graph& graph_;
  std::set<Size, SizeOrder> sizes_;
  std::vector<bool> visible_;
};

}  // namespace

void verify(const Function& function) { Verifier(function).check(function.body()); }

bool is_scalar_region(const Region& region) {
  return std::ranges::all_of(region.nodes, [](const Node* node) {
    if (node->as<Composite>()) return is_scalar_region(*node->regions[0]);
    const bool plain = is_elementwise(*node) || node->as<Constant>() || node->as<SizeValue>();
    return plain && node->types[0].rank() == 0;
  });
}

}  // namespace ferrule::ir
