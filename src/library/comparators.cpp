#include "library/comparators.hpp"

#include <set>

#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

bool is(Value x, CompareOp op) { return x.as<Compare>() && x.as<Compare>()->op == op; }
bool is(Value x, BinaryOp op) { return x.as<Binary>() && x.as<Binary>()->op == op; }

/// One way to read an answer: it is `strict`, unless the operands of `tie` are equal, and then `rest`.
struct Reading {
  Value strict;
  Value tie;
  Value rest;
};

std::vector<Reading> readings_of(Value x) {
  if (x.as<Select>() && is(x.operand(0), CompareOp::Equal))
    return {{x.operand(2), x.operand(0), x.operand(1)}};
  if (x.as<Select>() && is(x.operand(0), CompareOp::NotEqual))
    return {{x.operand(1), x.operand(0), x.operand(2)}};
  std::vector<Reading> readings;
  for (int i = 0; i < 2 && is(x, BinaryOp::Or); ++i) {
    const Value both = x.operand(1 - i);
    for (int j = 0; j < 2 && is(both, BinaryOp::And); ++j) {
      if (is(both.operand(j), CompareOp::Equal))
        readings.push_back({x.operand(i), both.operand(j), both.operand(1 - j)});
    }
  }
  return readings;
}

SortKey sortable(const SortKey& key) {
  if (!is_float(key.values.element())) return {without_total_order(key.values), key.descends};
  return {canonical_key(key.descends ? -key.values : key.values)};
}

/// Applies a comparator to two copies of the operands, and reads the nodes that it makes. Of those, only the
/// keys stay alive.
class Reader {
 public:
  Reader(const Values& operands, const Comparator& precedes)
      : earliest_(operands[0].graph().node_count()),
        first_(map_each(operands, copy_of)),
        second_(map_each(operands, copy_of)),
        answer_(precedes(first_, second_)) {}

  std::vector<SortKey> keys() const {
    std::vector<SortKey> keys;
    for (Value rest = answer_;;) {
      if (const std::optional<SortKey> last = key_of(rest)) return joined(keys, {sortable(*last)});
      const std::vector<Reading> readings = readings_of(rest);
      const auto reading = std::ranges::find_if(readings, [&](const Reading& r) { return is_of_one_key(r); });
      if (reading == readings.end()) return {};
      keys.push_back(sortable(*key_of(reading->strict)));
      rest = reading->rest;
    }
  }

 private:
  /// A node of its own, which the comparator cannot have captured.
  static Value copy_of(Value x) { return x.graph().add(Convert{x.element()}, {x}).result(); }

  /// True if `a` is a function of the first elements alone, and `b` the same function of `others`.
  bool correspond(Value a, Value b, const Values& others) const {
    std::set<std::pair<int, int>> seen;
    for (std::vector<std::pair<Value, Value>> pending{{a, b}}; !pending.empty();) {
      const auto [x, y] = pending.back();
      pending.pop_back();
      if (x.index != y.index || contains(second_, x)) return false;
      if (!seen.emplace(x.node->id, y.node->id).second) continue;
      if (const auto own = std::ranges::find(first_, x); own != first_.end()) {
        if (y != others[own - first_.begin()]) return false;
      } else if (x.node->id < earliest_ || y.node->id < earliest_) {
        if (x != y) return false;
      } else {
        if (x.node->op != y.node->op || !x.node->regions.empty() || contains(joined(first_, second_), y) ||
            x.node->operands.size() != y.node->operands.size())
          return false;
        for (int i = 0; i < x.node->operands.size(); ++i) pending.emplace_back(x.operand(i), y.operand(i));
      }
    }
    return true;
  }

  /// The key, if `x` says that one side's is less than the other's.
  std::optional<SortKey> key_of(Value x) const {
    const bool is_less = is(x, CompareOp::Less);
    if ((!is_less && !is(x, CompareOp::Greater)) || is_complex(x.operand(0).element())) return std::nullopt;
    if (correspond(x.operand(0), x.operand(1), second_)) return SortKey{x.operand(0), !is_less};
    if (correspond(x.operand(1), x.operand(0), second_)) return SortKey{x.operand(1), is_less};
    return std::nullopt;
  }

  bool is_of_one_key(const Reading& reading) const {
    const std::optional<SortKey> key = key_of(reading.strict);
    const auto compares_key = [&](int own) {
      return correspond(key->values, reading.tie.operand(own), first_) &&
             correspond(key->values, reading.tie.operand(1 - own), second_);
    };
    return key && (compares_key(0) || compares_key(1));
  }

  int earliest_;  ///< A node with a lower id is from outside the comparator.
  Values first_;
  Values second_;
  Value answer_;
};

}  // namespace

std::vector<SortKey> keys_of(const Values& operands, const Comparator& precedes) {
  Graph& graph = operands.at(0).graph();
  const Origin origin = graph.origin();
  const Reader reader(operands, precedes);
  graph.set_origin(origin);
  return reader.keys();
}

}  // namespace ferrule::library
