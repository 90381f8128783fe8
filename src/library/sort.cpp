// The loops here only find positions. The elements are then gathered once, so derivatives pass around them.
#include "library/sort.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

/// Up to this many, finding one maximum after another takes fewer passes than sorting.
constexpr int64_t kMostSelected = 32;

ElementType index_type(const Size& length) {
  return length.bounds().high <= INT32_MAX ? ElementType::I32 : ElementType::I64;
}

/// `x` as a matrix whose rows run along `axis`.
Value as_rows(Value x, int axis) {
  const Value moved = move_axis(x, axis, x.rank() - 1);
  return reshape(moved, {element_count(subrange(moved.shape(), 0, x.rank() - 1)), x.extent(axis)});
}

/// The inverse, with rows of any length.
Value from_rows(Value rows, const Shape& shape, int axis) {
  const int rank = static_cast<int>(shape.size());
  return move_axis(reshape(rows, joined(pick(shape, other_axes(rank, {axis})), {rows.extent(1)})), rank - 1,
                   axis);
}

Value picked(Value rows, Value positions) {
  const Value row = iota(rows.graph(), {index_type(rows.extent(0)), positions.shape()}, 0);
  return reshape(gather(rows, {0, 1}, {row, positions}, {1, 1}), positions.shape());
}

Values chosen(Value condition, const Values& a, const Values& b) {
  Values result;
  for (size_t i = 0; i < a.size(); ++i) result.push_back(select(condition, a[i], b[i]));
  return result;
}

/// Orders each pair of columns `i` and `i ^ mask`. The last of `arrays` holds the original positions, which
/// settle ties. Both elements of a pair ask the comparator the same question, so they agree.
Values exchange(const Values& arrays, Value mask, const Comparator& precedes) {
  const Value positions = arrays.back();
  const Value own = iota(mask.graph(), {positions.element(), {positions.extent(1)}}, 0);
  const Value mirrored = own ^ convert(mask, own.element());
  const Value partner =
      select(mirrored < size_value(mask.graph(), own.extent(0), own.element()), mirrored, own);
  const Values others = map_each(arrays, [&](Value x) { return take(x, 1, partner); });
  const Value is_earlier = positions < others.back();
  const Values mine = subrange(arrays, 0, arrays.size() - 1);
  const Value later_wins =
      precedes(chosen(is_earlier, subrange(others, 0, mine.size()), mine), chosen(is_earlier, mine, others));
  const Value goes_first = is_earlier ^ later_wins;
  return chosen(goes_first ^ broadcast_to(own < partner, positions.shape()), others, arrays);
}

/// A bitonic network in which every comparison points the same way, so that it sorts any length. To merge two
/// runs it pairs mirror images, and then elements at half, a quarter, ... of a run's length.
Value sorted_positions(const Values& rows, const Comparator& precedes) {
  Graph& graph = rows[0].graph();
  const Size length = rows[0].extent(1);
  const Value one = integer(graph, ElementType::I64, 1);
  const Value positions = iota(graph, {index_type(length), rows[0].shape()}, 1);
  const auto unfinished = [&](const Values& state) { return state[0] < size_value(graph, length); };
  const auto step = [&](const Values& state) {
    const Value run = state[0];
    const Value mask = state[1];
    const Value distance = minimum(mask, run) >> 1;
    const Value is_merged = equal(distance, 0);
    return joined({select(is_merged, run * 2, run), select(is_merged, run * 4 - 1, distance)},
                  exchange(subrange(state, 2), mask, precedes));
  };
  return while_loop(joined(joined({one, one}, rows), {positions}), unfinished, step).back();
}

/// Each round finds the best of the elements that rank below the last one found.
Value selected_positions(Value keys, const Size& k) {
  Graph& graph = keys.graph();
  const Shape rows{keys.extent(0)};
  const ElementType type = index_type(keys.extent(1));
  const Value positions = iota(graph, {type, keys.shape()}, 1);
  const auto spread = [&](Value x) { return broadcast(x, keys.shape(), {0}); };
  const Value lowest = constant(graph, identity_of(BinaryOp::Max, keys.element()));
  const Value highest = constant(graph, identity_of(BinaryOp::Min, keys.element()));
  const Values start{broadcast_to(highest, rows), full(graph, {type, rows}, -1),
                     full(graph, {type, {rows[0], k}}, 0)};
  return repeat(graph, k, start, [&](Value round, const Values& state) {
    const Value last = spread(state[0]);
    const Value remains = (keys < last) | (equal(keys, last) & (positions > spread(state[1])));
    const Value best = reduce(BinaryOp::Max, select(remains, keys, lowest), {1});
    const Value beyond = size_value(graph, keys.extent(1), type);
    const Value at =
        reduce(BinaryOp::Min, select(remains & equal(keys, spread(best)), positions, beyond), {1});
    return Values{best, at, put(state[2], 1, round, at)};
  })[2];
}

}  // namespace

Values sort(const Values& operands, int axis, const Comparator& precedes) {
  const Shape shape = operands.at(0).shape();
  const Values rows = map_each(operands, [&](Value x) { return as_rows(with_shape(x, shape), axis); });
  if (contains(shape, 0) || shape[axis] == 1) return operands;
  const Value positions = sorted_positions(rows, precedes);
  return map_each(rows, [&](Value x) { return from_rows(picked(x, positions), shape, axis); });
}

Ranking top_k(Value x, Value keys, int axis, const Size& k) {
  const Value rows = as_rows(keys, axis);
  const Size length = rows.extent(1);
  const Size fits = min(at_least(k, 0), at_least(length, k));
  if (fits == 0) fail("cannot take the top {} of {} elements", to_string(k), to_string(length));
  require(x.graph(), fits, "cannot take the top {0} of {1} elements", {k, length});
  if (k == 0 || contains(x.shape(), 0)) {
    const Value none = slice_axis(x, axis, 0, k);
    return {none, full(x.graph(), {index_type(length), none.shape()}, 0)};
  }
  const auto is_higher = [](const Values& a, const Values& b) { return a[0] > b[0]; };
  const Value positions = provably_at_most(k, kMostSelected)
                              ? selected_positions(rows, k)
                              : slice_axis(sorted_positions({rows}, is_higher), 1, 0, k);
  return {from_rows(picked(as_rows(x, axis), positions), x.shape(), axis),
          from_rows(positions, x.shape(), axis)};
}

}  // namespace ferrule::library
