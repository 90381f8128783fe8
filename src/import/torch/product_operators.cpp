// Products, distances and linear algebra.
#include "import/torch/arguments.hpp"
#include "library/channel_norms.hpp"
#include "library/einsum.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"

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
  const auto is = [&](Key key, double number) {
    const Argument::Kind kind = node.has(key) ? node.argument(key).kind : Argument::Kind::None;
    if (kind == Argument::Kind::None) return number == 1;
    return !node.argument(key).is_named() && node.argument(key).number == number &&
           node.argument(key).imaginary == 0;
  };
  const auto scaled = [&](Key key, Value x) { return is(key, 1) ? x : x * node.operand(key); };
  node.ignore({0});
  y = scaled("alpha", y);
  return is("beta", 0) ? y : y + broadcast_to(scaled("beta", node.operand(0)), y.shape());
}

Value outer_product(Node& node, int first) {
  const Values x = broadcast_together({expand_axes(node.operand(first), {1}), node.operand(first + 1)});
  return x[0] * x[1];
}

/// Of one operand, with nothing to sum, the result is a view.
Results einsum(Node& node) {
  node.ignore({"path"});
  const Handles operands = node.handles(1);
  const std::string& equation = node.argument(0).text;
  const Value y = library::einsum(
      equation, map_each(node.tensors(1), [&](Value x) { return convert(x, node.result_type()); }));
  return operands.size() == 1 && operands[0].has_view(y) ? Results(Handles{operands[0].alias(y)})
                                                         : Results(y);
}

/// An axis that meets one of extent 1 is summed alone.
Value tensordot(Node& node) {
  Value a = node.operand(0);
  Value b = node.operand(1);
  const Dot axes{to_axes(node.integers(2), a.rank()), to_axes(node.integers(3), b.rank())};
  for (size_t k = 0; k < std::min(axes.left_contracted.size(), axes.right_contracted.size()); ++k) {
    const int left = axes.left_contracted[k];
    const int right = axes.right_contracted[k];
    if (a.extent(left) == 1 && b.extent(right) != 1) b = expand_axes(sum(b, {right}), {right});
    if (b.extent(right) == 1 && a.extent(left) != 1) a = expand_axes(sum(a, {left}), {left});
  }
  return dot(a, b, axes);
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
  const Value gaps = difference(node, 0, 1);
  const Axes last{gaps.rank() - 1};
  const Value norm = library::vector_norm(gaps + node.number("eps", 1e-6), last, node.number("p", 2));
  return node.flag("keepdim") ? expand_axes(norm, last) : norm;
}

Value cosine_similarity(Node& node) {
  const Values x = broadcast_together({reshape(node.operand(0), node.subject().shape()), node.operand(1)});
  const int axis = to_axis(node.integer("dim", 1), x[0].rank());
  const auto unit = [&](Value v) {
    return v / library::along(maximum(library::vector_norm(v, {axis}, 2), node.number("eps", 1e-8)), v,
                              other_axes(v.rank(), {axis}));
  };
  return sum(unit(x[0]) * unit(x[1]), {axis});
}

Value inner_product(Node& node) {
  const Value a = node.operand(0);
  const Value b = node.operand(1);
  return a.rank() == 0 || b.rank() == 0 ? a * b : dot(a, b, {{a.rank() - 1}, {b.rank() - 1}});
}

Value conjugate_product(Node& node) {
  const Values x = broadcast_together({node.operand(0), node.operand(1)});
  return sum(library::conjugate(x[0]) * x[1], {to_axis(node.integer("dim", -1), x[0].rank())});
}

Value kronecker(Node& node) {
  const int rank = std::max(node.tensor(0).rank(), node.tensor(1).rank());
  const auto operand = [&](int k) {
    return expand_axes(node.operand(k), axis_range(0, rank - node.tensor(k).rank()));
  };
  const Value a = operand(0);
  const Value b = operand(1);
  const Value left = library::tile(b, a.shape());
  Value right = a;
  for (int k = 0; k < rank; ++k) right = library::repeat_each(right, k, b.extent(k));
  return with_shape(left, right.shape()) * right;
}

/// Each time, the two neighbours that share the longest side are joined, which keeps what remains small.
Value chained_product(Node& node) {
  Values factors = map_each(node.tensors(0), library::widened);
  if (factors.empty()) fail("there is nothing to multiply");
  while (factors.size() > 1) {
    const auto next = std::ranges::max_element(factors.begin() + 1, factors.end(), {},
                                               [](Value x) { return x.extent(0).bounds().high; });
    *(next - 1) = matmul(*(next - 1), *next);
    factors.erase(next);
  }
  return factors[0];
}

Value distance(Node& node) {
  const Value gaps = difference(node, 0, 1);
  return library::vector_norm(gaps, axis_range(0, gaps.rank()), node.number("p", 2));
}

/// Scales down each slice along `axis` whose norm is above `most`.
Value with_norms_limited(Value x, int axis, double order, double most) {
  const Value norms = library::vector_norm(x, other_axes(x.rank(), {axis}), order);
  return x * library::along(convert(select(norms > most, most / (norms + 1e-7), 1), x.element()), x, {axis});
}

Value renormalize_rows(Node& node) {
  const Value table = node.operand(0);
  const Value indices = library::flattened(node.tensor(1));
  const Value rows = library::take_points(table, {indices});
  return library::put_points(table, {indices},
                             with_norms_limited(rows, 0, node.number("norm_type"), node.number("max_norm")),
                             std::nullopt);
}

/// Increasing powers, or with `vander` by default decreasing ones.
Value vandermonde(Node& node, bool increases) {
  const Value x = reshape(node.operand(0), node.subject().shape());
  const int last = x.rank();
  const Value bases =
      broadcast(x, joined(x.shape(), {node.size("N", x.extent(to_axis(-1, last)))}), axis_range(0, last));
  const Value powers =
      cumulative(BinaryOp::Multiply, select(equal(library::positions_in(bases, last), 0), 1, bases), last);
  return increases ? powers : reverse(powers, {last});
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
      {"outer ger", [](Node& node) { return outer_product(node, 0); }},
      {"_trilinear", trilinear},
      {"einsum", einsum},
      {"tensordot", tensordot},
      {"cross linalg_cross", cross},
      {"trace",
       [](Node& node) {
         return sum(library::diagonal_of(node.operand(0), 0, to_axis(1, node.tensor(0).rank()), 0), {0});
       }},
      {"cdist _cdist_forward _euclidean_dist", cross_distances},
      {"pdist _pdist_forward", own_distances},
      {"pairwise_distance", paired_distances},
      {"cosine_similarity", cosine_similarity},
      {"addbmm",
       [](Node& node) {
         return accumulate(node, library::einsum("bij,bjk->ik", {node.operand(1), node.operand(2)}));
       }},
      {"addr", [](Node& node) { return accumulate(node, outer_product(node, 1)); }},
      {"inner", inner_product},
      {"vdot linalg_vecdot", conjugate_product},
      {"kron", kronecker},
      {"linalg_multi_dot chain_matmul", chained_product},
      {"dist", distance},
      {"renorm",
       [](Node& node) {
         return with_norms_limited(node.operand(0), node.axis("dim"), node.number("p"),
                                   node.number("maxnorm"));
       }},
      {"embedding_renorm", renormalize_rows},
      {"linalg_vander", [](Node& node) { return vandermonde(node, true); }},
      {"vander", [](Node& node) { return vandermonde(node, node.flag("increasing")); }},
  };
}

}  // namespace ferrule::import::torch
