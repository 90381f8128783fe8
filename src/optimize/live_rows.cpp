// Makes a call's time follow the number of rows that it finds, and not their bound. Where a sum, a scatter or
// a choice is blind to the tail of an array, all that makes the array goes into a loop over chunks of its
// rows, which ends at the tail.
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/chunk_loops.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

class RowLimiter : public Rewriter {
  Values inline_region(const Region& region, const Values& arguments) override {
    const std::vector<Round> rounds = find_chunk_loops(region);
    if (rounds.empty()) return Rewriter::inline_region(region, arguments);
    for (int i = 0; i < arguments.size(); ++i) map(region.parameters[i], arguments[i]);
    for (const Round& round : rounds) {
      for (const Node* node : round.nodes) visit(*node);
      for (const ChunkLoop& loop : round.loops) build(loop);
    }
    return mapped(region.results);
  }

  Value first_state(const Node& node) {
    const Type& type = node.types[0];
    if (node.as<Scatter>()) return mapped(node.operands[0]);
    if (node.as<Dot>()) return full(graph(), type, 0);
    const Tensor start =
        node.as<Select>() ? *splat_of(node.operands[2]) : identity_of(node.as<Reduce>()->op, type.element);
    return broadcast_to(constant(graph(), start), type.shape);
  }

  /// `is_new` marks the rows that no earlier chunk had, if there can be others.
  Value next_state(const Consumer& consumer, Value state, const std::map<Rows, Value>& chunks, Value first,
                   Value is_new) {
    const Node& node = *consumer.node;
    graph().set_origin(node.origin);
    Values operands(node.operands.size(), state);
    for (const auto& [operand, axis] : consumer.axes) {
      Value& x = operands[operand] = chunks.at(consumer.rows(operand));
      if (is_new && contains(consumer.blind, operand))
        x = select(broadcast(is_new, x.shape(), {axis}), x, consumer.tail.number);
    }
    const Value result = graph().add(node.op, operands).result();
    if (node.as<Scatter>()) return result;
    if (node.as<Select>())
      return scatter(state, {consumer.tail.axis}, {first}, result, std::nullopt, OutOfRange::Clamp);
    return binary(node.as<Dot>() ? BinaryOp::Add : node.as<Reduce>()->op, state, result);
  }

  void build(const ChunkLoop& loop) {
    graph().set_origin(loop.consumers[0].node->origin);
    const Size& count = loop.cone.count();
    const int64_t most = loop.length();
    const Size length = min(count, most);
    const Value end = convert(mapped(loop.end()), ElementType::I64);
    const Value turns = size_value(graph(), ceil_div(count, most));
    const auto begin_of = [&](const Values& state) { return state[0] * static_cast<double>(most); };
    const auto goes_on = [&](const Values& state) {
      return Values{(state[0] < turns) & (begin_of(state) < end)};
    };
    const auto turn = [&](const Values& state) {
      // The last chunk moves back so that it fits.
      const Value begin = begin_of(state);
      const Value first = minimum(begin, size_value(graph(), count - length));
      const Value is_new = floor_mod(count, most) == 0
                               ? Value{}
                               : iota(graph(), {ElementType::I64, {length}}, 0) >= begin - first;
      const auto chunks = loop.cone.build(first, length, [&](Value x) { return mapped(x); });
      Values next{state[0] + 1};
      for (const Consumer& consumer : loop.consumers)
        next.push_back(next_state(consumer, state[next.size()], chunks, first, is_new));
      return next;
    };
    Values start{integer(graph(), ElementType::I64, 0)};
    for (const Consumer& consumer : loop.consumers) start.push_back(first_state(*consumer.node));
    const Region* condition = graph().make_region(types_of(start), goes_on);
    const Region* body = graph().make_region(types_of(start), turn);
    const Node& made = graph().add(While{.is_internal = true}, start, {condition, body});
    for (int i = 0; i < loop.consumers.size(); ++i) map(loop.consumers[i].node->result(), made.result(1 + i));
  }
};

}  // namespace

bool has_tails(const Function& function) { return find_node(function.body(), begins_tail) != nullptr; }

Function skip_tails(const Function& function) {
  return remove_dead_code(fold_nodes(remove_dead_code(RowLimiter().run(function))));
}

}  // namespace ferrule::optimize
