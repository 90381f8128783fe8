#include "optimize/optimize.hpp"

#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/gpu_forms.hpp"
#include "optimize/lane_choice.hpp"
#include "optimize/layout_rules.hpp"
#include "optimize/passes.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// A round lifts invariant work out of one level of loops; the bound keeps the time linear.
constexpr int kMostRounds = 8;

class WeightEmbedder : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Weight>();
    if (!op) return copy(node, operands);
    graph().set_origin(origin_of(*op));
    return {constant(graph(), op->value)};
  }
};

class CompositeInliner : public Rewriter {
 public:
  explicit CompositeInliner(bool (*stays)(const Node&)) : stays_(stays) {}

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    const bool goes = node.as<Composite>() && (stays_ == nullptr || !stays_(node));
    return goes ? inline_region(*node.regions[0], operands) : copy(node, operands);
  }

  bool (*stays_)(const Node&);
};

}  // namespace

Function embed_weights(const Function& function) { return WeightEmbedder().run(function); }
Function inline_composites(const Function& function, bool (*stays)(const Node&)) {
  return CompositeInliner(stays).run(function);
}

Function simplify(const Function& function) {
  Function result = remove_dead_code(fold_nodes(remove_dead_code(function)));
  for (int round = 0; round < kMostRounds; ++round) {
    const std::optional<Function> changed = improve_loops(result);
    if (!changed) break;
    result = remove_dead_code(fold_nodes(*changed));
  }
  return result;
}

Function arrange(const Function& function, bool keeps_arithmetic) {
  Function reformed = remove_dead_code(reform_stencils(reform_products(function)));
  if (find_node(reformed.body(), [](const Node& node) { return node.as<Routine>() != nullptr; }))
    reformed = remove_dead_code(reform_routines(reformed));
  Function result = remove_dead_code(fold_nodes(reformed, LayoutRules()));
  if (keeps_arithmetic) return result;
  const std::unordered_map<Value, int> lanes = choose_lane_axes(result);
  return lanes.empty() ? std::move(result) : remove_dead_code(fold_nodes(move_axes_last(result, lanes)));
}

Function arrange_for_gpu(const Function& function, const GpuForms& forms) {
  const std::optional<Function> mapped = map_rows(function, forms);
  Function result = mapped ? arrange(simplify(*mapped), true) : arrange(function, true);
  result = put_columns_last(result);
  return remove_dead_code(forms.keeps_arithmetic ? std::move(result) : split_long_sums(result));
}

}  // namespace ferrule::optimize
