#include "library/ranking.hpp"

#include <bit>

#include "library/indexing.hpp"
#include "support/error.hpp"

namespace ferrule::library {

using namespace ir;

Value order_keys(Value x) {
  if (is_complex(x.element())) fail("complex numbers have no order");
  if (x.element() == ElementType::Bool) return convert(x, ElementType::U8);
  if (!is_float(x.element())) return x;
  const ElementType type = signed_type(byte_width(x.element()));
  const Value magnitude = bitcast(abs(x), type);
  return select(is_nan(x), constant(x.graph(), identity_of(BinaryOp::Min, type)),
                select(x < 0, -magnitude, magnitude));
}

Ranking sort_with_indices(Value x, int axis, bool descending) {
  return extremes(x, axis, x.extent(axis), descending);
}

Ranking extremes(Value x, int axis, const Size& k, bool largest) {
  const Ranking top = rank_by(x, {canonical_key(x), largest}, axis, k);
  return {top.values, convert(top.indices, ElementType::I64)};
}

/// By bisection.
Value count_below(Value sorted, Value values, bool counts_equal) {
  Graph& graph = sorted.graph();
  const int last = sorted.rank() - 1;
  const Size length = sorted.extent(last);
  const int64_t rounds = std::bit_width(static_cast<uint64_t>(std::min(length.bounds().high, kMaxSize)));
  const Value none = full(graph, {ElementType::I64, values.shape()}, 0);
  if (rounds == 0) return none;
  return repeat(graph, rounds, {none}, [&](Value round, const Values& count) {
    const Value more = count[0] + (integer(graph, ElementType::I64, int64_t{1} << (rounds - 1)) >> round);
    const Value edge = last == 0 ? take(sorted, 0, more - 1) : take_along(sorted, last, more - 1);
    return Values{
        select((more <= size_value(graph, length)) & ~(counts_equal ? edge > values : edge >= values), more,
               count[0])};
  })[0];
}

}  // namespace ferrule::library
