// Direct factorisations, and the solves, inverses and determinants that follow from them. As in LAPACK,
// pivots count from 1, and `info` is 0 on success.
#include "import/torch/arguments.hpp"
#include "library/arithmetic.hpp"
#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/indefinite.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

Value lower_part(Value a) { return select(depth_below_diagonal(a) >= 0, a, 0); }
Value upper_part(Value a) { return select(depth_below_diagonal(a) <= 0, a, 0); }

/// The position, from 1, of the first true element along the last axis; 0 if there is none.
Value first_position(Value flags) {
  const int last = flags.rank() - 1;
  const Value first = reduce(BinaryOp::Min, select(flags, positions_in(flags, last) + 1, INT32_MAX), {last});
  return select(first >= INT32_MAX, 0, first);
}

/// From what `lu` gives: the factors, the pivots and `info`.
Values reported(const Values& parts) {
  return {parts[0], parts[1] + 1, first_position(equal(diagonal(parts[0]), 0))};
}

Values pivoted_factors(Node& node) {
  node.ignore({"check_errors"});
  if (!node.flag("pivot", true)) fail("LU without pivoting is not supported; leave out pivot=False");
  return lu(matrices(node, 0));
}

/// The order in which the exchanges leave `count` rows.
Value order_after(Value pivots, const Size& count) {
  const int last = to_axis(-1, pivots.rank());
  const Value rows = iota(pivots.graph(), {I64, joined(subrange(pivots.shape(), 0, last), {count})}, last);
  if (pivots.extent(last) == 0) return rows;
  return repeat(pivots.graph(), pivots.extent(last), {rows}, [&](Value step, const Values& order) {
    const Value other = along(convert(take(pivots, last, step), I64) - 1, rows, axis_range(0, last));
    return Values{
        take_along(order[0], last, select(equal(rows, step), other, select(equal(rows, other), step, rows)))};
  })[0];
}

/// Undoes `take_rows`.
Value with_rows_restored(Value a, Value order) {
  return put_along(a, a.rank() - 2, along(order, a, axis_range(0, order.rank())), a, std::nullopt);
}

/// P, L and U.
Values unpacked(Value factors, Value order) {
  const Size count = min(row_count(factors), column_count(factors));
  const Value left = columns(factors, 0, count);
  return {one_hot(order, order.rank() - 1, row_count(factors)),
          select(depth_below_diagonal(left) > 0, left, identity_like(left)),
          upper_part(rows(factors, 0, count))};
}

Value nothing(Node& node) { return full(node.graph(), {F32, {0}}, 0); }

Values unpack(Node& node) {
  const Value factors = matrices(node, 0);
  Values parts = unpacked(factors, order_after(node.tensor(1), row_count(factors)));
  if (!node.flag("unpack_pivots", true)) parts[0] = nothing(node);
  if (!node.flag("unpack_data", true)) parts[1] = parts[2] = nothing(node);
  return parts;
}

/// Solves `a x = b`, or `adjoint(a) x = b`, from the factors and pivots of `a`.
Value solution_by_factors(Value factors, Value pivots, Value b, bool of_adjoint) {
  const Values x = with_common_batch(factors, b);
  if (contains(x[1].shape(), 0)) return x[1];
  const Value order =
      broadcast_to(order_after(pivots, row_count(factors)), batch_shape(x[0], {row_count(factors)}));
  const TriangularSystem lower{.transposed = of_adjoint, .conjugated = of_adjoint, .unit_diagonal = true};
  const TriangularSystem upper{.lower = false, .transposed = of_adjoint, .conjugated = of_adjoint};
  if (!of_adjoint)
    return triangular_solve(x[0], triangular_solve(x[0], take_rows(x[1], order), lower), upper);
  return with_rows_restored(triangular_solve(x[0], triangular_solve(x[0], x[1], upper), lower), order);
}

Value solve_by_factors(Node& node) {
  const bool is_left = node.flag("left", true);
  const Value b = matrices(node, "B");
  const Value x = solution_by_factors(square_matrices(node, "LU"), node.tensor("pivots"),
                                      is_left ? b : adjoint(b), node.flag("adjoint") == is_left);
  return is_left ? x : adjoint(x);
}

Value solution(Value a, Value b) {
  const Values x = with_common_batch(a, b);
  if (contains(x[1].shape(), 0)) return x[1];
  const Values factors = lu(x[0]);
  return lu_solve(take_rows(x[0], factors[2]), factors[0], take_rows(x[1], factors[2]));
}

Value inverse_of(Value a) { return solution(a, identity_like(a)); }

/// The solution, and then what `reported` gives.
Values solve(Node& node) {
  node.ignore({"check_errors"});
  const Value a = square_matrices(node, 0);
  const Value b = node.operand(1);
  Value x;
  if (!node.flag("left", true)) {
    x = transposed(solution(transposed(a), transposed(matrices(node, 1))));
  } else if (holds_vectors(a, b)) {
    x = solution(a, expand_axes(b, {b.rank()}));
    x = squeeze(x, {x.rank() - 1});
  } else {
    x = solution(a, matrices(node, 1));
  }
  return joined({x}, node.has_output(1) ? reported(lu(a)) : Values(3));
}

Values inverse(Node& node) {
  node.ignore({"check_errors"});
  const Value a = square_matrices(node, 0);
  return {inverse_of(a), node.has_output(1) ? reported(lu(a))[2] : Value{}};
}

Value tensor_inverse(Node& node) {
  const Value x = node.operand(0);
  const int middle = to_axis(node.integer("ind", 2), x.rank() + 1);
  const Shape front = subrange(x.shape(), 0, middle);
  return reshape(inverse_of(reshape(x, Shape(2, element_count(front)))),
                 joined(subrange(x.shape(), middle), front));
}

Value tensor_solve(Node& node) {
  Value a = node.operand(0);
  const Value b = node.operand(1);
  const Axes moved = to_axes(node.integers("dims"), a.rank());
  a = transpose(a, joined(other_axes(a.rank(), moved), moved));
  const Size count = element_count(b.shape());
  return reshape(solution(reshape(a, {count, count}), reshape(b, {count, 1})), subrange(a.shape(), b.rank()));
}

/// By repeated squaring.
Value matrix_power(Node& node) {
  const int64_t power = node.integer("n");
  Value a = power < 0 ? inverse_of(square_matrices(node, 0)) : node.operand(0);
  if (a.rank() < 2) fail("expected matrices, but found {}", to_string(a.type()));
  Value result;
  for (int64_t rest = power; rest != 0; rest /= 2) {
    if (rest != power) a = matmul(a, a);
    if (rest % 2 != 0) result = result ? matmul(result, a) : a;
  }
  return result ? result : identity_like(a);
}

/// The factors that the gradient of a determinant expects: those of the transpose, if the matrices are real
/// and contiguous.
Values factors_for_gradient(Node& node) {
  const Value a = square_matrices(node, 0);
  return reported(lu(is_float(a.element()) && is_contiguous(node.meta(0)) ? transposed(a) : a));
}

/// The sign, the logarithm of the magnitude, the factors and the pivots.
Values log_determinant(Node& node) {
  const Values parts = lu(square_matrices(node, 0));
  const int last = parts[1].rank() - 1;
  const Value is_exchanged = not_equal(parts[1], iota(node.graph(), parts[1].type(), last));
  const Value pivots = diagonal(parts[0]);
  return joined({reduce(BinaryOp::Multiply, negated_if(is_exchanged, sign(pivots)), {last}),
                 sum(log(abs(pivots)), {last})},
                node.has_output(2) ? factors_for_gradient(node) : Values{});
}

Value plain_log_determinant(Node& node) {
  const Values parts = log_determinant(node);
  if (is_complex(parts[0].element())) return log(parts[0]) + convert(parts[1], parts[0].element());
  return select(parts[0] < 0, kNaN, parts[1]);
}

Values determinant_and_factors(Node& node) {
  return joined({determinant(square_matrices(node, 0))},
                node.has_output(1) ? factors_for_gradient(node) : Values{});
}

Value solve_triangular(Node& node) {
  const Values x = with_common_batch(square_matrices(node, 0), matrices(node, 1));
  return triangular_solve(x[0], x[1],
                          {.left = node.flag("left", true),
                           .lower = !node.flag("upper"),
                           .unit_diagonal = node.flag("unitriangular")});
}

Values solve_triangular_and_copy(Node& node) {
  const Values x = with_common_batch(square_matrices(node, 1), matrices(node, 0));
  return {triangular_solve(x[0], x[1],
                           {.lower = !node.flag("upper", true),
                            .transposed = node.flag("transpose"),
                            .unit_diagonal = node.flag("unitriangular")}),
          x[0]};
}

Value as_lower(Node& node, Key key) {
  return node.flag("upper") ? adjoint(square_matrices(node, key)) : square_matrices(node, key);
}

/// Where PyTorch raises an error, the factor is NaN.
Values cholesky_factor(Node& node) {
  node.ignore({"check_errors"});
  const Value factor = cholesky(as_lower(node, 0));
  const Value fails = ~(real_part(diagonal(factor)) > 0);
  const Axes batch = axis_range(0, factor.rank() - 2);
  const Value lower = select(along(reduce(BinaryOp::Or, fails, {factor.rank() - 2}), factor, batch), kNaN,
                             lower_part(factor));
  return {node.flag("upper") ? adjoint(lower) : lower, first_position(fails)};
}

Value cholesky_solution(Value lower, Value b) {
  const Values x = with_common_batch(lower, b);
  return triangular_solve(x[0], triangular_solve(x[0], x[1], {}), {.transposed = true, .conjugated = true});
}

Value taus_of(Node& node) {
  const Value taus = node.operand(1);
  return with_shape(taus, batch_shape(matrices(node, 0), {taus.extent(to_axis(-1, taus.rank()))}));
}

Values orthogonal_and_triangular(Node& node) {
  const Value a = matrices(node, 0);
  const std::string_view mode =
      node.choice("mode", {node.flag("some", true) ? "reduced" : "complete", "reduced", "complete", "r"});
  const Size count = mode == "complete" ? row_count(a) : min(row_count(a), column_count(a));
  const Values parts = qr(a);
  return {mode == "r" ? nothing(node) : orthogonal_factor(parts[0], parts[1], count),
          upper_part(rows(parts[0], 0, count))};
}

Value times_orthogonal(Node& node) {
  const Value c = matrices(node, 2);
  const bool is_left = node.flag("left", true);
  const Value y = apply_reflections(matrices(node, 0), taus_of(node), is_left ? c : adjoint(c),
                                    node.flag("transpose") == is_left);
  return is_left ? y : adjoint(y);
}

Values factor_indefinite(Node& node) {
  node.ignore({"check_errors"});
  const Values parts = indefinite_factors(square_matrices(node, 0), node.flag("hermitian"));
  return {parts[0], parts[1], first_position(equal(diagonal(parts[0]), 0) & (parts[1] > 0))};
}

/// LAPACK leaves each exchange of rows out of the columns before it, so those are exchanged first.
Value solve_indefinite(Node& node) {
  const Values x = with_common_batch(square_matrices(node, "LD"), matrices(node, "B"));
  node.ignore({"pivots", "hermitian"});
  if (contains(x[1].shape(), 0)) return x[1];
  const int last = x[0].rank() - 2;
  const Size n = row_count(x[0]);
  const Value pivots = broadcast_to(convert(node.tensor("pivots"), I64), batch_shape(x[0], {n}));
  const Value rows = positions_in(pivots, last);
  const Value ends_block =
      (pivots < 0) & equal(cumulative(BinaryOp::Add, convert(pivots < 0, I64), last) & 1, 0);
  const Value targets = select((pivots < 0) & ~ends_block, rows + 1, abs(pivots));
  const auto by_row = [&](Value list) { return along(list, x[0], axis_range(0, last + 1)); };
  const Value depth = depth_below_diagonal(x[0]);
  const Value is_in_block = equal(depth, 0) | (equal(depth, 1) & by_row(ends_block));
  const Value lower =
      repeat(node.graph(), n, {select(is_in_block, 0, x[0])}, [&](Value k, const Values& state) {
        const auto own = [&](Value list) { return along(take(list, last, k), rows, axis_range(0, last)); };
        const Value other = own(targets) - 1;
        const Value exchanged =
            take_rows(state[0], select(equal(rows, k), other, select(equal(rows, other), k, rows)));
        return Values{select(positions_in(x[0], last + 1) < by_row(k - convert(own(ends_block), I64)),
                             exchanged, state[0])};
      })[0];
  const bool is_hermitian = node.flag("hermitian");
  const Value half = select(is_in_block, x[0], 0);
  const Value blocks = is_hermitian ? hermitian_from_lower(half) : select(depth < 0, transposed(half), half);
  const Value order = order_after(targets, n);
  Value y = solution(blocks, triangular_solve(lower, take_rows(x[1], order), {.unit_diagonal = true}));
  y = triangular_solve(lower, y, {.transposed = true, .conjugated = is_hermitian, .unit_diagonal = true});
  return with_rows_restored(y, order);
}

}  // namespace

OperatorTable solving_operators() {
  return {
      {"linalg_lu_factor linalg_lu_factor_ex _lu_with_info",
       [](Node& node) { return reported(pivoted_factors(node)); }},
      {"linalg_lu",
       [](Node& node) {
         const Values parts = pivoted_factors(node);
         return unpacked(parts[0], parts[2]);
       }},
      {"lu_unpack", unpack},
      {"linalg_lu_solve", solve_by_factors},
      {"lu_solve",
       [](Node& node) {
         return solution_by_factors(square_matrices(node, 1), node.tensor(2), matrices(node, 0), false);
       }},
      {"linalg_solve _linalg_solve_ex", solve},
      {"linalg_solve_ex", [](Node& node) { return pick(solve(node), {0, 3}); }},
      {"inverse linalg_inv linalg_inv_ex", inverse},
      {"linalg_tensorinv", tensor_inverse},
      {"linalg_tensorsolve", tensor_solve},
      {"matrix_power linalg_matrix_power", matrix_power},
      {"det linalg_det _linalg_det", determinant_and_factors},
      {"slogdet linalg_slogdet _linalg_slogdet", log_determinant},
      {"logdet", plain_log_determinant},
      {"linalg_solve_triangular", solve_triangular},
      {"triangular_solve", solve_triangular_and_copy},
      {"cholesky linalg_cholesky linalg_cholesky_ex", cholesky_factor},
      {"cholesky_solve", [](Node& node) { return cholesky_solution(as_lower(node, 1), matrices(node, 0)); }},
      {"cholesky_inverse",
       [](Node& node) { return cholesky_solution(as_lower(node, 0), identity_like(matrices(node, 0))); }},
      {"qr linalg_qr", orthogonal_and_triangular},
      {"geqrf", [](Node& node) { return qr(matrices(node, 0)); }},
      {"orgqr linalg_householder_product",
       [](Node& node) {
         return orthogonal_factor(matrices(node, 0), taus_of(node), column_count(matrices(node, 0)));
       }},
      {"ormqr", times_orthogonal},
      {"linalg_ldl_factor linalg_ldl_factor_ex", factor_indefinite},
      {"linalg_ldl_solve", solve_indefinite},
  };
}

}  // namespace ferrule::import::torch
