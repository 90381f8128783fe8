// Each factorisation is one recursion on halves. For a small matrix it goes down to single columns, which is
// the unrolled algorithm; for a large complex one it stops at blocks that the runtime handles in cache.
// The runtime takes a real one whole.
#include "library/factorizations.hpp"

#include "library/indexing.hpp"
#include "library/real_matrices.hpp"
#include "library/slopes.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using namespace ir;

/// Up to this, a matrix lives in scalar registers.
constexpr int64_t kWrittenOut = 4;
/// The runtime's blocks are slower than products, but each is more code to compile.
constexpr int64_t kBlock = 64;
constexpr int64_t kLargestInHalfBlocks = 256;

bool is_small(Value a) {
  return provably_at_most(max(row_count(a), column_count(a)), kWrittenOut) &&
         is_static({row_count(a), column_count(a)});
}

bool goes_whole(Value a) { return !is_small(a) && !is_complex(a.element()); }

/// The columns at which the recursion stops.
int64_t block_for(Value a) {
  if (is_small(a)) return 1;
  return provably_at_most(min(row_count(a), column_count(a)), kLargestInHalfBlocks) ? kBlock / 2 : kBlock;
}

/// Where to split `count` columns, or 0 to stop.
int64_t split_point(const Size& count, int64_t block) {
  if (!count.is_constant() || count.constant() <= block) return 0;
  return round_up(count.constant() / 2, ceil_div(block, 2));
}

Value spread(Value x, Value like) { return broadcast_to(x, like.shape()); }
Value as_column(Value vector) { return expand_axes(vector, {vector.rank()}); }

Value lower_solve(Value a, Value b, bool unit, int64_t block) {
  const Size m = row_count(a);
  if (m == 0) return b;
  if (m == 1) return unit ? b : b / spread(a, b);
  const int64_t half = split_point(m, block);
  if (half == 0)
    return run_routine(RoutineKind::TriangularSolve, unit ? 1 : 0, {a, b},
                       {{b.element(), {m, column_count(b)}}}, 1)[0];
  const Value below = rows(a, half, m);
  const Value top = lower_solve(columns(rows(a, 0, half), 0, half), rows(b, 0, half), unit, block);
  const Value known = matmul(columns(below, 0, half), top);
  const Value rest = rows(b, half, m) - known;
  return one_above_other(top, lower_solve(columns(below, half, m), rest, unit, block));
}

Value cholesky(Value a, int64_t block) {
  const Size n = row_count(a);
  if (n == 1) return convert(sqrt(real_part(a)), a.element());
  const int64_t half = split_point(n, block);
  if (half == 0) return run_routine(RoutineKind::Cholesky, 0, {a}, {{a.element(), {n, n}}})[0];
  const Value below = rows(a, half, n);
  const Value first = cholesky(columns(rows(a, 0, half), 0, half), block);
  const Value upper = lower_solve(first, adjoint(columns(below, 0, half)), false, block);
  const Value lower = adjoint(upper);
  const Value known = matmul(lower, upper);
  const Value second = cholesky(columns(below, half, n) - known, block);
  const Value top = side_by_side(first, full_like(upper, 0));
  return one_above_other(top, side_by_side(lower, second));
}

/// Row `i` of the result is row `order[i]` of `a`; `order` is a column.
Value take_rows(Value a, Value order, int64_t block) {
  if (row_count(a) == 0) return a;
  if (block == 1) {
    // Selecting keeps the matrix in registers, where indexing would put it in memory.
    Value taken = spread(rows(a, 0, 1), a);
    for (int64_t i = 1; i < row_count(a).constant(); ++i) {
      const Value chosen = spread(equal(order, static_cast<double>(i)), a);
      taken = select(chosen, spread(rows(a, i, i + 1), a), taken);
    }
    return taken;
  }
  const Shape positions = batch_shape(a, {row_count(a)});
  Values starts;
  for (int axis = 0; axis < a.rank() - 2; ++axis)
    starts.push_back(iota(a.graph(), {ElementType::I32, positions}, axis));
  starts.push_back(reshape(order, positions));
  return reshape(
      gather(a, axis_range(0, a.rank() - 1), starts, joined(Shape(a.rank() - 1, 1), {column_count(a)})),
      a.shape());
}

/// `pivots` and `order` are columns; the factors are those of `take_rows(a, order)`.
struct Pivoted {
  Value factors;
  Value pivots;
  Value order;
};

Pivoted pivot_column(Value a) {
  Value sizes = abs(real_part(a));
  if (is_complex(a.element())) sizes = sizes + abs(unary(UnaryOp::Imag, a));
  Value largest = rows(sizes, 0, 1);
  Value pivot = full(a.graph(), {ElementType::I32, largest.shape()}, 0);
  for (int64_t i = 1; i < row_count(a).constant(); ++i) {
    const Value candidate = rows(sizes, i, i + 1);
    const Value wins = candidate > largest;
    pivot = select(wins, static_cast<double>(i), pivot);
    largest = select(wins, candidate, largest);
  }
  const Value row = depth_below_diagonal(a);
  const Value is_first = equal(row, 0);
  const Value target = spread(pivot, a);
  const Value order = select(is_first, target, select(equal(row, target), 0, row));
  const Value exchanged = take_rows(a, order, 1);
  const Value head = rows(exchanged, 0, 1);
  const Value tail = rows(exchanged, 1, row_count(a));
  return {one_above_other(head, tail / spread(select(equal(head, 0), 1, head), tail)), pivot, order};
}

Pivoted lu(Value a, int64_t block) {
  const Size m = row_count(a);
  const Size n = column_count(a);
  if (block == 1 && n == 1 && m != 0) return pivot_column(a);
  const int64_t half = block == 1 && m == 1 && n != 0 ? 1 : split_point(min(m, n), block);
  if (half == 0) {
    const Values parts =
        run_routine(RoutineKind::Lu, 0, {a},
                    {{a.element(), {m, n}}, {ElementType::I32, {min(m, n), 1}}, {ElementType::I32, {m, 1}}});
    return {parts[0], parts[1], parts[2]};
  }
  const Pivoted left = lu(columns(a, 0, half), block);
  const Value right = take_rows(columns(a, half, n), left.order, block);
  const Value corner = rows(left.factors, 0, half);
  const Value upper = lower_solve(corner, rows(right, 0, half), true, block);
  const Value top = side_by_side(corner, upper);
  if (m == half) return {top, left.pivots, left.order};
  const Value lower = rows(left.factors, half, m);
  const Value known = matmul(lower, upper);
  const Pivoted rest = lu(rows(right, half, m) - known, block);
  const Value later_order = take_rows(rows(left.order, half, m), rest.order, block);
  return {one_above_other(top, side_by_side(take_rows(lower, rest.order, block), rest.factors)),
          one_above_other(left.pivots, rest.pivots + static_cast<double>(half)),
          one_above_other(rows(left.order, 0, half), later_order)};
}

/// One Householder reflection; see `make_reflection` in the runtime.
Values reflect_column(Value column) {
  const int down = column.rank() - 2;
  const Value largest = expand_axes(reduce(BinaryOp::Max, abs(column), {down}), {down});
  const double tiny = largest.element() == ElementType::F64 ? 0x1p-969 : 0x1p-102;
  const Value lift = select(largest < tiny, full_like(largest, 1 / tiny), 1);
  const auto times = [](Value x, Value factor) {
    const Value by = spread(factor, x);
    if (!is_complex(x.element())) return x * by;
    return binary(BinaryOp::Complex, unary(UnaryOp::Real, x) * by, unary(UnaryOp::Imag, x) * by);
  };
  const Value a = times(column, lift);
  const Value head = rows(a, 0, 1);
  const Value tail = rows(a, 1, row_count(a));
  const Value sizes = abs(a);
  const Value unit = largest * lift;
  const Value scaled = sizes / spread(unit, a);
  const Value length = unit * sqrt(expand_axes(sum(scaled * scaled, {down}), {down}));
  const Value real = real_part(head);
  const Value negative = bitcast(real, signed_type(byte_width(real.element()))) < 0;
  const Value beta = convert(select(negative, length, -length), a.element());
  const Value has_no_tail = expand_axes(reduce(BinaryOp::And, equal(tail, 0), {down}), {down});
  const Value done = has_no_tail & equal(head, convert(real, a.element()));
  const Value vector = tail / spread(select(done, 1, head - beta), tail);
  const Value tau = select(done, 0, (beta - head) / beta);
  return {one_above_other(times(select(done, head, beta), 1 / lift), vector), squeeze(tau, {down})};
}

Values qr(Value a, int64_t block) {
  const Size m = row_count(a);
  const Size n = column_count(a);
  if (block == 1 && n == 1 && m != 0) return reflect_column(a);
  const int64_t half = block == 1 && m == 1 && n != 0 ? 1 : split_point(min(m, n), block);
  if (half == 0)
    return run_routine(RoutineKind::Qr, 0, {a}, {{a.element(), {m, n}}, {a.element(), {min(m, n)}}});
  const Values left = qr(columns(a, 0, half), block);
  const Value right = apply_reflections(left[0], left[1], columns(a, half, n), true);
  if (m == half) return {side_by_side(left[0], right), left[1]};
  const Values rest = qr(rows(right, half, m), block);
  return {side_by_side(left[0], one_above_other(rows(right, 0, half), rest[0])),
          side_by_side(left[1], rest[1])};
}

}  // namespace

Value cholesky(Value a) {
  return composite("cholesky", {}, {a}, [&](const Values& x) {
    return Values{goes_whole(a) ? real_cholesky({x[0], a}) : cholesky(x[0], block_for(a))};
  })[0];
}

Value triangular_solve(Value a, Value b, TriangularSystem system) {
  // Everything reduces to a lower triangle on the left: by transposing both sides, and by reversing the
  // unknowns.
  if (system.conjugated) a = conjugate(a);
  const bool flipped = system.transposed == system.left;
  if (flipped) a = transposed(a);
  if (!system.left) b = transposed(b);
  const int down = a.rank() - 2;
  const bool upper = system.lower == flipped;
  if (upper) {
    a = reverse(a, {down, down + 1});
    b = reverse(b, {down});
  }
  Value x = composite(
      "lower_solve", {{"unit_diagonal", int64_t{system.unit_diagonal ? 1 : 0}}}, {a, b},
      [&](const Values& operands) {
        if (goes_whole(a))
          return Values{real_lower_solve({operands[0], a}, {operands[1], b}, system.unit_diagonal)};
        return Values{lower_solve(operands[0], operands[1], system.unit_diagonal, block_for(operands[0]))};
      })[0];
  if (upper) x = reverse(x, {down});
  return system.left ? x : transposed(x);
}

Values lu(Value a) {
  return composite("lu", {}, {a}, [&](const Values& x) {
    if (goes_whole(a)) return real_lu({x[0], a});
    const Pivoted result = lu(x[0], block_for(x[0]));
    const int last = result.pivots.rank() - 1;
    return Values{result.factors, squeeze(result.pivots, {last}), squeeze(result.order, {last})};
  });
}

Value take_rows(Value a, Value order) { return take_rows(a, as_column(order), block_for(a)); }

Value lu_solve(Value a, Value factors, Value b, bool transposes) {
  return composite(
      "lu_solve", {{"transposes", int64_t{transposes ? 1 : 0}}}, {a, factors, b}, [&](const Values& x) {
        const TriangularSystem l{.transposed = transposes, .unit_diagonal = true};
        const TriangularSystem u{.lower = false, .transposed = transposes};
        return Values{
            triangular_solve(x[1], triangular_solve(x[1], x[2], transposes ? u : l), transposes ? l : u)};
      })[0];
}

Values qr(Value a) {
  return composite("qr", {}, {a}, [&](const Values& x) {
    return goes_whole(a) ? real_qr({x[0], a}) : qr(x[0], block_for(a));
  });
}

Value apply_reflections(Value reflections, Value taus, Value c, bool adjoint_of_q) {
  // The weight of each reflection depends on those of the ones before it: a unit triangular system.
  const Size count = taus.shape().back();
  const Value stored = columns(reflections, 0, count);
  const Value is_stored = depth_below_diagonal(stored) > 0;
  const Value v = select(is_stored, stored, identity_like(stored));
  const Value v_adjoint = adjoint(v);
  const Value weighted = v_adjoint * spread(as_column(adjoint_of_q ? conjugate(taus) : taus), v_adjoint);
  const Value coupling = matmul(weighted, v);
  const Value weights =
      triangular_solve(coupling, matmul(weighted, c), {.lower = adjoint_of_q, .unit_diagonal = true});
  return c - matmul(v, weights);
}

Value orthogonal_factor(Value reflections, Value taus, const Size& count) {
  const Type type{reflections.element(), batch_shape(reflections, {row_count(reflections), count})};
  const Value formula =
      apply_reflections(reflections, taus, identity_like(full(taus.graph(), type, 0)), false);
  const Size given = taus.shape().back();
  if (!goes_whole(formula) || !provably_at_most(given, count) ||
      !provably_at_most(count, row_count(reflections)))
    return formula;
  const int last = reflections.rank() - 1;
  return with_slope_of(real_reflection_product(with_length(columns(reflections, 0, given), last, count),
                                               with_length(taus, last - 1, count)),
                       formula);
}

}  // namespace ferrule::library
