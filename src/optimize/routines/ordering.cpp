// Sorting, selecting and compacting. The last word of each key is its position, so no two are equal.
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "optimize/routines/formulas.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize::routines {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

/// Up to this length, comparing all pairs in two steps beats the network's 28 trips through memory.
constexpr int64_t kLongestCounted = 128;
/// A turn of a scan or a search reads this many elements for each: a third of the turns of halving.
constexpr int kFanBits = 3;
constexpr int64_t kFan = 1 << kFanBits;
/// Beyond any memory.
constexpr int64_t kMostFlags = int64_t{1} << 42;

Array precedes(const Arrays& a, const Arrays& b) {
  Array is_less = a.back() < b.back();
  for (auto k = std::ssize(a) - 2; k >= 0; --k) is_less = where(equal(a[k], b[k]), is_less, a[k] < b[k]);
  return is_less;
}

Arrays with_positions(const Arrays& words) {
  return joined(words, {iota(words[0].graph(), {I32, words[0].shape()}, kAcross)});
}

Size network_turns(const Size& length) { return powers_below(length, 2, INT32_MAX, true); }

/// Batcher's bitonic network, in the form whose every exchange moves the lower key to the front. A partner
/// past the end then counts as highest, so any length will do.
Array order_by_network(const Arrays& words) {
  const Array i = column_numbers(words[0]);
  const Size turns = network_turns(i.extent(kAcross));
  std::vector<int64_t> masks;
  for (int64_t half = 1; half < std::min<int64_t>(i.extent(kAcross).bounds().high, INT32_MAX); half *= 2) {
    masks.push_back(2 * half - 1);
    for (int64_t distance = half / 2; distance > 0; distance /= 2) masks.push_back(distance);
  }
  const Value table = constant(i.graph(), Tensor::from_integers(I32, {std::ssize(masks)}, masks));
  const auto exchange = [&](Array turn, Arrays keys) {
    const Array partner = i ^ take(table, 0, turn);
    const Arrays others = map_each(keys, [&](Array word) { return columns_at(word, partner); });
    const Array exchanges = (partner < extent_of(i, kAcross)) & equal(precedes(others, keys), i < partner);
    for (size_t k = 0; k < keys.size(); ++k) keys[k] = where(exchanges, others[k], keys[k]);
    return keys;
  };
  return for_turns(turns, with_positions(words), exchange).back();
}

/// Each turn finds the lowest key that remains.
Array order_by_selection(const Arrays& words, const Size& wanted) {
  const Array first = words[0];
  const Arrays start{zeros(first, I32, 1, wanted), ~zeros(first, Bool, 1, first.extent(kAcross))};
  return for_turns(wanted, start, [&](Array turn, const Arrays& state) {
    Array is_lowest = state[1];
    for (const Array word : words)
      is_lowest = is_lowest & equal(word, lowest(where(is_lowest, word, INT32_MAX), kAcross));
    const Array found = lowest(where(is_lowest, column_numbers(first), INT32_MAX), kAcross);
    return Arrays{where(equal(column_numbers(state[0]), turn), found, state[0]),
                  state[1] & ~equal(column_numbers(first), found)};
  })[0];
}

/// The low sides of boxes on both axes, and then the high ones.
Arrays sides_of(Array boxes) {
  Arrays sides = map_each(axis_range(0, 4), [&](int k) { return Array(rows(boxes, k, k + 1)); });
  for (int axis = 0; axis < 2; ++axis) {
    const Array a = sides[axis];
    const Array b = sides[axis + 2];
    sides[axis] = where(a < b, a, b);
    sides[axis + 2] = where(a < b, b, a);
  }
  return sides;
}

/// The area of the intersection over that of the union.
Array overlap(const Arrays& box, const Arrays& kept) {
  const auto area = [](const Arrays& sides) { return (sides[2] - sides[0]) * (sides[3] - sides[1]); };
  const auto shared_side = [&](int low, int high) {
    const Array side = where(kept[high] < box[high], kept[high], box[high]) -
                       where(kept[low] > box[low], kept[low], box[low]);
    return where(side > 0, side, 0);
  };
  const Array shared = shared_side(0, 2) * shared_side(1, 3);
  return where(shared > 0, shared / (area(box) + area(kept) - shared), 0);
}

}  // namespace

Array order_by_counting(const Arrays& words) {
  const Arrays keys = with_positions(words);
  const Arrays others = map_each(keys, [](Array word) { return Array(transposed(word)); });
  const Array places = transposed(total(convert(precedes(others, keys), I32), kDown));
  return total(where(equal(places, column_numbers(words[0])), row_numbers(places), 0), kDown);
}

Array order(const Arrays& words, Array count, const Size& wanted) {
  const Size length = words[0].extent(kAcross);
  const Arrays keys =
      map_each(words, [&](Array word) { return where(column_numbers(word) < count, word, INT32_MAX); });
  const Size selection_steps = wanted * std::ssize(words) + wanted;
  const Array sorted =
      provably_at_most(length, kLongestCounted) ? order_by_counting(keys)
      : provably_at_most(selection_steps, network_turns(std::max(length.bounds().low, kLongestCounted)))
          ? order_by_selection(keys, wanted)
          : order_by_network(keys);
  const Array first = with_length(sorted, kAcross, wanted);
  return where(column_numbers(first) < minimum(count, extent_of(words[0], kAcross)), first, 0);
}

/// A scan counts the flags up to each position, and each result then searches for its own count.
Arrays true_positions(Array flags) {
  Graph& graph = flags.graph();
  const Size length = flags.extent(kAcross);
  const Size turns = powers_below(length, kFan, kMostFlags);
  const Array i = numbers(graph, kAcross, length, I64);
  const Array fan = numbers(graph, kDown, kFan, I64);
  const Array row = integer(graph, I64, 0);
  const Array ones = convert(flags, I64);
  const Array counts = for_turns(turns, {ones}, [&](Array turn, const Arrays& state) {
    const Array source = i - (fan << convert(turn * kFanBits, I64));
    return Arrays{total(where(source >= 0, at(state[0], row, source), 0), kDown)};
  })[0];
  const Array found = for_turns(turns, {full_like(ones, 0)}, [&](Array turn, const Arrays& state) {
    const Array shift = (size_value(graph, turns - 1) - convert(turn, I64)) * kFanBits;
    const Array is_before = at(counts, row, state[0] + ((fan + 1) << shift) - 1) <= i;
    return Arrays{state[0] + (total(convert(is_before, I64), kDown) << shift)};
  })[0];
  const Array count = total(ones, kAcross);
  return {where(i < count, found, 0), count};
}

/// Each turn keeps the best box that remains in every class, and drops those that overlap it.
Arrays suppress(Array boxes, Array scores, Array thresholds, Array settings, const Size& room) {
  const Array least = columns(thresholds, 1, 2);
  const Array most = columns(settings, 0, 1);
  const Array takes_equal = convert(columns(settings, 1, 2), Bool);
  const Arrays sides = sides_of(boxes);
  const Arrays start{where(takes_equal, scores >= least, scores > least) & (most > 0),
                     zeros(scores, I32, scores.extent(kDown), room) + INT32_MAX};
  const auto keep_best = [&](Array turn, const Arrays& state) {
    const Array best = first_highest(scores, state[0], kAcross);
    const Arrays kept = map_each(sides, [&](Array side) { return columns_at(side, best); });
    const Array leaves =
        equal(column_numbers(scores), best) | (overlap(sides, kept) > columns(thresholds, 0, 1));
    return Arrays{state[0] & ~leaves & (most > turn + 1),
                  where(equal(column_numbers(state[1]), turn), best, state[1])};
  };
  const Array table = while_any(room, start, [](const Arrays& state) { return state[0]; }, keep_best)[1];
  const Array chosen = reshape(table, {table.extent(0), 1, table.extent(kDown) * room});
  const Arrays places = true_positions(chosen < INT32_MAX);
  const Array pairs = one_above_other(convert(places[0] / extent_of(table, kAcross, I64), I32),
                                      columns_at(chosen, places[0]));
  return {transposed(where(places[1] > column_numbers(chosen), pairs, 0)), places[1]};
}

}  // namespace ferrule::optimize::routines
