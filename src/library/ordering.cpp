#include "library/ordering.hpp"

#include "ir/routines.hpp"
#include "library/floats.hpp"
#include "library/found_sizes.hpp"
#include "library/indexing.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

/// So many positions, of so many bits each, fill an I32. A row is written out if they can number it.
constexpr int kPositionsInWord = 8;
constexpr int kPositionBits = 4;
constexpr int kMostWrittenOut = 1 << kPositionBits;
/// Up to this product of a row's length and the count, rounds of reductions beat a call for each row.
constexpr int64_t kMostVisits = 256;
constexpr int64_t kMostRounds = 4;

int64_t magnitude_mask(ElementType type) { return INT64_MAX >> (64 - bit_width(type)); }

bool is_filled_with(Value x, int64_t number) {
  const auto* constant = (x.as<Broadcast>() ? x.operand(0) : x).as<Constant>();
  return constant != nullptr && constant->value.rank() == 0 && constant->value.integer_at(0) == number;
}

/// Signed integers of 32 or 64 bits, which rise in the key's order.
Value rising_integers(const SortKey& key) {
  Value x = is_float(key.values.element()) ? total_order_key(key.values) : key.values;
  if (byte_width(x.element()) < 4) x = convert(x, I32);
  if (const ElementType type = signed_type(byte_width(x.element())); type != x.element())
    x = convert(x, type) ^ integer(x.graph(), type, ~magnitude_mask(type));
  return key.descends ? ~x : x;
}

/// Compares each pair of columns, so that one row stays in registers and many fill the vectors.
Value written_out(const Values& keys, const Size& count) {
  Graph& graph = keys[0].graph();
  const int length = static_cast<int>(keys[0].extent(1).constant());
  const Shape rows{keys[0].extent(0)};
  const auto columns = map_each(axis_range(0, length), [&](int i) {
    return map_each(keys, [&](Value key) { return slice_at(key, 1, i); });
  });
  Values places = map_each(axis_range(0, length), [&](int i) { return full(graph, {I32, rows}, i); });
  for (int i = 0; i < length; ++i) {
    for (int j = i + 1; j < length; ++j) {
      Value overtakes = columns[j].back() < columns[i].back();
      for (auto k = std::ssize(keys) - 2; k >= 0; --k)
        overtakes = (columns[j][k] < columns[i][k]) | (equal(columns[j][k], columns[i][k]) & overtakes);
      const Value step = convert(overtakes, I32);
      places[i] = places[i] + step;
      places[j] = places[j] - step;
    }
  }
  const Value wanted = iota(graph, {I32, {rows[0], count}}, 1);
  Value positions = full_like(wanted, 0);
  for (int first = 0; first < std::min<int64_t>(length, count.bounds().high); first += kPositionsInWord) {
    // A shift by a place of another word gives 0.
    const auto shift = [&](Value place) { return (place - first) * kPositionBits; };
    Value word = full(graph, {U32, rows}, 0);
    for (int i = 1; i < length; ++i) word = word | (i << convert(shift(places[i]), U32));
    positions = positions | convert(along(word, wanted, {0}) >> convert(shift(wanted), U32), I32);
  }
  return positions & (kMostWrittenOut - 1);
}

/// Each round finds the first of the lowest keys that come after the last one found.
Value in_rounds(Value keys, int64_t count) {
  const Value positions = iota(keys.graph(), {I32, keys.shape()}, 1);
  const Value highest = constant(keys.graph(), identity_of(BinaryOp::Min, keys.element()));
  Value remains = full(keys.graph(), {Bool, keys.shape()}, 1);
  Values found;
  while (found.size() < count) {
    const Value lowest = along(reduce(BinaryOp::Min, select(remains, keys, highest), {1}), keys, {0});
    found.push_back(reduce(BinaryOp::Min, select(remains & equal(keys, lowest), positions, INT32_MAX), {1}));
    remains = remains & not_equal(positions, along(found.back(), keys, {0}));
  }
  return stack(found, 1);
}

/// Each of `words` is a matrix. Where a size depends on data, the routine has room for its bound.
Value by_routine(const Values& words, int option, const Size& count) {
  Graph& graph = words[0].graph();
  const Size rows = words[0].extent(0);
  const Size length = words[0].extent(1);
  const Size room = at_bounds(length);
  const Value all = concat(map_each(words, [&](Value word) { return with_length(word, 1, room); }), 1);
  const Value lengths = broadcast_to(size_value(graph, length, I32), {rows, 1});
  const Routine op{RoutineKind::Order, all.element(), room, at_bounds(count), option};
  return slice_axis(graph.add(op, {all, lengths}).result(), 1, 0, count);
}

Value first_in_rows(const std::vector<SortKey>& keys, const Size& count) {
  const Value first = keys[0].values;
  const int64_t length = first.extent(1).is_constant() ? first.extent(1).constant() : kMaxSize;
  const int64_t rounds = count.is_constant() && keys.size() == 1 ? count.constant() : kMaxSize;
  if (length > kPositionsInWord && rounds > 0 && rounds <= kMostRounds && rounds * length <= kMostVisits)
    return in_rounds(rising_integers(keys[0]), rounds);
  if (length <= kMostWrittenOut) return written_out(map_each(keys, rising_integers), count);
  // A selection does so little with each element that a pass to make the keys would double its time.
  if (keys.size() == 1 && first.element() == F32 && count != first.extent(1))
    return by_routine({first}, keys[0].descends ? 1 : 0, count);
  Values words;
  for (const Value key : map_each(keys, rising_integers)) {
    if (key.element() == I64) words.push_back(convert(key >> 32, I32));
    words.push_back(key.element() == I64 ? convert(key, I32) ^ INT32_MIN : key);
  }
  return by_routine(words, static_cast<int>(words.size()), count);
}

/// It stays whole so that another precision orders by all of its own digits.
Value positions_by(const Values& values, const Dims& descends, const Size& count) {
  const Shape batch = subrange(values[0].shape(), 0, values[0].rank() - 1);
  const auto definition = [&](const Values& x) {
    std::vector<SortKey> keys;
    for (size_t i = 0; i < x.size(); ++i)
      keys.push_back({reshape(x[i], {element_count(batch), x[i].shape().back()}), descends[i] != 0});
    return Values{reshape(first_in_rows(keys, count), joined(batch, {count}))};
  };
  return composite("first_positions", {{"axis_count", int64_t{1}}, {"descends", descends}}, values,
                   definition)[0];
}

}  // namespace

Value total_order_key(Value x) {
  const ElementType type = signed_type(byte_width(x.element()));
  const Value bits = bitcast(x, type);
  return select(bits < 0, bits ^ integer(x.graph(), type, magnitude_mask(type)), bits);
}

Value without_total_order(Value key) {
  if (!key.as<Select>() || !is_signed(key.element())) return key;
  const Value bits = key.operand(2);
  if (!bits.as<Bitcast>() || !is_float(bits.operand(0).element()) || bits.operand(0).shape() != key.shape())
    return key;
  const auto applies = [&](Value x, const Op& op, int64_t number) {
    return x.node->op == op && x.operand(0) == bits && is_filled_with(x.operand(1), number);
  };
  return applies(key.operand(0), Compare{CompareOp::Less}, 0) &&
                 applies(key.operand(1), Binary{BinaryOp::Xor}, magnitude_mask(key.element()))
             ? bits.operand(0)
             : key;
}

Value canonical_key(Value x) {
  return is_float(x.element()) ? select(is_nan(x), kNaN, select(equal(x, 0), 0, x)) : x;
}

Value first_positions(const std::vector<SortKey>& keys, const Size& count) {
  const Value first = keys.at(0).values;
  const Size length = at_bounds(first.shape().back());
  if (is_complex(first.element())) fail("complex numbers have no order");
  require(first.graph(), at_least(INT32_MAX, length),
          "cannot put {0} elements in order; the most along one axis is 2147483647", {length});
  return positions_by(map_each(keys, std::mem_fn(&SortKey::values)),
                      map_each(keys, [](const SortKey& key) { return int64_t{key.descends}; }), count);
}

Value first_positions_like(const Node& node, const Values& values) {
  return positions_by(values, std::get<Dims>(node.as<Composite>()->attributes.at("descends")),
                      node.types[0].shape.back());
}

}  // namespace ferrule::library
