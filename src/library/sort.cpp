// A sort finds positions. The elements are then gathered once, so derivatives pass around the search.
#include "library/sort.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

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

/// `x` with the elements at `positions`, a matrix, along `axis`.
Value rearranged(Value x, int axis, Value positions) {
  const bool counts = x.as<Iota>() && x.as<Iota>()->axis == axis;
  return from_rows(counts ? convert(positions, x.element()) : picked(as_rows(x, axis), positions), x.shape(),
                   axis);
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

/// For a comparator that shows no keys: a bitonic network in which every comparison points the same way, so
/// that it sorts any length. To merge two runs it pairs mirror images, and then elements at half, a quarter,
/// ... of a run's length.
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

void require_enough(Graph& graph, const Size& count, const Size& length) {
  const Size fits = min(at_least(count, 0), at_least(length, count));
  if (fits == 0) fail("cannot take the top {} of {} elements", to_string(count), to_string(length));
  if (count != length) require(graph, fits, "cannot take the top {0} of {1} elements", {count, length});
}

}  // namespace

Values sort(const Values& operands, int axis, const Comparator& precedes, const std::optional<Size>& count) {
  const Shape shape = operands.at(0).shape();
  const Size kept = count.value_or(shape[axis]);
  const Values alike = map_each(operands, [&](Value x) { return with_shape(x, shape); });
  if (contains(shape, 0) || shape[axis] == 1 || kept == 0)
    return map_each(alike, [&](Value x) { return slice_axis(x, axis, 0, kept); });
  require_enough(alike[0].graph(), kept, shape[axis]);
  const Values rows = map_each(alike, [&](Value x) { return as_rows(x, axis); });
  const std::vector<SortKey> keys = keys_of(rows, precedes);
  const Value positions =
      keys.empty() ? slice_axis(sorted_positions(rows, precedes), 1, 0, kept) : first_positions(keys, kept);
  return map_each(alike, [&](Value x) { return rearranged(x, axis, positions); });
}

Ranking rank_by(Value x, const SortKey& key, int axis, const Size& count) {
  require_enough(x.graph(), count, x.extent(axis));
  if (count == 0 || contains(x.shape(), 0)) {
    const Value none = slice_axis(x, axis, 0, count);
    return {none, full(x.graph(), {ElementType::I32, none.shape()}, 0)};
  }
  const Value positions = first_positions({{as_rows(key.values, axis), key.descends}}, count);
  return {rearranged(x, axis, positions), from_rows(positions, x.shape(), axis)};
}

}  // namespace ferrule::library
