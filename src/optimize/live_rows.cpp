// Makes a call's time follow the number of rows that it finds, and not their bound. Where a sum, a scatter or
// a choice is blind to the tail of an array, all that makes the array goes into a loop over chunks of its
// rows, which ends at the tail.
#include <cmath>

#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "optimize/row_chunks.hpp"
#include "optimize/tails.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// The elements of a chunk's largest array, which then stays in the second-level cache.
constexpr double kChunkElements = 1 << 15;
/// A multiple of the height of every register tile. Rows of up to `kLongestVector` elements come in
/// multiples of it, as they have to share the fetching of weights.
constexpr int64_t kRowQuantum = 48;
constexpr double kLongestVector = 4096;
constexpr int64_t kLongestChunk = 16 * kRowQuantum;
/// An array that is needed whole is first filled, so its elements must take this many operations each.
constexpr double kWorkWorthFilling = 8;
/// The loops of a region may repeat its nodes so many times over, and a few more.
constexpr size_t kMostRepetition = 8;
constexpr size_t kFreeNodes = 2000;

/// A node that does not depend on the rows of some operands from `tail.first` on.
struct Consumer {
  const Node* node;
  Tail tail;
  std::map<int, int> axes;  ///< Of the rows, by operand.
  std::vector<int> blind;   ///< The operands whose rows do not count if they are `tail.number`.

  Rows rows(int operand) const { return {node->operands[operand], axes.at(operand)}; }
};

/// True if adding zeros changes no bit: a sum that begins with +0 is never -0.
bool has_no_negative_zero(Value x) {
  while (x.as<Scatter>() && x.as<Scatter>()->combine == BinaryOp::Add) x = x.operand(0);
  return !is_float(x.element()) || (splat_of(x) != nullptr && !std::signbit(splat_of(x)->double_at(0)));
}

std::optional<Consumer> as_consumer(const Node& node, const Scatter& op, const Tails& tails) {
  const int batch_rank = node.operands[1].rank() - node.operands[0].rank();
  const Axes batched = axis_range(1, static_cast<int>(node.operands.size()));
  for (const int i : batched) {
    const std::optional<Tail> tail = tails.of(node.operands[i]);
    if (!tail || tail->axis >= batch_rank) continue;
    if (i == 1 ? op.combine == BinaryOp::Add && tail->number == 0 && has_no_negative_zero(node.operands[0])
               : op.out_of_range == OutOfRange::Drop && tail->number < 0) {
      // Updates that replace one another must keep their order.
      if (!op.combine && element_count(subrange(node.operands[1].shape(), 0, tail->axis)) != 1) continue;
      Consumer consumer{&node, *tail, {}, {i}};
      for (const int operand : batched) consumer.axes[operand] = tail->axis;
      return consumer;
    }
  }
  return std::nullopt;
}

std::optional<Consumer> as_consumer(const Node& node, const Tails& tails) {
  if (const auto* op = node.as<Scatter>()) return as_consumer(node, *op, tails);
  const std::optional<Tail> tail = node.operands.empty() ? std::nullopt : tails.of(node.operands[0]);
  if (!tail) return std::nullopt;
  if (node.as<Select>() && tail->number == 0 && splat_of(node.operands[2]) != nullptr)
    return Consumer{&node, *tail, {{0, tail->axis}, {1, tail->axis}, {2, tail->axis}}};
  // A sum of halves rounds only once.
  if (node.types.empty() || is_half(node.types[0].element)) return std::nullopt;
  if (const auto* op = node.as<Reduce>();
      op && contains(op->axes, tail->axis) &&
      tail->number == identity_of(op->op, node.types[0].element).double_at(0))
    return Consumer{&node, *tail, {{0, tail->axis}}, {0}};
  if (const auto* op = node.as<Dot>(); op && tail->number == 0 && contains(op->left_contracted, tail->axis)) {
    const int paired = op->right_contracted[std::ranges::find(op->left_contracted, tail->axis) -
                                            op->left_contracted.begin()];
    if (tails.of(node.operands[1]) == Tail{paired, tail->first, 0})
      return Consumer{&node, *tail, {{0, tail->axis}, {1, paired}}, {0, 1}};
  }
  return std::nullopt;
}

int64_t chunk_length(const RowCone& cone) {
  const auto rows = static_cast<int64_t>(kChunkElements / cone.widest());
  if (cone.widest() > kLongestVector) return std::max<int64_t>(rows, 1);
  return std::clamp(rows / kRowQuantum * kRowQuantum, kRowQuantum, kLongestChunk);
}

/// Consumers that share one loop, or a single one.
struct ChunkLoop {
  std::vector<Consumer> consumers;
  RowCone cone;

  Value end() const { return consumers[0].tail.first; }
  Values inputs() const {
    Values all = joined(cone.sources(), {end()});
    for (const Consumer& consumer : consumers) {
      if (consumer.node->as<Scatter>()) all.push_back(consumer.node->operands[0]);
    }
    return all;
  }
};

/// Walks backwards, so that a mask which only a loop needs gets no loop of its own.
std::unordered_map<const Node*, ChunkLoop> find_loops(const Region& region) {
  Tails tails;
  for (const Node* node : region.nodes) tails.note(*node);
  std::unordered_map<const Node*, ChunkLoop> loops;
  if (tails.empty()) return loops;
  std::unordered_set<Value> whole(region.results.begin(), region.results.end());
  size_t room = kMostRepetition * region.nodes.size() + kFreeNodes;
  const auto loop_for = [&](const Node& node) -> std::optional<ChunkLoop> {
    const std::optional<Consumer> consumer = room > 0 ? as_consumer(node, tails) : std::nullopt;
    if (!consumer) return std::nullopt;
    const Rows leader = consumer->rows(consumer->axes.begin()->first);
    RowCone cone(leader.value.extent(leader.axis));
    if (provably_at_most(cone.count(), 1)) return std::nullopt;
    for (const auto& [operand, axis] : consumer->axes) cone.add(consumer->rows(operand), region, whole);
    room -= std::min(room, cone.size());
    if (provably_at_most(cone.count(), 2 * chunk_length(cone)) ||
        (node.as<Select>() && cone.work() < kWorkWorthFilling * elements_beside(leader)))
      return std::nullopt;
    return ChunkLoop{{*consumer}, cone};
  };
  for (auto next = region.nodes.rbegin(); next != region.nodes.rend(); ++next) {
    const Node& node = **next;
    if (!may_fail(node) && std::ranges::none_of(node.results(), [&](Value x) { return whole.contains(x); }))
      continue;
    const std::optional<ChunkLoop> loop = loop_for(node);
    for (const Value input : loop ? loop->inputs() : inputs_of(node)) whole.insert(input);
    if (loop) loops.emplace(&node, *loop);
  }
  return loops;
}

class RowLimiter : public Rewriter {
  /// What does not wait for a loop comes before it, so that consumers with one tail can share theirs.
  Values inline_region(const Region& region, const Values& arguments) override {
    const std::unordered_map<const Node*, ChunkLoop> found = find_loops(region);
    if (found.empty()) return Rewriter::inline_region(region, arguments);
    struct Round {
      std::vector<const Node*> nodes;
      std::vector<ChunkLoop> loops;
    };
    std::map<int, Round> rounds;
    std::unordered_map<const Node*, int> ready;
    for (const Node* node : region.nodes) {
      const auto own = found.find(node);
      int round = 0;
      for (const Value input : own == found.end() ? inputs_of(*node) : own->second.inputs())
        round = std::max(round, ready[input.node]);
      ready[node] = own == found.end() ? round : round + 1;
      own == found.end() ? rounds[round].nodes.push_back(node) : join(rounds[round].loops, own->second);
    }
    for (int i = 0; i < arguments.size(); ++i) map(region.parameters[i], arguments[i]);
    for (const auto& [number, round] : rounds) {
      for (const Node* node : round.nodes) visit(*node);
      for (const ChunkLoop& loop : round.loops) build(loop);
    }
    return mapped(region.results);
  }

  static void join(std::vector<ChunkLoop>& loops, const ChunkLoop& loop) {
    const auto host = std::ranges::find_if(loops, [&](const ChunkLoop& other) {
      return other.end() == loop.end() && other.cone.count() == loop.cone.count();
    });
    if (host == loops.end()) return loops.push_back(loop);
    host->consumers.push_back(loop.consumers[0]);
    host->cone.merge(loop.cone);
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
    const int64_t most = chunk_length(loop.cone);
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
