// All rows walk all trees together, a level at a time. The gathers take nearly all of the time, so the tables
// are laid out for few of them: the feature, and then the next node's threshold and one word for the rest.
#include "library/forest.hpp"

#include <bit>
#include <cmath>
#include <set>

#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

/// On so many levels a tree has few nodes, and choosing among them all costs less than a gather.
constexpr int64_t kChosenLevels = 4;
/// Up to so many levels are written out, and so need no memory between them.
constexpr int64_t kMostWrittenLevels = 8;
/// The outcomes that a Slot may list.
constexpr std::array kTested{kBelow, kSame, kMissing};

bool is_leaf(const Forest& forest, int64_t i) {
  return forest.nodes[i].if_true == i && forest.nodes[i].if_false == i;
}

int64_t depth_of(const Forest& forest) {
  std::set<int64_t> level(forest.roots.begin(), forest.roots.end());
  for (int64_t depth = 0; depth <= forest.nodes.size(); ++depth) {
    std::set<int64_t> next;
    for (const int64_t i : level) {
      if (i < 0 || i >= forest.nodes.size()) fail("a tree leads to a node that it lacks");
      if (!is_leaf(forest, i)) next.insert({forest.nodes[i].if_true, forest.nodes[i].if_false});
    }
    if (next.empty()) return depth;
    level = std::move(next);
  }
  fail("a tree has a cycle");
}

/// A node in the tables. It leads to the slot `next`, or after one of `outcomes` to the one after that. Those
/// never include kAbove. A leaf's next slot is its own, and nothing is below its threshold or the same.
struct Slot {
  int64_t node;
  int64_t next;
  int64_t feature = 0;
  double threshold = kNaN;
  int outcomes = 0;
};

/// The roots come first. A node that several lead to has a slot beside each of its siblings.
std::vector<Slot> slots_of(const Forest& forest, const Size& features) {
  std::vector<Slot> slots = map_each(forest.roots, [](int64_t root) { return Slot{root, 0}; });
  Dims children(forest.nodes.size(), -1);
  for (int64_t i = 0; i < slots.size(); ++i) {
    const int64_t own = slots[i].node;
    const TreeNode& node = forest.nodes[own];
    slots[i].next = i;
    if (is_leaf(forest, own)) continue;
    // No number equals a threshold of NaN, or lies on either side of it.
    const int needed = std::isnan(node.threshold) ? kBelow | kAbove : kAbove;
    const bool is_swapped = (node.outcomes & needed) == needed;
    if (children[own] < 0) {
      children[own] = std::ssize(slots);
      slots.push_back({is_swapped ? node.if_true : node.if_false, 0});
      slots.push_back({is_swapped ? node.if_false : node.if_true, 0});
    }
    if (node.feature < 0 || node.feature >= features.bounds().high)
      fail("a tree tests feature {}, but a row has {}", node.feature, to_string(features));
    slots[i] = {own, children[own], node.feature, node.threshold,
                (is_swapped ? ~node.outcomes : node.outcomes) & ~kAbove};
  }
  return slots;
}

/// A slot as the program has it, for each row and tree.
struct Record {
  Value word;  ///< From the lowest bit up: the feature, the outcomes in which slots differ, the next slot.
  Value threshold;
};

class Walk {
 public:
  Walk(Value x, const std::vector<Slot>& slots, int64_t trees) : slots_(slots), shape_{x.extent(0), trees} {
    int64_t last_feature = 0;
    bool fits_float = true;
    for (int64_t i = 0; i < slots.size(); ++i) {
      const Slot& slot = slots[i];
      // Only a missing feature could lead away from a leaf.
      common_ &= slot.outcomes | (slot.next == i ? kBelow | kSame : 0);
      used_ |= slot.outcomes;
      last_feature = std::max(last_feature, slot.feature);
      fits_float &= std::isnan(slot.threshold) || static_cast<float>(slot.threshold) == slot.threshold;
    }
    common_ &= used_;
    require(x.graph(), at_least(x.extent(1), last_feature + 1), "a tree tests feature {0}, but a row has {1}",
            {last_feature, x.extent(1)});
    x_ = fits_float ? x : convert(x, F64);
    next_shift_ = feature_bits_ = std::bit_width(static_cast<uint64_t>(last_feature));
    for (const Outcome outcome : kTested) {
      if ((used_ & ~common_ & outcome) != 0) flags_[outcome] = int64_t{1} << next_shift_++;
    }
    word_type_ = next_shift_ + std::bit_width(slots.size()) < 32 ? I32 : I64;
  }

  /// The slot of the leaf that each row reaches in each tree.
  Value leaves(int64_t depth) const {
    Dims roots =
        map_each(axis_range(0, static_cast<int>(shape_[1].constant())), [](int i) { return int64_t{i}; });
    Value at = iota(x_.graph(), {word_type_, shape_}, 1);
    Values turns;
    for (int64_t level = 0; level < std::min(depth, kChosenLevels); ++level) {
      const Record record = chosen(roots, turns, 0);
      turns.push_back(turns_aside(record));
      at = following(record, turns.back());
    }
    if (depth <= kChosenLevels) return at;
    const Record table = records(slots_);
    const auto step = [&](Value from) {
      const Record record{take(table.word, 0, from), take(table.threshold, 0, from)};
      return following(record, turns_aside(record));
    };
    if (depth > kMostWrittenLevels) {
      return repeat(x_.graph(), depth - kChosenLevels, {at},
                    [&](Value, const Values& from) { return Values{step(from[0])}; })[0];
    }
    for (int64_t level = kChosenLevels; level < depth; ++level) at = step(at);
    return at;
  }

 private:
  Record records(const std::vector<Slot>& slots) const {
    const auto word_of = [&](const Slot& slot) {
      int64_t word = slot.next << next_shift_ | slot.feature;
      for (const auto& [outcome, flag] : flags_) word |= (slot.outcomes & outcome) != 0 ? flag : 0;
      return word;
    };
    const Dims dims{std::ssize(slots)};
    return {constant(x_.graph(), Tensor::from_integers(word_type_, dims, map_each(slots, word_of))),
            constant(x_.graph(), Tensor::from_doubles(x_.element(), dims,
                                                      map_each(slots, std::mem_fn(&Slot::threshold))))};
  }

  /// The record that the turns from `level` on lead to, from one slot in each tree.
  Record chosen(const Dims& from, const Values& turns, size_t level) const {
    if (level == turns.size()) {
      const Record all = records(map_each(from, [&](int64_t i) { return slots_[i]; }));
      return {broadcast_to(all.word, shape_), broadcast_to(all.threshold, shape_)};
    }
    const auto side = [&](int64_t offset) {
      return chosen(
          map_each(from, [&](int64_t i) { return slots_[i].next == i ? i : slots_[i].next + offset; }), turns,
          level + 1);
    };
    const Record straight = side(0);
    const Record aside = side(1);
    return {select(turns[level], aside.word, straight.word),
            select(turns[level], aside.threshold, straight.threshold)};
  }

  Value turns_aside(const Record& record) const {
    const auto bits = [&](int64_t mask) { return record.word & integer(x_.graph(), word_type_, mask); };
    const Values starts{iota(x_.graph(), {I32, shape_}, 0),
                        convert(bits((int64_t{1} << feature_bits_) - 1), I32)};
    const Value feature = reshape(gather(x_, {0, 1}, starts, {1, 1}), shape_);
    const bool always_takes_both = (common_ & (kBelow | kSame)) == (kBelow | kSame);
    Value turns = always_takes_both ? feature <= record.threshold : full(x_.graph(), {Bool, shape_}, 0);
    for (const Outcome outcome : kTested) {
      if ((used_ & outcome) == 0 || (always_takes_both && outcome != kMissing)) continue;
      const Value occurs = outcome == kBelow  ? feature < record.threshold
                           : outcome == kSame ? equal(feature, record.threshold)
                                              : is_nan(feature);
      turns = turns | (flags_.contains(outcome) ? occurs & not_equal(bits(flags_.at(outcome)), 0) : occurs);
    }
    return turns;
  }

  Value following(const Record& record, Value turns) const {
    return (record.word >> next_shift_) + convert(turns, word_type_);
  }

  const std::vector<Slot>& slots_;
  Shape shape_;
  Value x_;
  int common_ = kBelow | kSame | kMissing;  ///< The outcomes that all slots list,
  int used_ = 0;                            ///< and that any does.
  std::map<Outcome, int64_t> flags_;        ///< The bit of a word for each of those in between.
  int feature_bits_;
  int next_shift_;
  ElementType word_type_;
};

}  // namespace

Value combined_votes(Value x, const Forest& forest, int64_t targets, BinaryOp op) {
  const int64_t depth = depth_of(forest);
  const std::vector<Slot> slots = slots_of(forest, x.extent(1));
  limits::Unfolding(forest.nodes.size() * sizeof(TreeNode))
      .add(element_count(Dims{std::ssize(slots), targets}) * byte_width(x.element()));
  Tensor votes(x.element(), {std::ssize(slots), targets});
  const double absent = identity_of(op, F64).double_at(0);
  for (int64_t i = 0; i < votes.count(); ++i) votes.set_double(i, absent);
  for (int64_t i = 0; i < slots.size(); ++i) {
    for (const auto& [target, weight] : forest.nodes[slots[i].node].votes) {
      if (target < 0 || target >= targets) fail("a leaf votes for target {} of {}", target, targets);
      votes.set_double(i * targets + target, weight);
    }
  }
  const Value leaves = Walk(x, slots, std::ssize(forest.roots)).leaves(depth);
  return reduce(op, take(constant(x.graph(), votes), 0, leaves), {1});
}

}  // namespace ferrule::library
