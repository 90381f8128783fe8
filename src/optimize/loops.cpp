#include "interpreter/known_values.hpp"
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/invariants.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using interpreter::KnownValues;

/// A piece of state that starts at `start` and gains `step` on each turn.
struct Counter {
  Size start;
  int64_t step;
};

/// Far from where the arithmetic on a loop's bounds could overflow.
bool is_modest(const Size& size) {
  constexpr int64_t kLimit = int64_t{1} << 60;
  return size.bounds().low > -kLimit && size.bounds().high < kLimit;
}

bool fits(const Size& size, ElementType type) {
  const int64_t highest = INT64_MAX >> (64 - bit_width(type));
  return provably_at_most(is_signed(type) ? ~highest : 0, size) && provably_at_most(size, highest);
}

class TurnCounter {
 public:
  std::optional<Size> known_scalar(Value value) {
    const auto sizes = value.rank() == 0 && is_integer(value.element()) ? known_.sizes(value) : std::nullopt;
    return sizes && is_modest(sizes->front()) ? std::optional(sizes->front()) : std::nullopt;
  }

  std::optional<Counter> counter(const Node& loop, int index) {
    const Region& body = *loop.regions.back();
    const Value next = body.results[index];
    const auto* op = next.as<Binary>();
    if (op == nullptr || op->op != BinaryOp::Add || next.operand(0) != state_parameter(loop, body, index)) {
      return std::nullopt;
    }
    const std::optional<Size> start = known_scalar(loop.operands[index]);
    const std::optional<Size> step = known_scalar(next.operand(1));
    if (!start || !step || !step->is_constant() || *step == 0) return std::nullopt;
    return Counter{*start, step->constant()};
  }

  /// The number of turns of a While that compares a counter with a size.
  std::optional<Size> turn_count(const Node& loop) {
    const Region& condition = *loop.regions[0];
    const Value test = condition.results[0];
    if (std::ranges::any_of(condition.nodes, [](const Node* node) { return may_fail(*node); })) return {};
    if (test.as<Constant>() && test.as<Constant>()->value.integer_at(0) == 0) return 0;
    return turns_allowed_by(loop, test);
  }

  /// The most turns of a While whose condition implies `test`.
  std::optional<Size> most_turns(const Node& loop, Value test) {
    if (!test.as<Binary>() || test.as<Binary>()->op != BinaryOp::And) return turns_allowed_by(loop, test);
    const std::optional<Size> first = most_turns(loop, test.operand(0));
    const std::optional<Size> second = most_turns(loop, test.operand(1));
    if (first && second) return min(*first, *second);
    return first ? first : second;
  }

 private:
  std::optional<Size> turns_allowed_by(const Node& loop, Value test) {
    const Region& condition = *loop.regions[0];
    if (!test.as<Compare>()) return std::nullopt;
    const CompareOp op = test.as<Compare>()->op;
    for (const int side : {0, 1}) {
      const auto parameter = std::ranges::find(condition.parameters, test.operand(side));
      const std::optional<Size> bound = known_scalar(test.operand(1 - side));
      if (parameter == condition.parameters.end() || !bound) continue;
      const auto found = counter(loop, static_cast<int>(parameter - condition.parameters.begin()));
      if (found) return turns_until(*found, op, side == 1, *bound, parameter->element());
    }
    return std::nullopt;
  }

  static std::optional<Size> turns_until(const Counter& counter, CompareOp op, bool swapped,
                                         const Size& bound, ElementType type) {
    if (op == CompareOp::Equal || op == CompareOp::NotEqual) return std::nullopt;
    const bool rises = (op == CompareOp::Less || op == CompareOp::LessEqual) != swapped;
    if (rises != (counter.step > 0)) return std::nullopt;
    const int direction = rises ? 1 : -1;
    const Size end = bound + (op == CompareOp::Less || op == CompareOp::Greater ? 0 : direction);
    if (!fits(end + counter.step - direction, type)) return std::nullopt;  // The counter could wrap.
    return max(ceil_div((end - counter.start) * direction, Size(std::abs(counter.step))), 0);
  }

  KnownValues known_{KnownValues::Purpose::Folding};
};

class LoopBounder : public Rewriter {
  /// A higher bound only stands for "no bound".
  static constexpr int64_t kMostTurns = int64_t{1} << 24;

  Values rewrite(const Node& node, const Values& operands) override {
    const auto count =
        node.as<While>() ? counter_.most_turns(node, node.regions[0]->results[0]) : std::nullopt;
    if (!count || count->bounds().low > kMostTurns) return copy(node, operands);
    return repeat(graph(), *count, operands, [&](Value /*index*/, const Values& state) {
      return if_else(
          inline_region(*node.regions[0], state)[0], [&] { return inline_region(*node.regions[1], state); },
          [&] { return state; });
    });
  }

  TurnCounter counter_;
};

class LoopImprover : public Rewriter {
 public:
  bool changed() const { return changed_; }

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    if (!node.as<While>() && !node.as<Repeat>()) return copy(node, operands);
    const std::optional<Size> count =
        node.as<Repeat>() ? node.as<Repeat>()->count : counter_.turn_count(node);
    changed_ |= count && node.as<While>();
    // The rest of the state is replaced by what is known of it.
    std::vector<int> carried = axis_range(0, static_cast<int>(operands.size()));
    std::erase_if(carried,
                  [&](int i) { return is_invariant_state(node, i) || (count && counter_.counter(node, i)); });
    changed_ |= carried.size() < operands.size();

    std::vector<const Region*> regions;
    if (!count) regions.push_back(rebuild(node, *node.regions[0], carried, false));
    regions.push_back(rebuild(node, *node.regions.back(), carried, count.has_value()));
    graph().set_origin(node.origin);
    const Node& loop = graph().add(count ? Op(Repeat{*count}) : node.op, pick(operands, carried), regions);
    return whole_state(node, carried, loop.results(), count ? size_value(graph(), max(*count, 0)) : Value{});
  }

  /// The state of the old loop after `turns` turns, given the part that the new loop carries.
  Values whole_state(const Node& loop, const std::vector<int>& carried, const Values& values, Value turns) {
    Values state = mapped(loop.operands);
    for (int i = 0; turns && i < state.size(); ++i) {
      if (const std::optional<Counter> found = counter_.counter(loop, i)) {
        const ElementType type = state[i].element();
        state[i] = convert(turns, type) * integer(graph(), type, found->step) + state[i];
      }
    }
    for (int k = 0; k < carried.size(); ++k) state[carried[k]] = values[k];
    return state;
  }

  const Region* rebuild(const Node& loop, const Region& region, const std::vector<int>& carried,
                        bool counted) {
    const Hoisting hoisting = plan_hoisting(region);
    changed_ |= !hoisting.before_loop.empty();
    for (const Node* node : hoisting.before_loop) visit(*node);
    const std::vector<Type> index(counted ? 1 : 0, {ElementType::I64, {}});
    return graph().make_region(joined(index, pick(loop.types, carried)), [&](const Values& parameters) {
      const Values state =
          whole_state(loop, carried, subrange(parameters, index.size()), counted ? parameters[0] : Value{});
      if (loop.as<Repeat>()) map(region.parameters[0], parameters[0]);
      for (int i = 0; i < state.size(); ++i) map(state_parameter(loop, region, i), state[i]);
      for (const Node* node : hoisting.inside) visit(*node);
      return mapped(&region == loop.regions.back() ? pick(region.results, carried) : region.results);
    });
  }

  TurnCounter counter_;
  bool changed_ = false;
};

}  // namespace

Function count_bounded_loops(const Function& function) { return LoopBounder().run(function); }

std::optional<Function> improve_loops(const Function& function) {
  if (!find_node(function.body(), [](const Node& node) { return node.as<While>() || node.as<Repeat>(); }))
    return std::nullopt;
  LoopImprover improver;
  Function result = improver.run(function);
  return improver.changed() ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace ferrule::optimize
