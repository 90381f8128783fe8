#include "derive/limited_loops.hpp"

#include <algorithm>

#include "derive/regions.hpp"
#include "ir/rewriter.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// True, unless `is_stuck`: then it never ends.
Value gets_past(Value is_stuck) {
  const Values turns = while_loop(
      {integer(is_stuck.graph(), ElementType::I64, 0)}, [&](const Values& /*turns*/) { return is_stuck; },
      [](const Values& state) { return Values{state[0] + 1}; });
  return equal(turns[0], 0);
}

class LoopLimiter : public Rewriter {
 public:
  explicit LoopLimiter(int64_t most_turns) : most_turns_(most_turns) {}

 private:
  Values rewrite(const Node& node, const Values& operands) override {
    const auto has_slope = [](Value x) { return is_inexact(x.element()); };
    if (!node.as<While>() || std::ranges::none_of(operands, has_slope)) return copy(node, operands);
    const auto goes_on = [&](const Values& state) { return inline_region(*node.regions[0], state)[0]; };
    const Values last = repeat(graph(), most_turns_, operands, [&](Value /*index*/, const Values& state) {
      return if_else(
          goes_on(state), [&] { return inline_region(*node.regions[1], state); }, [&] { return state; });
    });
    const Value is_unfinished = goes_on(last);
    graph().set_origin(node.origin);
    // Every result and every cotangent depends on the check, so it is never dead while they are not.
    const Value is_finished = gets_past(is_unfinished);
    return map_each(last, [&](Value x) { return select(is_finished, x, full(graph(), x.type(), 0)); });
  }

  int64_t most_turns_;
};

}  // namespace

Function limit_loops(const Function& function, int64_t most_turns) {
  return LoopLimiter(most_turns).run(function);
}

}  // namespace ferrule::derive
