// What ONNX Runtime's optimisers make of products, activations, embeddings and normalisation.
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/named_activations.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "library/activations.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/statistics.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;
using library::widened;

constexpr float kEpsilon = 1e-12F;

/// `addend` may be null.
Value plus(const Node& node, Value x, Value addend) {
  return addend ? x + stretched(node, convert(addend, x.element()), x.shape()) : x;
}

Lowering after_bias(Value (*function)(Value)) {
  return [function](Node& node) { return function(plus(node, node.input(0), node.input_or_null(1))); };
}

Value fused_product(Node& node) {
  const auto operand = [&](int position, std::string_view batch, std::string_view matrix) {
    const bool moves_batch = node.flag(batch, false);
    const bool transposes = node.flag(matrix, false);
    Value x = node.input(position);
    if (moves_batch && x.rank() > 2) x = move_axis(x, 0, x.rank() - 2);
    return transposes && x.rank() > 1 ? library::transposed(x) : x;
  };
  const Value left = operand(0, "transBatchA", "transA");
  return multiply_matrices(node, left, operand(1, "transBatchB", "transB")) * node.number("alpha", 1);
}

Value activated(Node& node, Value x, std::array<std::vector<double>, 2> parameters) {
  return node.has("activation") ? named_activation(node.text("activation"), parameters)(x) : x;
}

Value fused_gemm(Node& node) {
  const Value y = lower_as(node, "Gemm", {node.input(0), node.input(1), node.input_or_null(2)});
  return activated(node, y,
                   {node.numbers("activation_alpha"),
                    joined(node.numbers("activation_beta"), node.numbers("activation_gamma"))});
}

Value fused_convolution(Node& node) {
  const Value addend = node.input_or_null(3);
  const Value y = lower_as(node, "Conv", {node.input(0), node.input(1), node.input_or_null(2)});
  const std::vector<double> parameters = node.numbers("activation_params");
  return activated(node, plus(node, y, addend), {parameters, subrange(parameters, 1)});
}

/// `shift` may be null.
Value scaled(const Node& node, Value x, Value scale, Value shift) {
  return plus(node, x * stretched(node, convert(scale, x.element()), x.shape()), shift);
}

Value skip_sum(const Node& node, int bias) {
  return plus(node, plus(node, widened(node.input(0)), node.input(1)), node.input_or_null(bias));
}

Values skip_layer_normalization(Node& node) {
  const ElementType type = node.input(0).element();
  const Value total = skip_sum(node, 4);
  const ir::Axes last{to_axis(-1, total.rank())};
  const auto result = library::standardize(total, last, node.number("epsilon", kEpsilon));
  return {convert(scaled(node, result.value, node.input(2), node.input_or_null(3)), type),
          expand_axes(result.mean, last), expand_axes(result.inverse_deviation, last), convert(total, type)};
}

Values skip_rms_normalization(Node& node) {
  node.refuse_output(1, "mean");
  node.refuse_output(2, "inv_std_var");
  const ElementType type = node.input(0).element();
  const Value total = skip_sum(node, 3);
  const Value y =
      library::rms_normalize(total, {to_axis(-1, total.rank())}, node.number("epsilon", kEpsilon));
  return {convert(scaled(node, y, node.input(2), {}), type), {}, {}, convert(total, type)};
}

/// `real` gives the meaning of elements of the input at a position.
Values embed(Node& node, Value positions, ElementType type, const std::function<Value(Value, int)>& real) {
  const Value words = node.input_of_rank(0, 2);
  const auto rows = [&](int table, Value indices) {
    return real(take(node.input_of_rank(table, 2), 0, indices), table);
  };
  const Value places =
      positions ? rows(3, positions) : real(slice_axis(node.input_of_rank(3, 2), 0, 0, words.extent(1)), 3);
  Value total = plus(node, rows(2, words), places);
  if (node.has_input(1)) total = plus(node, total, rows(4, node.input(1)));
  const Value y = scaled(node, library::standardize(total, {2}, node.number("epsilon", kEpsilon)).value,
                         real(node.input(5), 5), real(node.input(6), 6));
  const Value lengths = node.has_input(7)
                            ? sum(convert(equal(node.input_of_rank(7, 2), 1), ElementType::I32), {1})
                            : full(node.graph(), {ElementType::I32, {words.extent(0)}}, 0);
  return {convert(y, type), lengths, convert(total, type)};
}

Values embed_floats(Node& node) {
  node.ignore({"mask_index_type"});  // It says whether anything reads the lengths.
  return embed(node, node.input_or_null(8), node.input(2).element(), [](Value x, int) { return widened(x); });
}

/// The five tables' scales begin at input 8, and their zero points at 13.
Values embed_steps(Node& node) {
  return embed(node, {}, node.input(8).element(), [&](Value steps, int table) {
    const Value scale = needed_single(node, table + 6);
    return library::dequantize(steps, single(node, table + 11), scale);
  });
}

}  // namespace

OperatorTable fused_operators() {
  return {
      {"com.microsoft.Gelu", 1, [](Node& node) { return library::gelu(node.input(0)); }, 1},
      {"com.microsoft.BiasGelu", 1, after_bias(library::gelu), 2},
      {"com.microsoft.FastGelu", 1, after_bias(library::gelu_tanh), 2},
      {"com.microsoft.QuickGelu", 1,
       [](Node& node) { return library::swish(node.input(0), node.number("alpha", 1.702F)); }, 1},
      {"com.microsoft.FusedMatMul", 1, fused_product, 2},
      {"com.microsoft.FusedGemm", 1, fused_gemm, 3},
      {"com.microsoft.FusedConv", 1, fused_convolution, 4},
      {"com.microsoft.SkipLayerNormalization", 1, skip_layer_normalization, 5},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_rms_normalization, 4},
      {"com.microsoft.EmbedLayerNormalization", 1, embed_floats, 9},
      {"com.microsoft.QEmbedLayerNormalization", 1, embed_steps, 18},
  };
}

}  // namespace ferrule::import::onnx
