#include "optimize/chunk_loops.hpp"

#include <cmath>

#include "ir/builder.hpp"
#include "optimize/passes.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// The elements of a chunk's largest array, which then stays in the second-level cache.
constexpr double kChunkElements = 1 << 15;
/// A multiple of the height of every register tile.
constexpr int64_t kRowQuantum = 48;
constexpr int64_t kLongestChunk = 16 * kRowQuantum;
/// A product reads its weights, or adds to its sums, once for each chunk; so many rows of it repay that.
constexpr double kRowsOfProduct = 4 * kRowQuantum;
/// With more stretches of rows than this in one array, a chunk is too scattered to be read quickly.
constexpr double kMostStretches = 16;
/// An array that is needed whole is first filled, so its elements must take this many operations each.
constexpr double kWorkWorthFilling = 8;
/// Loops may make again what others have made, up to this multiple of the work.
constexpr double kMostRework = 2;
/// The loops of a region may repeat its nodes so many times over, and a few more.
constexpr size_t kMostRepetition = 8;
constexpr size_t kFreeNodes = 2000;
constexpr int kMostAttempts = 4;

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

Values loop_inputs(const ChunkLoop& loop) {
  Values all = joined(loop.cone.sources(), {loop.end()});
  for (const Consumer& consumer : loop.consumers) {
    if (consumer.node->as<Scatter>()) all.push_back(consumer.node->operands[0]);
  }
  return all;
}

using Loops = std::unordered_map<const Node*, ChunkLoop>;

/// Walks backwards, so that a mask which only a loop needs gets no loop of its own. `whole` gains all that
/// is made outside the loops.
Loops loops_of(const Region& region, const Tails& tails, std::unordered_set<Value>& whole) {
  Loops loops;
  size_t room = kMostRepetition * region.nodes.size() + kFreeNodes;
  const auto loop_for = [&](const Node& node) -> std::optional<ChunkLoop> {
    const std::optional<Consumer> consumer = room > 0 ? as_consumer(node, tails) : std::nullopt;
    if (!consumer) return std::nullopt;
    const Rows leader = consumer->rows(consumer->axes.begin()->first);
    ChunkLoop loop{{*consumer}, RowCone(leader.value.extent(leader.axis))};
    RowCone& cone = loop.cone;
    if (provably_at_most(cone.count(), 1)) return std::nullopt;
    for (const auto& [operand, axis] : consumer->axes) cone.add(consumer->rows(operand), region, whole);
    room -= std::min(room, cone.size());
    if (provably_at_most(cone.count(), 2 * loop.length()) || cone.most_stretches() > kMostStretches ||
        (node.as<Select>() && cone.work() < kWorkWorthFilling * elements_beside(leader)))
      return std::nullopt;
    return loop;
  };
  for (auto next = region.nodes.rbegin(); next != region.nodes.rend(); ++next) {
    const Node& node = **next;
    if (!may_fail(node) && std::ranges::none_of(node.results(), [&](Value x) { return whole.contains(x); }))
      continue;
    const std::optional<ChunkLoop> loop = loop_for(node);
    for (const Value input : loop ? loop_inputs(*loop) : inputs_of(node)) whole.insert(input);
    if (loop) loops.emplace(&node, *loop);
  }
  return loops;
}

void join(std::vector<ChunkLoop>& loops, const ChunkLoop& loop) {
  const auto host = std::ranges::find_if(loops, [&](const ChunkLoop& other) {
    return other.end() == loop.end() && other.cone.count() == loop.cone.count();
  });
  if (host == loops.end()) return loops.push_back(loop);
  host->consumers.push_back(loop.consumers[0]);
  host->cone.merge(loop.cone);
}

/// What does not wait for a loop comes before it, so that consumers with one tail can share theirs.
std::vector<Round> in_rounds(const Region& region, const Loops& loops) {
  std::vector<Round> rounds;
  std::unordered_map<const Node*, size_t> ready;
  for (const Node* node : region.nodes) {
    const auto own = loops.find(node);
    size_t round = 0;
    for (const Value input : own == loops.end() ? inputs_of(*node) : loop_inputs(own->second))
      round = std::max(round, ready[input.node]);
    ready[node] = own == loops.end() ? round : round + 1;
    rounds.resize(std::max(rounds.size(), round + 1));
    own == loops.end() ? rounds[round].nodes.push_back(node) : join(rounds[round].loops, own->second);
  }
  return rounds;
}

bool only_sums(const ChunkLoop& loop) {
  return std::ranges::all_of(loop.consumers, [](const Consumer& consumer) {
    const Node& node = *consumer.node;
    return node.as<Dot>() || (node.as<Reduce>() && node.as<Reduce>()->op == BinaryOp::Add) ||
           (node.as<Scatter>() && node.as<Scatter>()->combine == BinaryOp::Add);
  });
}

bool rounds_off(Value x) {
  return (is_float(x.element()) || is_complex(x.element())) && !x.as<Select>() && !x.as<Gather>() &&
         !x.as<Concat>() && !x.as<Pad>();
}

/// What these loops would make twice, and must not. Two copies of a value may round differently. That passes
/// where both only go into sums, but not where one could be compared with the other, as in `y == max(y)`.
Values wrongly_repeated(const std::vector<Round>& rounds, const std::unordered_set<Value>& whole) {
  struct Copies {
    int count = 0;
    bool is_seen = false;
  };
  std::unordered_map<Value, Copies> copies;
  double work = 0;
  double plain_work = 0;
  for (const Round& round : rounds) {
    for (const ChunkLoop& loop : round.loops) {
      const bool shows_values = !only_sums(loop);
      for (const auto& [x, own_work] : loop.cone.computed()) {
        const int outside = whole.contains(x) ? 1 : 0;
        const auto [entry, is_new] = copies.try_emplace(x, Copies{outside, outside > 0});
        ++entry->second.count;
        entry->second.is_seen |= shows_values;
        work += own_work;
        plain_work += is_new ? own_work : 0;
      }
    }
  }
  Values repeated;
  for (const auto& [x, made] : copies) {
    if (made.count > 1 && rounds_off(x) && (made.is_seen || work > kMostRework * plain_work))
      repeated.push_back(x);
  }
  return repeated;
}

}  // namespace

int64_t ChunkLoop::length() const {
  const bool sums_products =
      std::ranges::any_of(consumers, [](const Consumer& each) { return each.node->as<Dot>() != nullptr; });
  const double fewest = std::ceil(kRowsOfProduct / (sums_products ? 1 : cone.fewest_product_rows()));
  const auto rows = static_cast<int64_t>(std::max({kChunkElements / cone.widest(), fewest, 1.0}));
  return rows < kRowQuantum ? rows : std::min(rows / kRowQuantum * kRowQuantum, kLongestChunk);
}

std::vector<Round> find_chunk_loops(const Region& region) {
  Tails tails;
  for (const Node* node : region.nodes) tails.note(*node);
  std::unordered_set<Value> kept(region.results.begin(), region.results.end());
  for (int attempt = 0; attempt < kMostAttempts && !tails.empty(); ++attempt) {
    std::unordered_set<Value> whole = kept;
    const Loops loops = loops_of(region, tails, whole);
    if (loops.empty()) break;
    std::vector<Round> rounds = in_rounds(region, loops);
    const Values repeated = wrongly_repeated(rounds, whole);
    if (repeated.empty()) return rounds;
    kept.insert(repeated.begin(), repeated.end());
  }
  return {};
}

}  // namespace ferrule::optimize
