// Lets a loop that updates a grid from its own neighbours make one pass over it in each turn.
#include <unordered_set>

#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Below this, a copy costs less than more code.
constexpr int64_t kSmallGrid = 1024;
constexpr size_t kLongestFormula = 200;

/// True if `value` is a short formula in which `grid` is read at other positions.
bool reads_neighbours(Value value, Value grid) {
  std::unordered_set<Value> seen;
  bool found = false;
  for (Values pending{value}; !pending.empty() && seen.size() < kLongestFormula;) {
    const Node& node = *pending.back().node;
    pending.pop_back();
    const bool shifts = node.as<Slice>() || node.as<Pad>() || node.as<Windows>();
    if (!shifts && !is_elementwise(node) && !node.as<Concat>() && !node.as<Reduce>() && !node.as<Reshape>())
      continue;
    for (const Value operand : node.operands) {
      found |= shifts && operand == grid;
      if (operand != grid && seen.insert(operand).second) pending.push_back(operand);
    }
  }
  return found;
}

bool is_grid(Value value) { return element_count(value.shape()).bounds().high >= kSmallGrid; }

/// Such an update cannot be made in place, so it would be written out and then copied in. Choosing between it
/// and the old value, for the whole grid, is one pass with whole vectors.
class InteriorUpdates : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    const auto* op = node.as<Scatter>();
    if (!op || operands[1].rank() != operands[0].rank() || !is_grid(operands[0]) ||
        !reads_neighbours(operands[1], operands[0])) {
      return copy(node, operands);
    }
    const Value grid = operands[0];
    const Value update = operands[1];
    Shape low(grid.rank(), 0);
    Shape high(grid.rank());
    for (int k = 0; k < op->axes.size(); ++k) {
      const auto start = known_.sizes(operands[2 + k]);
      if (!start) return copy(node, operands);
      low[op->axes[k]] = start->front();
    }
    for (int k = 0; k < grid.rank(); ++k) {
      const Size rim = grid.extent(k) - update.extent(k);
      high[k] = rim - low[k];
      const bool is_thin =
          rim.is_constant() && (!grid.extent(k).is_constant() || provably_at_most(rim * 4, grid.extent(k)));
      if (!is_thin || !provably_at_most(0, low[k]) || !provably_at_most(0, high[k]))
        return copy(node, operands);
    }
    const auto padded = [&](Value x) { return pad(x, scalar(graph(), x.element(), 0), low, high); };
    const Value inside = padded(full(graph(), {ElementType::Bool, update.shape()}, 1));
    return {select(inside, op->combine ? binary(*op->combine, grid, padded(update)) : padded(update), grid)};
  }

  interpreter::KnownValues known_{interpreter::KnownValues::Purpose::Folding};
};

/// With two turns in one, the grid goes to a second buffer and back, and is never copied.
class TurnDoubler : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    if (!node.as<Repeat>() || !sweeps_a_grid(*node.regions[0])) return copy(node, operands);
    const Size count = max(node.as<Repeat>()->count, 0);
    const auto turn = [&](Value index, const Values& state) {
      return inline_region(*node.regions[0], joined({index}, state));
    };
    const Values even = repeat(graph(), floor_div(count, 2), operands, [&](Value pair, const Values& state) {
      return turn(pair * 2 + 1, turn(pair * 2, state));
    });
    return repeat(graph(), floor_mod(count, 2), even,
                  [&](Value, const Values& state) { return turn(size_value(graph(), count - 1), state); });
  }

  static bool sweeps_a_grid(const Region& body) {
    const auto is_plain = [](const Node* node) { return node->regions.empty() && !node->as<Scatter>(); };
    if (body.nodes.size() > kLongestFormula || !std::ranges::all_of(body.nodes, is_plain)) return false;
    for (size_t i = 0; i < body.results.size(); ++i) {
      if (is_grid(body.results[i]) && reads_neighbours(body.results[i], body.parameters[1 + i])) return true;
    }
    return false;
  }
};

}  // namespace

Function reform_stencils(const Function& function) {
  return TurnDoubler().run(InteriorUpdates().run(function));
}

}  // namespace ferrule::optimize
