// Cholesky, triangular solves, and the LAPACK calls that JAX makes on a CPU, with LAPACK's conventions:
// pivots count from 1, options are letters, and a last result `info` is 0 on success.
#include <cmath>

#include "import/stablehlo/site.hpp"
#include "ir/routines.hpp"
#include "library/factorizations.hpp"
#include "library/precision.hpp"
#include "library/spectra.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using namespace library;

constexpr ElementType kInt = ElementType::I32;

Value matrix(const Site& site, size_t position = 0) {
  const Value a = site.operand(position);
  if (a.rank() < 2 || !(is_float(a.element()) || is_complex(a.element()))) {
    fail("expected matrices of floats, but found {}", to_string(a.type()));
  }
  return widened(a);
}

Value square_matrix(const Site& site) {
  const Value a = matrix(site);
  return with_shape(a, batch_shape(a, {row_count(a), row_count(a)}));
}

/// The position, from 1, of the first true element along the last axis; 0 if there is none.
Value first_position(Value flags) {
  const int last = flags.rank() - 1;
  const Value positions = iota(flags.graph(), {kInt, flags.shape()}, last) + 1;
  const Value first = reduce(BinaryOp::Min, select(flags, positions, INT32_MAX), {last});
  return select(equal(first, INT32_MAX), 0, first);
}

Value success(Value a) { return full(a.graph(), {kInt, batch_shape(a)}, 0); }

/// For a result that LAPACK was told not to compute, and that nothing reads.
Value unused(Value a, ElementType element, const Shape& shape) {
  return full(a.graph(), {element, batch_shape(a, shape)}, 0);
}

/// The factor, with zeros in the other triangle, and `info`.
Values factor_hermitian(Value a, bool lower) {
  const Value factor = cholesky(lower ? a : adjoint(a));
  return {lower ? factor : adjoint(factor), first_position(~(real_part(diagonal(factor)) > 0))};
}

Value lower_cholesky(Site& site) {
  const Values parts = factor_hermitian(square_matrix(site), site.integer("lower", 0) != 0);
  const Value failed = broadcast(parts[1] > 0, parts[0].shape(), axis_range(0, parts[1].rank()));
  return convert(select(failed, NAN, parts[0]), site.operand(0).element());
}

/// JAX solves a general system by two triangular solves with the factors of `lu`, which it has set to NaN if
/// that failed. Given the operands of the second, this gives the whole as one function; or null.
Value as_lu_solve(Value a, Value b) {
  const Shape shape = b.shape();
  while (b.as<Reshape>()) b = b.operand(0);
  const Op first = Composite{"lower_solve", {{"unit_diagonal", int64_t{1}}}};
  if (b.node->op != first || b.shape() != shape || b.operand(0) != a) return {};
  Value factors = a;
  if (a.as<Select>() && a.operand(2).as<Broadcast>()) {
    const auto* fill = a.operand(2).operand(0).as<Constant>();
    if (fill != nullptr && fill->value.rank() == 0 && std::isnan(fill->value.double_at(0)))
      factors = a.operand(1);
  }
  if (factors.node->op != Op(Composite{"lu"})) return {};
  return lu_solve(take_rows(factors.operand(0), factors.node->result(2)), a, b.operand(1));
}

Value solve(const Site& site, const TriangularSystem& system) {
  const Value a = square_matrix(site);
  const Value b = matrix(site, 1);
  const Shape shape = system.left ? Shape{row_count(a), column_count(b)} : Shape{row_count(b), row_count(a)};
  const bool may_end_lu_solve = system.left && !system.lower && !system.transposed && !system.unit_diagonal;
  if (const Value whole = may_end_lu_solve ? as_lu_solve(a, b) : Value{})
    return convert(whole, site.operand(1).element());
  return convert(triangular_solve(a, with_shape(b, batch_shape(a, shape)), system),
                 site.operand(1).element());
}

Value lower_triangular_solve(Site& site) {
  const std::string transpose = site.text("transpose_a", "NO_TRANSPOSE");
  return solve(site,
               {site.integer("left_side", 0) != 0, site.integer("lower", 0) != 0, transpose != "NO_TRANSPOSE",
                transpose == "ADJOINT", site.integer("unit_diagonal", 0) != 0});
}

Values trsm(Site& site) {
  const int64_t transpose = site.integer("trans_x");
  const Value x = solve(site, {site.integer("side") == 'L', site.integer("uplo") == 'L', transpose != 'N',
                               transpose == 'C', site.integer("diag") == 'U'});
  // Older exports pass a factor. Any further operands only repeat the results' shapes.
  return {site.operands.size() > 2 && site.operand(2).element() == x.element() ? x * site.operand(2) : x};
}

Values potrf(Site& site) { return factor_hermitian(square_matrix(site), site.integer("uplo") == 'L'); }

Values getrf(Site& site) {
  const Values parts = lu(matrix(site));
  return {parts[0], parts[1] + 1, first_position(equal(diagonal(parts[0]), 0))};
}

Values geqrf(Site& site) { return qr(matrix(site)); }

Values geqp3(Site& site) {
  const Value a = matrix(site);
  const Size m = row_count(a);
  const Size n = column_count(a);
  const Values parts = run_routine(RoutineKind::PivotedQr, 0, {a, site.operand(1)},
                                   {{a.element(), {m, n}}, {kInt, {n}}, {a.element(), {min(m, n)}}});
  return {parts[0], parts[1] + 1, parts[2]};
}

Value taus(const Site& site) {
  if (site.operand(1).rank() + 1 != matrix(site).rank()) fail("expected one vector of taus for each matrix");
  return site.operand(1);
}

Values orgqr(Site& site) { return {orthogonal_factor(matrix(site), taus(site), column_count(matrix(site)))}; }

Values ormqr(Site& site) {
  const bool adjoint_of_q = site.integer("transpose") != 0;
  if (site.integer("left") != 0)
    return {apply_reflections(matrix(site), taus(site), matrix(site, 2), adjoint_of_q)};
  return {adjoint(apply_reflections(matrix(site), taus(site), adjoint(matrix(site, 2)), !adjoint_of_q))};
}

Values gtsv(Site& site) {
  constexpr int64_t kLongestBand = 4096;  // A vector of such problems stays in the second cache.
  const Value b = matrix(site, 3);
  const Values parts =
      run_routine(RoutineKind::TridiagonalSolve, across_lanes(b, kLongestBand), subrange(site.operands, 0, 4),
                  {{b.element(), {row_count(b), column_count(b)}}, {kInt, {}}}, 3);
  return joined(subrange(site.operands, 0, 3), parts);
}

Values gehrd(Site& site) {
  const Value a = square_matrix(site);
  const Size n = row_count(a);
  return joined(
      run_routine(RoutineKind::Hessenberg, 0, {a}, {{a.element(), {n, n}}, {a.element(), {max(n - 1, 0)}}}),
      {success(a)});
}

/// The upper form is the lower one of the matrix read backwards.
Values sytrd(Site& site) {
  const Value a = square_matrix(site);
  const bool upper = site.integer("uplo") != 'L';
  const auto turned = [&](Value x) { return upper ? reverse(x, axis_range(a.rank() - 2, x.rank())) : x; };
  const Size n = row_count(a);
  const ElementType real = real_type(a.element());
  const Values parts = run_routine(
      RoutineKind::Tridiagonal, 0, {turned(a)},
      {{a.element(), {n, n}}, {real, {n}}, {real, {max(n - 1, 0)}}, {a.element(), {max(n - 1, 0)}}});
  return joined(map_each(parts, turned), {success(a)});
}

Values syevd(Site& site) {
  const Value a = square_matrix(site);
  return hermitian_eigen(site.integer("uplo") == 'L' ? a : adjoint(a));
}

Values gesdd(Site& site) {
  const Value a = matrix(site);
  const int64_t mode = site.integer("mode");
  using enum SingularVectors;
  const Singular found = singular_decomposition(a, mode == 'N' ? None : (mode == 'A' ? Full : Thin));
  Values parts{found.values, found.info};
  if (found.left) parts = joined(parts, {found.left, found.right_adjoint});
  for (size_t position = parts.size(); position < 4; ++position) {
    const Dims declared = site.result_type(position).dims;
    parts.push_back(unused(a, a.element(), map_each(subrange(declared, a.rank() - 2), [](int64_t dim) {
                             return Size(std::max<int64_t>(dim, 0));
                           })));
  }
  return {a, parts[0], parts[2], parts[3], parts[1]};
}

/// Eigenvalues of a real matrix come as two results.
Values eigenvalue_results(Value a, Value values) {
  return is_complex(a.element()) ? Values{values} : Values{real_part(values), unary(UnaryOp::Imag, values)};
}

Values gees(Site& site) {
  if (site.integer("sort", 'N') != 'N') fail("a sorted Schur form is not supported; ask for an unsorted one");
  const Value a = square_matrix(site);
  const Size n = row_count(a);
  const Values parts = run_routine(RoutineKind::Schur, 0, {a},
                                   {{a.element(), {n, n}},
                                    {a.element(), {n, n}},
                                    {complex_type(real_type(a.element())), {n}},
                                    {kInt, {}}});
  return joined(joined(subrange(parts, 0, 2), eigenvalue_results(a, parts[2])), {success(a), parts[3]});
}

Values geev(Site& site) {
  const Value a = square_matrix(site);
  const Size n = row_count(a);
  const ElementType type = complex_type(real_type(a.element()));
  const bool left = site.integer("compute_left") == 'V';
  const bool right = site.integer("compute_right") == 'V';
  const Values parts = general_eigen(a, left, right);
  const Value absent = unused(a, type, {n, n});
  return joined(eigenvalue_results(a, parts[0]),
                {left ? parts[1] : absent, right ? parts[2] : absent, parts[3]});
}

}  // namespace

void add_linear_algebra_ops(OpTable& table) {
  table.ops.insert(
      {{"cholesky", single(lower_cholesky)}, {"triangular_solve", single(lower_triangular_solve)}});
  const std::vector<std::pair<std::string_view, Handler>> routines{
      {"potrf", potrf}, {"getrf", getrf}, {"trsm", trsm},   {"gtsv", gtsv},   {"geqrf", geqrf},
      {"geqp3", geqp3}, {"orgqr", orgqr}, {"ungqr", orgqr}, {"ormqr", ormqr}, {"unmqr", ormqr},
      {"gehrd", gehrd}, {"sytrd", sytrd}, {"hetrd", sytrd}, {"syevd", syevd}, {"heevd", syevd},
      {"gesdd", gesdd}, {"gesvd", gesdd}, {"gees", gees},   {"geev", geev}};
  for (const auto& [name, handler] : routines) {
    for (const char type : {'s', 'd', 'c', 'z'})
      table.custom_calls.emplace(fmt::format("lapack_{}{}_ffi", type, name), handler);
  }
}

}  // namespace ferrule::import::stablehlo
