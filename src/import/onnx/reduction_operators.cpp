#include "import/onnx/operators.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Axes;
using ir::BinaryOp;
using ir::Value;
using Reducer = std::function<Value(Value x, const Axes& axes)>;

Lowering reduction(const Reducer& reducer) {
  return [reducer](Node& node) {
    const Value x = node.input(0);
    Axes axes = to_axes(node.integers_from("axes", 1), x.rank());
    if (!node.flag("noop_with_empty_axes", false) && axes.empty()) axes = ir::axis_range(0, x.rank());
    std::ranges::sort(axes);
    const Value result = convert(reducer(library::widened(x), axes), x.element());
    return node.flag("keepdims", true) ? expand_axes(result, axes) : result;
  };
}

Lowering reduction(BinaryOp op) {
  return reduction([op](Value x, const Axes& axes) { return reduce(op, x, axes); });
}

Value as_float(Value x) { return is_float(x.element()) ? x : convert(x, ElementType::F64); }
Value sum_of_squares(Value x, const Axes& axes) { return sum(x * x, axes); }

Lowering arg_extreme(BinaryOp extreme) {
  return [extreme](Node& node) {
    const Value x = node.input(0);
    const int axis = to_axis(node.integer("axis", 0), x.rank());
    const auto tie = node.flag("select_last_index", false) ? library::Tie::Last : library::Tie::First;
    const Value index = library::arg_extreme(extreme, x, axis, tie);
    return node.flag("keepdims", true) ? expand_axes(index, {axis}) : index;
  };
}

Lowering running(BinaryOp op) {
  return [op](Node& node) {
    Value x = node.input(0);
    const Dims axes = node.known_integers(1);
    if (axes.size() != 1) fail("it needs one axis");
    const int axis = to_axis(axes[0], x.rank());
    const bool reversed = node.flag("reverse", false);
    if (node.flag("exclusive", false)) {
      ir::Shape low(x.rank(), 0);
      ir::Shape high = low;
      low[axis] = reversed ? -1 : 1;
      high[axis] = -low[axis];
      x = pad(x, constant(node.graph(), identity_of(op, x.element())), low, high);
    }
    return cumulative(op, x, axis, reversed);
  };
}

Value hardmax_along(Value x, int axis) {
  const Value first = library::arg_extreme(BinaryOp::Max, x, axis, library::Tie::First);
  return convert(library::one_hot(first, axis, x.extent(axis)), x.element());
}

Value hardmax_of_rows(Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(1);
  return reshape(hardmax_along(library::regroup(x, axis, x.rank(), {-1}), axis), x.shape());
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"ReduceSum", 1, reduction(BinaryOp::Add)},
      {"ReduceProd", 1, reduction(BinaryOp::Multiply)},
      {"ReduceMax", 1, reduction(BinaryOp::Max)},
      {"ReduceMin", 1, reduction(BinaryOp::Min)},
      {"ReduceMean", 1, reduction(library::mean)},
      {"ReduceSumSquare", 1, reduction(sum_of_squares)},
      {"ReduceL1", 1, reduction([](Value x, const Axes& axes) { return sum(abs(x), axes); })},
      {"ReduceL2", 1, reduction([](Value x, const Axes& axes) {
         return library::norm_root(sum_of_squares(as_float(x), axes));
       })},
      {"ReduceLogSum", 1, reduction([](Value x, const Axes& axes) { return log(sum(as_float(x), axes)); })},
      {"ReduceLogSumExp", 1,
       reduction([](Value x, const Axes& axes) { return library::log_sum_exp(as_float(x), axes); })},
      {"CumSum", 11, running(BinaryOp::Add)},
      {"CumProd", 26, running(BinaryOp::Multiply)},
      {"Hardmax", 1, hardmax_of_rows},
      {"Hardmax", 13, [](Node& node) { return hardmax_along(node.input(0), node.axis(-1)); }},
      {"ArgMax", 1, arg_extreme(BinaryOp::Max)},
      {"ArgMin", 1, arg_extreme(BinaryOp::Min)},
  };
}

}  // namespace ferrule::import::onnx
