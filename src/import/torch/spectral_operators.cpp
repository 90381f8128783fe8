// Singular values and eigenvalues, and the norms, ranks and pseudo-inverses that follow from them.
#include <limits>

#include "import/torch/arguments.hpp"
#include "library/channel_norms.hpp"
#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/spectra.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;
using enum SingularVectors;

/// Where PyTorch raises an error, the values are NaN.
Value checked(Value values, Value info) {
  return select(along(equal(info, 0), values, axis_range(0, info.rank())), values, kNaN);
}

Singular decomposed(Value a, SingularVectors vectors) {
  Singular found = singular_decomposition(a, vectors);
  found.values = checked(found.values, found.info);
  return found;
}

Value singular_values(Value a) { return decomposed(a, None).values; }
Value nothing(Node& node) { return full(node.graph(), {F32, {0}}, 0); }

Values svd(Node& node, bool is_full, bool has_vectors) {
  node.ignore({"driver"});
  const Singular found = decomposed(matrices(node, 0), has_vectors ? (is_full ? Full : Thin) : None);
  return {has_vectors ? found.left : nothing(node), found.values,
          has_vectors ? found.right_adjoint : nothing(node)};
}

/// It gives V and not its adjoint, and zeros for vectors that are not wanted.
Values older_svd(Node& node) {
  const Values parts = svd(node, !node.flag("some", true), node.flag("compute_uv", true));
  if (node.flag("compute_uv", true)) return {parts[0], parts[1], adjoint(parts[2])};
  const Value a = matrices(node, 0);
  const auto zeros = [&](const Size& side) {
    return full(node.graph(), {a.element(), batch_shape(a, {side, side})}, 0);
  };
  return {zeros(row_count(a)), parts[1], zeros(column_count(a))};
}

Values hermitian(Node& node) {
  const Value a = square_matrices(node, 0);
  const bool is_lower = std::toupper(node.choice("UPLO", {"L", "l", "U", "u"})[0]) == 'L';
  const Values parts = hermitian_eigen(is_lower ? a : adjoint(a));
  return {checked(parts[1], parts[2]), node.flag("compute_v", true) ? parts[0] : nothing(node)};
}

Values general(Node& node) {
  const Values parts = general_eigen(square_matrices(node, 0), false, node.has_output(1));
  return {checked(parts[0], parts[3]), parts[2]};
}

/// With "hermitian", only the lower triangle counts.
Value given_matrices(Node& node) {
  return node.flag("hermitian") ? hermitian_from_lower(square_matrices(node, 0)) : matrices(node, 0);
}

/// Which singular values are above both the absolute tolerance and the relative one.
Value significant(Node& node, Value values, double usual_relative = -1) {
  const Value a = matrices(node, 0);
  const auto given = [&](Key key) { return convert(node.tensor(key), F64); };
  const Value absolute =
      node.has("atol") ? given("atol") : (node.has("tol") ? given("tol") : scalar(node.graph(), F64, 0));
  const double epsilon = values.element() == F64 ? std::numeric_limits<double>::epsilon()
                                                 : std::numeric_limits<float>::epsilon();
  Value relative =
      select(absolute > 0, 0, size_value(node.graph(), max(row_count(a), column_count(a)), F64) * epsilon);
  if (usual_relative >= 0) relative = scalar(node.graph(), F64, usual_relative);
  if (node.has("tol")) relative = scalar(node.graph(), F64, 0);
  for (const Key key : {"rtol", "rcond"}) relative = node.has(key) ? given(key) : relative;
  const int last = values.rank() - 1;
  values = convert(values, F64);
  const Values x = broadcast_together({values, expand_axes(reduce(BinaryOp::Max, values, {last}), {last}),
                                       expand_axes(absolute, {absolute.rank()}),
                                       expand_axes(relative, {relative.rank()})});
  return ~(x[0] <= maximum(x[2], x[3] * x[1]));
}

Value rank_of(Value counts) { return sum(convert(counts, I64), {counts.rank() - 1}); }

Value pseudo_inverse(Node& node, double usual_relative) {
  const Singular found = decomposed(given_matrices(node), Thin);
  const Value counts = with_shape(significant(node, found.values, usual_relative), found.values.shape());
  const Value weights = convert(select(counts, 1 / select(counts, found.values, 1), 0), found.left.element());
  const Value right = adjoint(found.left);
  return matmul(adjoint(found.right_adjoint), right * along(weights, right, axis_range(0, weights.rank())));
}

/// "fro", "nuc" or a number.
struct Order {
  Order(Node& node, Key key, double usual) {
    if (node.has(key) && node.argument(key).kind == Argument::Kind::Text) {
      is_nuclear = node.choice(key, {"fro", "nuc"}) == "nuc";
    } else {
      number = node.number(key, usual);
    }
  }
  double number = 0;  ///< 0 for a named norm.
  bool is_nuclear = false;
};

Value matrix_norm(Value a, const Order& order) {
  const int last = a.rank() - 2;
  if (order.is_nuclear) return sum(singular_values(a), {last});
  if (order.number == 0) return vector_norm(a, {last, last + 1}, 2);
  const double size = std::abs(order.number);
  if (size != 1 && size != 2 && size != kInfinity) fail("matrices have no norm of order {}", order.number);
  const Value parts = size == 2 ? singular_values(a) : sum(abs(a), {size == 1 ? last : last + 1});
  // The largest of none is 0.
  return order.number > 0 ? maximum(reduce(BinaryOp::Max, parts, {last}), 0)
                          : reduce(BinaryOp::Min, parts, {last});
}

Value norm_of_axes(Node& node, const Order& order) {
  const Value a = operand_or_complex(node, 0);
  Axes axes = to_axes(node.has("dim") ? node.integers("dim") : Dims{-2, -1}, a.rank());
  if (axes.size() != 2) fail("a matrix norm needs two dims");
  const Value norm = matrix_norm(transpose(a, joined(other_axes(a.rank(), axes), axes)), order);
  std::ranges::sort(axes);
  return kept(node, norm, axes);
}

Value vector_norm_of(Node& node, Key order) {
  const Value x = reshape(operand_or_complex(node, 0), node.subject().shape());
  return kept(node, vector_norm(x, reduced_axes(node), node.number(order, 2)), reduced_axes(node));
}

Value any_norm(Node& node) {
  return node.has("ord") && reduced_axes(node).size() == 2 ? norm_of_axes(node, Order(node, "ord", 0))
                                                           : vector_norm_of(node, "ord");
}

Value nuclear_norm(Node& node) {
  Order order(node, "ord", 0);
  order.is_nuclear = true;
  return norm_of_axes(node, order);
}

Value condition_number(Node& node) {
  const Value a = matrices(node, 0);
  const Order order(node, "p", 2);
  if (row_count(a) == 0 || column_count(a) == 0) return full(node.graph(), {F32, batch_shape(a)}, 0);
  if (std::abs(order.number) == 2) {
    const Value values = singular_values(a);
    const auto end = [&](bool is_first) { return slice_at(values, a.rank() - 2, is_first ? 0 : -1); };
    return end(order.number > 0) / end(order.number < 0);
  }
  const Values factors = lu(square_matrices(node, 0));
  const Value inverse =
      lu_solve(take_rows(a, factors[2]), factors[0], take_rows(identity_like(a), factors[2]));
  const Value product = matrix_norm(a, order) * matrix_norm(inverse, order);
  return select(is_nan(product) | reduce(BinaryOp::Or, equal(diagonal(factors[0]), 0), {a.rank() - 2}),
                kInfinity, product);
}

}  // namespace

OperatorTable spectral_operators() {
  return {
      {"linalg_svd", [](Node& node) { return svd(node, node.flag("full_matrices", true), true); }},
      {"_linalg_svd",
       [](Node& node) { return svd(node, node.flag("full_matrices"), node.flag("compute_uv", true)); }},
      {"linalg_svdvals", [](Node& node) { return svd(node, false, false)[1]; }},
      {"svd", older_svd},
      {"linalg_eigh linalg_eigvalsh _linalg_eigh", hermitian},
      {"linalg_eig linalg_eigvals _linalg_eigvals", general},
      {"matrix_exp linalg_matrix_exp",
       [](Node& node) { return matrix_exponential(square_matrices(node, 0)); }},
      {"linalg_matrix_rank",
       [](Node& node) { return rank_of(significant(node, singular_values(given_matrices(node)))); }},
      {"linalg_pinv", [](Node& node) { return pseudo_inverse(node, -1); }},
      {"pinverse", [](Node& node) { return pseudo_inverse(node, 1e-15); }},
      {"linalg_vector_norm", [](Node& node) { return vector_norm_of(node, "ord"); }},
      {"norm frobenius_norm", [](Node& node) { return vector_norm_of(node, "p"); }},
      {"linalg_matrix_norm", [](Node& node) { return norm_of_axes(node, Order(node, "ord", 0)); }},
      {"linalg_norm", any_norm},
      {"nuclear_norm", nuclear_norm},
      {"linalg_cond", condition_number},
  };
}

}  // namespace ferrule::import::torch
