#include "library/statistics.hpp"

#include <limits>

#include "library/precision.hpp"
#include "support/utility.hpp"

namespace ferrule::library {
namespace {

using ir::Axes;
using ir::BinaryOp;
using ir::Value;

/// Undoes the loss of `axes` in a reduction of `x`.
Value spread(Value reduced, Value x, const Axes& axes) {
  return broadcast(reduced, x.shape(), ir::other_axes(x.rank(), axes));
}

/// At most zero, so that its exponential cannot overflow.
Value below_peak(Value x, const Axes& axes) { return x - spread(reduce(BinaryOp::Max, x, axes), x, axes); }

ir::Attributes along(const Axes& axes) { return {{"axes", Dims(axes.begin(), axes.end())}}; }

ir::Attributes along(const Axes& axes, double epsilon) {
  ir::Attributes attributes = along(axes);
  attributes["epsilon"] = epsilon;
  return attributes;
}

}  // namespace

Value mean(Value x, const Axes& axes) {
  const Value total = sum(widened(x), axes);
  const ir::Size count = element_count(pick(x.shape(), axes));
  return convert(total / size_value(x.graph(), count, total.element()), x.element());
}

Value log_sum_exp(Value x, const Axes& axes) {
  return widened_composite("log_sum_exp", along(axes), x, [&](Value x) {
    const Value peak = reduce(BinaryOp::Max, x, axes);
    // Subtracting an infinite peak would turn an infinite result into NaN.
    const Value shift = select(abs(peak) < std::numeric_limits<double>::infinity(), peak, 0);
    return log(sum(exp(x - spread(shift, x, axes)), axes)) + shift;
  });
}

Value softmax(Value x, const Axes& axes) {
  return widened_composite("softmax", along(axes), x, [&](Value x) {
    const Value weights = exp(below_peak(x, axes));
    return weights * spread(1 / sum(weights, axes), x, axes);
  });
}

Value log_softmax(Value x, const Axes& axes) {
  return widened_composite("log_softmax", along(axes), x, [&](Value x) {
    const Value shifted = below_peak(x, axes);
    return shifted - spread(log(sum(exp(shifted), axes)), x, axes);
  });
}

Standardized standardize(Value x, const Axes& axes, double epsilon) {
  const ir::Values results =
      ir::composite("standardize", along(axes, epsilon), {x}, [&](const auto& operands) {
        const Value wide = widened(operands[0]);
        const Value centre = mean(wide, axes);
        // Two passes: mean(x*x) - mean(x)^2 cancels where the mean is large.
        const Value centred = wide - spread(centre, x, axes);
        const Value scale = 1 / sqrt(mean(centred * centred, axes) + epsilon);
        return ir::Values{convert(centred * spread(scale, x, axes), x.element()), centre, scale};
      });
  return {results[0], results[1], results[2]};
}

Value rms_normalize(Value x, const Axes& axes, double epsilon) {
  return widened_composite("rms_normalize", along(axes, epsilon), x, [&](Value x) {
    return x * spread(1 / sqrt(mean(x * x, axes) + epsilon), x, axes);
  });
}

Value arg_extreme(BinaryOp extreme, Value x, int axis, Tie tie) {
  ir::Graph& graph = x.graph();
  require(graph, at_least(x.extent(axis), 1), "an empty axis has no largest or smallest element");
  Value wins = equal(x, spread(reduce(extreme, x, {axis}), x, {axis}));
  if (is_float(x.element())) wins = wins | is_nan(x);
  const Value index = iota(graph, {ElementType::I64, x.shape()}, axis);
  if (tie == Tie::Last) return reduce(BinaryOp::Max, select(wins, index, 0), {axis});
  return reduce(BinaryOp::Min, select(wins, index, size_value(graph, x.extent(axis))), {axis});
}

}  // namespace ferrule::library
