// Quantisation to integers of 8 and 16 bits, and products of such integers.
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/windows.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Value;

/// A scale or a zero point in the shape of `x`: one for all, a list along `axis`, or one for each block.
Value spread(Value parameter, Value x, int64_t axis, int64_t block = 0) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  const int k = to_axis(axis, x.rank());
  if (block > 0 && parameter.rank() == x.rank())
    return slice_axis(library::repeat_each(parameter, k, block), k, 0, x.extent(k));
  return parameter.rank() == 1 ? library::along(parameter, x, {k}) : broadcast_to(parameter, x.shape());
}

Value per_element(Node& node, Value parameter) {
  return spread(parameter, node.input(0), node.integer("axis", 1), node.integer("block_size", 0));
}

ElementType type_or(Node& node, std::string_view attribute, ElementType fallback) {
  return node.integer(attribute, 0) != 0 ? element_type(node.integer(attribute)) : fallback;
}

/// `zero` may be null. The conversion saturates.
Value to_steps(Value scaled, Value zero, ElementType type) {
  const Value whole = library::widened(unary(ir::UnaryOp::RoundEven, scaled));
  return convert(zero ? whole + convert(zero, whole.element()) : whole, type);
}

Value quantize(Node& node) {
  node.ignore({"saturate"});  // It concerns 8-bit floats alone.
  const ElementType given = type_or(node, "precision", node.input(1).element());
  const ElementType precision = is_float(given) ? given : F32;
  const Value scaled =
      convert(node.input(0), precision) / per_element(node, convert(node.input(1), precision));
  const Value zero = node.has_input(2) ? per_element(node, node.input(2)) : Value{};
  return to_steps(scaled, zero, type_or(node, "output_dtype", zero ? zero.element() : U8));
}

/// An input less its zero point, as I32.
Value centred(Node& node, int position, int zero, int64_t axis, int64_t block = 0) {
  const Value x = convert(node.input(position), I32);
  return node.has_input(zero) ? x - spread(convert(node.input(zero), I32), x, axis, block) : x;
}

Value dequantize(Node& node) {
  const Value steps = centred(node, 0, 2, node.integer("axis", 1), node.integer("block_size", 0));
  const Value scale = per_element(node, library::widened(node.input(1)));
  return convert(convert(steps, scale.element()) * scale,
                 type_or(node, "output_dtype", node.input(1).element()));
}

ir::Values quantize_dynamically(Node& node) {
  const Value x = node.input(0);
  const ir::Axes all = ir::axis_range(0, x.rank());
  const Value low = minimum(reduce(ir::BinaryOp::Min, x, all), 0);
  const Value range = maximum(reduce(ir::BinaryOp::Max, x, all), 0) - low;
  const Value scale = select(equal(range, 0), 1, range / 255);
  const Value zero = to_steps(-low / scale, {}, U8);
  return {to_steps(x / scale, zero, U8), scale, zero};
}

/// For the operators whose inputs are (a, scale, zero, b, scale, zero, scale, zero).
Value requantized(Node& node, Value total, int64_t left_axis, int64_t right_axis) {
  const auto scale = [&](int position, int64_t axis) {
    return spread(library::widened(node.input(position)), total, axis);
  };
  const Value factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
  return to_steps(convert(total, factor.element()) * factor, spread(node.input(7), total, left_axis),
                  node.input(7).element());
}

Value quantized_product(Node& node) {
  return requantized(node, multiply_matrices(node, centred(node, 0, 2, -2), centred(node, 3, 5, -1)), -2, -1);
}

Value quantized_convolution(Node& node) {
  return requantized(
      node, convolve(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0), node.input_or_null(8)), 1, 1);
}

}  // namespace

OperatorTable quantization_operators() {
  return {
      {"QuantizeLinear", 10, quantize},
      {"DequantizeLinear", 10, dequantize},
      {"DynamicQuantizeLinear", 11, quantize_dynamically},
      {"MatMulInteger", 10,
       [](Node& node) { return multiply_matrices(node, centred(node, 0, 2, -2), centred(node, 1, 3, -1)); }},
      {"ConvInteger", 10,
       [](Node& node) { return convolve(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0), {}); }},
      {"QLinearMatMul", 10, quantized_product},
      {"QLinearConv", 10, quantized_convolution},
  };
}

}  // namespace ferrule::import::onnx
