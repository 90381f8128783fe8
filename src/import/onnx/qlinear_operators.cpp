// ONNX Runtime's operators that dequantise, do what a standard operator does, and quantise again.
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;

/// The steps at `position`, which their scale and zero point follow.
Value real_input(const Node& node, int position) {
  const Value steps = node.input(position);
  const Value scale = needed_single(node, position + 1);
  return library::dequantize(steps, single(node, position + 2), scale);
}

/// `operation`, quantised by the scale at `position` and the zero point after it, to the type of the input
/// `like`.
Value requantized(Node& node, int position, int like, const std::function<Value()>& operation) {
  const Value scale = library::widened(needed_single(node, position));
  const Value zero = single(node, position + 1);
  const ElementType type = node.input(like).element();
  return library::quantize(operation() / scale, zero, type);
}

Lowering of_inputs(std::string_view name, int count) {
  return [=](Node& node) {
    const Values x = map_each(ir::axis_range(0, count), [&](int i) { return real_input(node, 3 * i); });
    return requantized(node, 3 * count, 0, [&] { return lower_as(node, name, x); });
  };
}

Lowering pool(std::string_view name) {
  return [=](Node& node) {
    const Value x = real_input(node, 0);
    if (x.rank() < 3) fail("expected a batch of images, but found {}", to_string(node.input(0).type()));
    const int features = node.flag("channels_last", false) ? x.rank() - 1 : 1;
    return requantized(node, 3, 0, [&] {
      return move_axis(lower_as(node, name, {move_axis(x, features, 1)}), 1, features);
    });
  };
}

Value softmax(Node& node) {
  const Value x = real_input(node, 0);
  const int axis = node.axis(-1);
  const ir::Axes axes = node.integer("opset") < 13 ? ir::axis_range(axis, x.rank()) : ir::Axes{axis};
  return requantized(node, 3, 0, [&] { return library::softmax(x, axes); });
}

Value concatenate(Node& node) {
  Values pieces;
  for (int position = 2; position < node.items().size(); position += 3)
    pieces.push_back(real_input(node, position));
  return requantized(node, 0, 2, [&] { return lower_as(node, "Concat", pieces); });
}

Value where(Node& node) {
  const Values x{node.input(0), real_input(node, 1), real_input(node, 4)};
  return requantized(node, 7, 1, [&] { return lower_as(node, "Where", x); });
}

}  // namespace

OperatorTable qlinear_operators() {
  return {
      {"com.microsoft.QLinearAdd", 1, of_inputs("Add", 2), 8},
      {"com.microsoft.QLinearMul", 1, of_inputs("Mul", 2), 8},
      {"com.microsoft.QLinearSigmoid", 1, of_inputs("Sigmoid", 1), 5},
      {"com.microsoft.QLinearLeakyRelu", 1, of_inputs("LeakyRelu", 1), 5},
      {"com.microsoft.QLinearReduceMean", 1, of_inputs("ReduceMean", 1), 5},
      {"com.microsoft.QLinearAveragePool", 1, pool("AveragePool"), 5},
      {"com.microsoft.QLinearGlobalAveragePool", 1, pool("GlobalAveragePool"), 5},
      {"com.microsoft.QLinearSoftmax", 1, softmax, 5},
      {"com.microsoft.QLinearConcat", 1, concatenate},
      {"com.microsoft.QLinearWhere", 1, where, 9},
  };
}

}  // namespace ferrule::import::onnx
