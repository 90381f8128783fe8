// Reductions, running totals and sorts.
#include "import/draft.hpp"
#include "import/torch/arguments.hpp"
#include "library/channel_norms.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/ranking.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::Tie;

Value typed_subject(Node& node) { return library::widened(cast(node.subject(), node.result_type())); }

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
    return kept(node, reduce(op, cast(node.subject(), Bool), axes), axes);
  };
}

Value zero_for_nan(Value x) { return select(is_nan(x), 0, x); }

Value count_nonzero(Node& node) { return sum(convert(cast(node.subject(), Bool), I64), reduced_axes(node)); }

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

Value log_sum_exp(Value x, const Axes& axes) {
  if (!is_complex(x.element())) return library::log_sum_exp(x, axes);
  const Value peak = reduce(BinaryOp::Max, library::real_part(x), axes);
  const Value shift = convert(select(library::is_finite(peak), peak, 0), x.element());
  return log(sum(exp(x - library::along(shift, x, other_axes(x.rank(), axes))), axes)) + shift;
}

Value running_log_sum_exp(Node& node) {
  const int axis = node.axis("dim");
  const Value x = move_axis(typed_subject(node), axis, 0);
  const Value none = full(node.graph(), {x.element(), subrange(x.shape(), 1)}, -library::kInfinity);
  const auto step = [](const Values& given) { return Values(2, log_add_exp(given[0], given[1])); };
  return move_axis(scan_first_axis({none}, {x}, step)[1], 0, axis);
}

/// The exclusive or of the elements' bits, as 64-bit numbers.
Value hash(Node& node) {
  if (node.integer("mode", 0) != 0) fail("only mode 0 is supported");
  const Value x = node.subject();
  const Value bits = bitcast(convert(x, is_float(x.element()) ? F64 : I64), U64);
  return kept(node, reduce(BinaryOp::Xor, bits, reduced_axes(node)), reduced_axes(node));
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
      {"logsumexp special_logsumexp", reduction(log_sum_exp)},
      {"amax max.default", reduction(BinaryOp::Max)},
      {"amin min.default", reduction(BinaryOp::Min)},
      {"aminmax", both_extremes},
      {"max.dim", extreme_with_index(BinaryOp::Max)},
      {"min.dim", extreme_with_index(BinaryOp::Min)},
      {"argmax", arg_extreme(BinaryOp::Max)},
      {"argmin", arg_extreme(BinaryOp::Min)},
      {"any _is_any_true", truth(BinaryOp::Or)},
      {"all _is_all_true", truth(BinaryOp::And)},
      {"count_nonzero", count_nonzero},
      {"var var_mean", spread(false)},
      {"std std_mean", spread(true)},
      {"cumsum", running(BinaryOp::Add)},
      {"cumprod", running(BinaryOp::Multiply)},
      {"cummax", running_extreme(BinaryOp::Max)},
      {"cummin", running_extreme(BinaryOp::Min)},
      {"sort", sorted},
      {"argsort", [](Node& node) { return sorted(node)[1]; }},
      {"topk", top_k},
      {"kthvalue", kth_smallest},
      {"msort", [](Node& node) { return library::sort_with_indices(node.subject(), 0, false).values; }},
      {"logcumsumexp _logcumsumexp", running_log_sum_exp},
      {"hash_tensor", hash},
  };
}

}  // namespace ferrule::import::torch
