// Reductions, running totals and sorts.
#include "import/torch/operators.hpp"
#include "library/channel_norms.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/ranking.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::Tie;

/// The axes in "dim"; all of them if there are none.
Axes reduced_axes(Node& node) {
  Axes axes = to_axes(node.integers("dim"), node.subject().rank());
  std::ranges::sort(axes);
  return axes.empty() ? axis_range(0, node.subject().rank()) : axes;
}

Value kept(Node& node, Value reduced, const Axes& axes) {
  return node.flag("keepdim") ? expand_axes(reduced, axes) : reduced;
}

Value typed_subject(Node& node) { return library::widened(convert(node.subject(), node.result_type())); }

Lowering reduction(const std::function<Value(Value x, const Axes& axes)>& reducer) {
  return [reducer](Node& node) {
    return kept(node, reducer(typed_subject(node), reduced_axes(node)), reduced_axes(node));
  };
}

Lowering reduction(BinaryOp op) {
  return reduction([op](Value x, const Axes& axes) { return reduce(op, x, axes); });
}

/// For these, an empty list of dims means none.
Lowering truth(BinaryOp op) {
  return [op](Node& node) {
    const Axes axes = node.has("dim") && node.integers("dim").empty() ? Axes{} : reduced_axes(node);
    return kept(node, reduce(op, convert(node.subject(), Bool), axes), axes);
  };
}

Value zero_for_nan(Value x) { return select(is_nan(x), 0, x); }

Value count_nonzero(Node& node) {
  return sum(convert(convert(node.subject(), Bool), I64), reduced_axes(node));
}

Value index_of(Node& node, BinaryOp extreme) {
  const Value x = node.has("dim") ? node.subject() : library::flattened(node.tensor(0));
  return library::arg_extreme(extreme, x.element() == Bool ? convert(x, U8) : x, node.axis("dim"),
                              Tie::First);
}

Lowering arg_extreme(BinaryOp extreme) {
  return [extreme](Node& node) { return kept(node, index_of(node, extreme), reduced_axes(node)); };
}

/// The derivative goes to the element that the index names, even among equals.
Lowering extreme_with_index(BinaryOp extreme) {
  return [extreme](Node& node) {
    const int axis = node.axis("dim");
    const Value x = node.subject();
    const Value index = index_of(node, extreme);
    Value value = reduce(extreme, x, {axis});
    if (is_float(x.element()))
      value = library::with_slope_of(
          value, squeeze(library::take_along(x, axis, expand_axes(index, {axis})), {axis}));
    return Values{kept(node, value, {axis}), kept(node, index, {axis})};
  };
}

Values both_extremes(Node& node) {
  return {reduction(BinaryOp::Min)(node).handles[0].read(), reduction(BinaryOp::Max)(node).handles[0].read()};
}

Lowering spread(bool takes_root) {
  return [takes_root](Node& node) {
    const Axes axes = reduced_axes(node);
    const auto [mean, variance] = library::moments(
        node.subject(), axes, node.number("correction", node.flag("unbiased", true) ? 1 : 0));
    return Values{kept(node, takes_root ? library::norm_root(variance) : variance, axes),
                  kept(node, mean, axes)};
  };
}

Value norm_over(Node& node, const Axes& axes, double order) {
  const Value x = is_complex(node.subject().element()) ? node.subject() : typed_subject(node);
  return kept(node, library::vector_norm(x, axes, order), axes);
}

double norm_order(Node& node) {
  if (!node.has("ord") || node.argument("ord").kind != Argument::Kind::Text)
    return node.number("ord", node.number("p", 2));
  node.choice("ord", {"fro"});
  return 2;
}

/// Of matrices, only Frobenius's is a norm of the elements.
Value linalg_norm(Node& node) {
  const Axes axes = reduced_axes(node);
  if (axes.size() > 1 && node.has("ord") && node.argument("ord").kind != Argument::Kind::Text)
    fail("of matrix norms, only Frobenius's is supported");
  return norm_over(node, axes, norm_order(node));
}

Lowering running(BinaryOp op) {
  return [op](Node& node) { return cumulative(op, typed_subject(node), node.axis("dim")); };
}

Lowering running_extreme(BinaryOp op) {
  return [op](Node& node) {
    const Value x = node.subject();
    const int axis = node.axis("dim");
    const Value values = cumulative(op, x, axis);
    const Value indices = cumulative(
        BinaryOp::Max, select(equal(x, values) | is_nan(x), library::positions_in(x, axis), 0), axis);
    return Values{library::with_slope_of(values, library::take_along(x, axis, indices)), indices};
  };
}

Values sorted(Node& node) {
  node.ignore({"stable"});
  const auto [values, indices] =
      library::sort_with_indices(node.subject(), node.axis("dim", -1), node.flag("descending"));
  return {values, indices};
}

Values top_k(Node& node) {
  node.ignore({"sorted"});
  const auto [values, indices] =
      library::extremes(node.subject(), node.axis("dim", -1), node.size("k"), node.flag("largest", true));
  return {values, indices};
}

Values kth_smallest(Node& node) {
  const int axis = node.axis("dim", -1);
  return map_each(sorted(node), [&](Value all) {
    return kept(node, library::slice_at(all, axis, node.size("k") - 1), {axis});
  });
}

/// The lower of two middle elements, or NaN if there is one.
Values median(Node& node) {
  const int axis = node.axis("dim");
  const auto [values, indices] = library::sort_with_indices(
      node.has("dim") ? node.subject() : library::flattened(node.tensor(0)), axis, false);
  const Value has_nan = is_nan(library::slice_at(values, axis, -1));
  return map_each(Values{values, indices}, [&](Value all) {
    return kept(node,
                select(has_nan, library::slice_at(all, axis, -1),
                       library::slice_at(all, axis, floor_div(all.extent(axis) - 1, 2))),
                {axis});
  });
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"sum", reduction(BinaryOp::Add)},
      {"nansum", reduction([](Value x, const Axes& axes) { return sum(zero_for_nan(x), axes); })},
      {"prod", reduction(BinaryOp::Multiply)},
      {"mean", reduction(library::mean)},
      {"nanmean", reduction([](Value x, const Axes& axes) {
         return sum(zero_for_nan(x), axes) / sum(convert(equal(x, x), x.element()), axes);
       })},
      {"logsumexp special_logsumexp", reduction(library::log_sum_exp)},
      {"amax max.default", reduction(BinaryOp::Max)},
      {"amin min.default", reduction(BinaryOp::Min)},
      {"aminmax", both_extremes},
      {"max.dim", extreme_with_index(BinaryOp::Max)},
      {"min.dim", extreme_with_index(BinaryOp::Min)},
      {"argmax", arg_extreme(BinaryOp::Max)},
      {"argmin", arg_extreme(BinaryOp::Min)},
      {"any", truth(BinaryOp::Or)},
      {"all", truth(BinaryOp::And)},
      {"count_nonzero", count_nonzero},
      {"var var_mean", spread(false)},
      {"std std_mean", spread(true)},
      {"norm linalg_vector_norm",
       [](Node& node) { return norm_over(node, reduced_axes(node), norm_order(node)); }},
      {"linalg_norm", linalg_norm},
      {"cumsum", running(BinaryOp::Add)},
      {"cumprod", running(BinaryOp::Multiply)},
      {"cummax", running_extreme(BinaryOp::Max)},
      {"cummin", running_extreme(BinaryOp::Min)},
      {"sort", sorted},
      {"argsort", [](Node& node) { return sorted(node)[1]; }},
      {"topk", top_k},
      {"kthvalue", kth_smallest},
      {"median", median},
  };
}

}  // namespace ferrule::import::torch
