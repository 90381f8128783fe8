#include "derive/quantized.hpp"

#include <utility>

#include "derive/library_rules.hpp"
#include "library/quantization.hpp"
#include "library/slopes.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

enum class Stage : uint8_t { Fixed, Varying, Narrowed, Quantized };

struct State {
  Stage stage = Stage::Fixed;
  const Node* quantizer = nullptr;
};

bool is_integer_product(const Node& node) { return node.as<Dot>() && is_integer(node.types[0].element); }

/// Those whose elements, and not only their order or their use as positions, make the results.
Values sources_of(const Node& node) {
  if (node.as<Gather>()) return {node.operands[0]};
  if (node.as<Scatter>()) return subrange(node.operands, 0, 2);
  if (library::without_slope(node.result()) != node.result()) return {node.operands[1]};
  return node.operands;
}

class Search {
 public:
  std::unordered_map<const Node*, const Node*> run(const Region& region, const Values& variables) {
    for (const Value x : variables) raise(x, {Stage::Varying});
    // States only rise, and a further round carries them from a loop's end to its start.
    while (std::exchange(has_changed_, false)) visit(region);
    return std::move(found_);
  }

 private:
  State state_of(Value x) const { return states_.contains(x) ? states_.at(x) : State{}; }

  void raise(Value x, State state) {
    if (is_inexact(x.element())) state = {std::min(state.stage, Stage::Varying)};
    if (x.element() == ElementType::Bool || state.stage <= state_of(x).stage) return;
    states_[x] = state;
    has_changed_ = true;
  }

  /// Position by position, counted from the ends, since a counted loop's index comes first.
  void pass_on(const Values& from, const Values& to) {
    for (size_t i = 1; i <= std::min(from.size(), to.size()); ++i)
      raise(to[to.size() - i], state_of(from[from.size() - i]));
  }

  void visit(const Region& region) {
    for (const Node* node : region.nodes) {
      const bool is_opened = node->as<Composite>() && !find_rule(*node) && !library::has_stored_vjp(*node);
      if (node->as<While>() || node->as<Repeat>() || node->as<Branch>() || is_opened) {
        visit_regions(*node);
      } else if (node->as<Fold>()) {
        pass_on(subrange(node->operands, 0, node->types.size()), node->results());
      } else if (!node->types.empty()) {
        visit_plain(*node);
      }
    }
  }

  void visit_regions(const Node& node) {
    const bool is_loop = node.as<While>() || node.as<Repeat>();
    for (const Region* region : node.regions) {
      if (is_loop && region != node.regions.back()) continue;
      pass_on(node.operands, region->parameters);
      visit(*region);
      pass_on(region->results, node.results());
      if (is_loop) {
        pass_on(node.operands, node.results());
        pass_on(region->results, region->parameters);
      }
      for (const Node* inner : region->nodes) {
        if (found_.contains(inner)) found_.emplace(&node, found_.at(inner));
      }
    }
  }

  /// Unlike the steps that an index chooses from a table.
  bool is_cast(Value x) const {
    return x.as<Convert>() && is_inexact(x.operand(0).element()) && state_of(x).stage != Stage::Fixed;
  }

  void visit_plain(const Node& node) {
    State state;
    for (const Value source : sources_of(node)) {
      if (state_of(source).stage > state.stage) state = state_of(source);
    }
    const ElementType type = node.types[0].element;
    if (state.stage == Stage::Varying && node.as<Convert>() && byte_width(type) == 1) {
      state.stage = Stage::Narrowed;
    } else if (state.stage == Stage::Quantized) {
      if (node.as<Convert>() && is_inexact(type)) found_.emplace(&node, state.quantizer);
    } else if (library::is_marked_as_steps(node)
                   ? state.stage == Stage::Narrowed || is_cast(node.operands[0])
                   : state.stage == Stage::Narrowed && is_integer_product(node)) {
      state = {Stage::Quantized, &node};
    }
    for (const Value result : node.results()) raise(result, state);
  }

  std::unordered_map<Value, State> states_;
  std::unordered_map<const Node*, const Node*> found_;
  bool has_changed_ = false;
};

}  // namespace

std::unordered_map<const Node*, const Node*> find_dequantizations(const Region& region,
                                                                  const Values& variables) {
  const auto may_quantize = [](const Node& node) {
    return library::is_marked_as_steps(node) || is_integer_product(node);
  };
  if (find_node(region, may_quantize) == nullptr) return {};
  return Search().run(region, variables);
}

}  // namespace ferrule::derive
