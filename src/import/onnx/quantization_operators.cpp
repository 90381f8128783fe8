// Quantisation to integers of 4, 8 and 16 bits, and the standard products of such integers.
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "import/onnx/windows.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Value;

Value per_element(Node& node, int position) {
  return spread_blocks(node, position, node.input(0).shape(), node.integer("axis", 1),
                       node.integer("block_size", 0));
}

ElementType type_or(Node& node, std::string_view attribute, ElementType fallback) {
  return node.integer(attribute, 0) != 0 ? element_type(node.integer(attribute)) : fallback;
}

Items quantize(Node& node) {
  node.ignore({"saturate"});  // It concerns 8-bit floats alone.
  const ElementType given = type_or(node, "precision", node.input(1).element());
  const ElementType precision = is_float(given) ? given : F32;
  const Value scaled = convert(node.input(0), precision) / convert(per_element(node, 1), precision);
  const Value zero = per_element(node, 2);
  const int64_t asked = node.integer("output_dtype", 0);
  std::optional<ElementType> holder = holder_of_four_bits(asked);
  if (asked == 0 && zero && node.items()[2].has_four_bits) holder = zero.element();
  if (!holder)
    return {{library::quantize(scaled, zero, type_or(node, "output_dtype", zero ? zero.element() : U8))}};
  const int low = holder == I8 ? -8 : 0;
  return {{.tensor = library::clamp_steps(library::quantize(scaled, zero, *holder), low, low + 15),
           .has_four_bits = true}};
}

Value dequantize(Node& node) {
  const ElementType type = type_or(node, "output_dtype", node.input(1).element());
  const Value zero = per_element(node, 2);
  return convert(library::dequantize(node.input(0), zero, per_element(node, 1)), type);
}

ir::Values quantize_by_range(Node& node) {
  const auto [steps, scale, zero] = quantize_dynamically(node.input(0));
  return {steps, scale, zero};
}

/// For the operators whose inputs are (a, scale, zero, b, scale, zero, scale, zero).
Value requantized(Node& node, Value total, int64_t left_axis, int64_t right_axis) {
  const auto scale = [&](int position, int64_t axis) {
    return library::widened(needed_spread(node, position, total.shape(), axis));
  };
  const Value factor = scale(1, left_axis) * scale(4, right_axis) / scale(6, left_axis);
  const ElementType type = node.input(7).element();
  return library::quantize(convert(total, factor.element()) * factor,
                           spread(node, 7, total.shape(), left_axis), type);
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
      {"com.microsoft.QuantizeLinear", 1, quantize, 3},
      {"com.microsoft.DequantizeLinear", 1, dequantize, 3},
      {"DynamicQuantizeLinear", 11, quantize_by_range},
      {"MatMulInteger", 10,
       [](Node& node) { return multiply_matrices(node, centred(node, 0, 2, -2), centred(node, 1, 3, -1)); }},
      {"ConvInteger", 10,
       [](Node& node) { return convolve(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0), {}); }},
      {"QLinearMatMul", 10, quantized_product},
      {"QLinearConv", 10, quantized_convolution},
  };
}

}  // namespace ferrule::import::onnx
