// Products, distances and linear algebra.
#include "import/torch/operators.hpp"
#include "library/arithmetic.hpp"
#include "library/channel_norms.hpp"
#include "library/einsum.hpp"
#include "library/factorizations.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

Value product(Node& node, int first) { return matmul(node.operand(first), node.operand(first + 1)); }

Value plus_bias(Node& node, Value y) {
  return node.has("bias") ? y + broadcast_to(node.operand("bias"), y.shape()) : y;
}

Value linear(Node& node) {
  const Value x = node.operand(0);
  const Value weight = node.operand(1);
  return plus_bias(node, dot(x, weight, {{x.rank() - 1}, {weight.rank() - 1}}));
}

/// `beta*self + alpha*y`. With a `beta` of 0, NaN in `self` does not count.
Value accumulate(Node& node, Value y) {
  const auto scaled = [&](Key key, Value x) { return node.number(key, 1) == 1 ? x : x * node.operand(key); };
  node.ignore({0});
  y = scaled("alpha", y);
  return node.number("beta", 1) == 0 ? y : y + broadcast_to(scaled("beta", node.operand(0)), y.shape());
}

Lowering contraction(std::string_view equation) {
  return [equation](Node& node) { return library::einsum(equation, {node.operand(0), node.operand(1)}); };
}

Value einsum(Node& node) {
  node.ignore({"path"});
  return library::einsum(node.argument(0).text,
                         map_each(node.tensors(1), [&](Value x) { return convert(x, node.result_type()); }));
}

Value tensordot(Node& node) {
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  return dot(a, b, {to_axes(node.integers(2), a.rank()), to_axes(node.integers(3), b.rank())});
}

/// Each of three factors lacks some axes of the whole, which is summed along others.
Value trilinear(Node& node) {
  node.ignore({"unroll_dim"});
  const int rank = node.tensor(0).rank() + static_cast<int>(node.integers(3).size());
  const auto letters_but = [&](int position) {
    std::string letters;
    for (const int axis : other_axes(rank, to_axes(node.integers(position), rank)))
      letters += static_cast<char>('a' + axis);
    return letters;
  };
  return library::einsum(
      fmt::format("{},{},{}->{}", letters_but(3), letters_but(4), letters_but(5), letters_but(6)),
      {node.operand(0), node.operand(1), node.operand(2)});
}

Value cross(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  const Shape& shape = x[0].shape();
  const bool takes_first_triple = node.call().target.starts_with("aten.cross");
  const int axis = to_axis(
      node.integer("dim", takes_first_triple ? std::ranges::find(shape, Size(3)) - shape.begin() : -1),
      x[0].rank());
  const auto part = [&](int operand, int k) { return library::slice_at(x[operand], axis, k % 3); };
  return stack(
      map_each(axis_range(0, 3),
               [&](int k) { return part(0, k + 1) * part(1, k + 2) - part(0, k + 2) * part(1, k + 1); }),
      axis);
}

Value distances(Value a, Value b, double order) {
  if (a.rank() < 2 || b.rank() < 2)
    fail("expected matrices, but found {} and {}", to_string(a.type()), to_string(b.type()));
  const Values both = broadcast_together({expand_axes(a, {a.rank() - 1}), expand_axes(b, {b.rank() - 2})});
  return library::vector_norm(both[0] - both[1], {both[0].rank() - 1}, order);
}

Value cross_distances(Node& node) {
  node.ignore({"compute_mode"});
  return distances(node.operand(0), node.operand(1), node.number("p", 2));
}

/// The upper triangle, row by row.
Value own_distances(Node& node) {
  const Value all = distances(node.operand(0), node.operand(0), node.number("p", 2));
  const Value i = library::positions_in(all, 0);
  const Value j = library::positions_in(all, 1);
  const Size& n = all.extent(0);
  const Value count = size_value(node.graph(), n);
  const Size total = floor_div(n * (n - 1), 2);
  const Value places =
      select(j > i, i * count - i * (i + 1) / 2 + j - i - 1, size_value(node.graph(), total));
  return library::put_points(full(node.graph(), {all.element(), {total}}, 0), {places}, all, std::nullopt);
}

Value paired_distances(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  const Axes last{x[0].rank() - 1};
  const Value norm = library::vector_norm(x[0] - x[1] + node.number("eps", 1e-6), last, node.number("p", 2));
  return node.flag("keepdim") ? expand_axes(norm, last) : norm;
}

Value cosine_similarity(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  const int axis = to_axis(node.integer("dim", 1), x[0].rank());
  const auto unit = [&](Value v) {
    return v / library::along(maximum(library::vector_norm(v, {axis}, 2), node.number("eps", 1e-8)), v,
                              other_axes(v.rank(), {axis}));
  };
  return sum(unit(x[0]) * unit(x[1]), {axis});
}

Value matrices(Node& node, Key key) {
  const Value a = node.operand(key);
  if (a.rank() < 2) fail("expected matrices, but found {}", to_string(a.type()));
  return a;
}

/// Both with the same batch.
Values with_common_batch(Value a, Value b) {
  const Shape batch = broadcast_shape({library::batch_shape(a), library::batch_shape(b)});
  return map_each(Values{a, b},
                  [&](Value x) { return broadcast_to(x, joined(batch, subrange(x.shape(), x.rank() - 2))); });
}

Value solution(Value a, Value b) {
  const Values x = with_common_batch(a, b);
  const Values factors = library::lu(x[0]);
  const Value ordered = library::take_rows(x[0], factors[2]);
  return library::lu_solve(ordered, factors[0], library::take_rows(x[1], factors[2]));
}

Value solve(Node& node) {
  node.ignore({"check_errors"});
  const Value a = matrices(node, 0);
  const Value b = node.operand(1);
  if (!node.flag("left", true))
    return library::transposed(solution(library::transposed(a), library::transposed(matrices(node, 1))));
  if (b.rank() != 1 && b.shape() != library::batch_shape(a, {library::row_count(a)})) return solution(a, b);
  const Value column = solution(a, expand_axes(b, {b.rank()}));
  return squeeze(column, {column.rank() - 1});
}

Value inverse(Node& node) {
  node.ignore({"check_errors"});
  return solution(matrices(node, 0), library::identity_like(matrices(node, 0)));
}

Value solve_triangular(Node& node) {
  const Values x = with_common_batch(matrices(node, 0), matrices(node, 1));
  return library::triangular_solve(x[0], x[1],
                                   {.left = node.flag("left", true),
                                    .lower = !node.flag("upper"),
                                    .unit_diagonal = node.flag("unitriangular")});
}

/// Where PyTorch raises an error, the factor is NaN.
Value cholesky(Node& node) {
  node.ignore({"check_errors"});
  const bool upper = node.flag("upper");
  const Value factor = library::cholesky(upper ? library::adjoint(matrices(node, 0)) : matrices(node, 0));
  const Value is_definite =
      reduce(BinaryOp::And, library::real_part(library::diagonal(factor)) > 0, {factor.rank() - 2});
  const Value lower =
      select(library::along(is_definite, factor, axis_range(0, factor.rank() - 2)),
             library::triangle(factor, integer(node.graph(), ElementType::I32, 0), false), library::kNaN);
  return upper ? library::adjoint(lower) : lower;
}

}  // namespace

OperatorTable product_operators() {
  return {
      {"matmul linalg_matmul mm bmm mv dot", [](Node& node) { return product(node, 0); }},
      {"addmm addmv baddbmm", [](Node& node) { return accumulate(node, product(node, 1)); }},
      {"linear", linear},
      {"bilinear",
       [](Node& node) {
         return plus_bias(node, library::einsum("...i,oij,...j->...o",
                                                {node.operand(0), node.operand(2), node.operand(1)}));
       }},
      {"outer ger", contraction("i,j->ij")},
      {"_trilinear", trilinear},
      {"einsum", einsum},
      {"tensordot", tensordot},
      {"cross linalg_cross", cross},
      {"trace", [](Node& node) { return sum(library::diagonal(matrices(node, 0)), {0}); }},
      {"cdist _cdist_forward", cross_distances},
      {"pdist _pdist_forward", own_distances},
      {"pairwise_distance", paired_distances},
      {"cosine_similarity", cosine_similarity},
      {"det linalg_det _linalg_det", [](Node& node) { return library::determinant(node.tensor(0)); }},
      {"inverse linalg_inv linalg_inv_ex", inverse},
      {"linalg_solve _linalg_solve_ex", solve},
      {"linalg_solve_triangular", solve_triangular},
      {"cholesky linalg_cholesky linalg_cholesky_ex", cholesky},
  };
}

}  // namespace ferrule::import::torch
