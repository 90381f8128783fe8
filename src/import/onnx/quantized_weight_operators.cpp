// ONNX Runtime's products with quantised weights, and its look-up in a quantised table.
#include "import/onnx/broadcasting.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/quantized.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Shape;
using ir::Size;
using ir::Value;
using library::widened;

Value with_bias(const Node& node, Value y, int position) {
  if (!node.has_input(position) || y.rank() == 0) return y;
  const Value bias = fitted(node, position, {{y.shape().back()}}, "the columns of " + to_string(y.shape()));
  return y + broadcast_to(convert(bias, y.element()), y.shape());
}

Value quantized_gemm(Node& node) {
  const int inner = node.flag("transB", false) ? 1 : 0;
  const Value left = library::centred(node.input_of_rank(0, 2), single(node, 2));
  node.input_of_rank(3, 2);
  Value total = dot(left, centred(node, 3, 5, 1 - inner), {{node.flag("transA", false) ? 0 : 1}, {inner}});
  if (node.has_input(6)) total = total + stretched(node, node.input(6), total.shape());
  const Value left_scale = needed_single(node, 1) * node.number("alpha", 1);
  const Value right_scale = needed_spread(node, 4, total.shape(), 1);
  if (!node.has_input(7)) return scaled_sums(total, left_scale, right_scale);
  const Value factor = left_scale * right_scale / single(node, 7);
  const ElementType type = node.input(node.has_input(8) ? 8 : 0).element();
  return library::quantize(convert(total, factor.element()) * factor, single(node, 8), type);
}

Value dynamically_quantized_product(Node& node) {
  const Value y = dynamic_product(node, node.input(0), centred(node, 1, 3, -1),
                                  [&](const Shape& shape) { return needed_spread(node, 2, shape, -1); });
  return convert(with_bias(node, y, 4), node.input(0).element());
}

/// The optimiser does not tell the two scales apart, so either may be that of the columns.
Value integer_product_as_float(Node& node) {
  const Value total =
      multiply_matrices(node, library::centred(node.input(0), single(node, 4)), centred(node, 1, 5, -1));
  const Value left_scale = needed_spread(node, 2, total.shape(), -1);
  const Value y = scaled_sums(total, left_scale, needed_spread(node, 3, total.shape(), -1));
  return convert(with_bias(node, y, 6), node.input(2).element());
}

int64_t bit_count(Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 4 && bits != 8)
    fail("the attribute 'bits' is {}, which is not supported; quantise the model to 4 or 8 bits", bits);
  return bits;
}

/// The first `count` numbers of each row of bytes.
Value unpacked(Value bytes, int64_t bits, const Size& count) {
  if (bytes.element() != U8) fail("packed numbers must be u8, but are {}", to_string(bytes.type()));
  return slice_axis(bits == 4 ? library::unpack_nibbles(bytes, U8) : bytes, bytes.rank() - 1, 0, count);
}

/// Of the bytes that hold numbers of this shape.
Shape packed_shape(Shape shape, int64_t bits) {
  shape.back() = ceil_div(shape.back(), 8 / bits);
  return shape;
}

Value middle_step(const Node& node, int64_t bits) { return integer(node.graph(), U8, 1 << (bits - 1)); }

/// As bytes with a scale for each block of its last axis. Its derivative is that of `x` itself.
Value in_blocks_of_bytes(Value x, int64_t block) {
  const int last = x.rank() - 1;
  const Value blocks = library::regroup(x, last, last + 1, {floor_div(x.extent(last), block), block});
  const Value peak = reduce(ir::BinaryOp::Max, abs(blocks), {last + 1});
  const auto spread = [&](Value y) { return library::repeat_each(y, last, block); };
  const Value steps = library::quantize(x * spread(select(equal(peak, 0), 0, INT8_MAX / peak)), {}, I8);
  return library::with_slope_of(library::dequantize(steps, {}, spread(peak / INT8_MAX)), x);
}

Value product_with_blocks(Node& node) {
  constexpr int64_t kInputOfBytes = 4;
  const bool allows_bytes = node.integer("accuracy_level", 0) == kInputOfBytes;
  node.allow_only("weight_prepacked", 0);
  node.refuse_input(4, "g_idx");
  const int64_t bits = bit_count(node);
  const int64_t block = node.integer("block_size");
  const Shape shape{node.integer("N"), node.integer("K")};
  const Shape blocks = shape_of_blocks(shape, 1, block);
  if (block % (8 / bits) != 0)
    fail("its block_size must fill whole bytes, but is {}; quantise the model again", block);
  const Size block_bytes = block / (8 / bits);
  const std::string purpose =
      fmt::format("N = {} and K = {} in blocks of {}", to_string(shape[0]), to_string(shape[1]), block);
  // Early quantisers wrote the parameters flat.
  const auto table = [&](int position, const Shape& rows) {
    return fitted(node, position, {rows, {element_count(rows)}}, purpose);
  };
  const auto per_weight = [&](Value x) { return library::repeat_blocks(x, 1, block, shape[1]); };
  const Value bytes = fitted(node, 1, {joined(blocks, {block_bytes})}, purpose);
  const Value steps = unpacked(reshape(bytes, {shape[0], blocks[1] * block_bytes}), bits, shape[1]);
  const Value scale = per_weight(table(2, blocks));
  Value zero = middle_step(node, bits);
  if (node.has_input(3)) {
    zero = per_weight(is_float(node.input(3).element())
                          ? table(3, blocks)
                          : unpacked(table(3, packed_shape(blocks, bits)), bits, blocks[1]));
  }
  Value x = widened(node.input(0));
  if (allows_bytes && bits == 4 && is_integer(zero.element()) && x.rank() > 0 &&
      x.shape().back() == blocks[1] * block)
    x = in_blocks_of_bytes(x, block);
  const Value y = dot(x, library::dequantize(steps, zero, scale), {{to_axis(-1, x.rank())}, {1}});
  return convert(with_bias(node, y, 5), node.input(0).element());
}

/// Takes rows before it unpacks and dequantises, so that the rest of the table costs nothing.
Value gather_from_blocks(Node& node) {
  const Value data = node.input(0);
  const Item& item = node.items()[0];
  const int64_t bits = bit_count(node);
  const int64_t block = node.integer("block_size", 128);
  const int axis = to_axis(node.integer("gather_axis", 0), data.rank());
  const int blocked = to_axis(node.integer("quantize_axis", 1), data.rank());
  const bool is_bytes = !item.has_four_bits;
  const bool is_last = axis == data.rank() - 1;
  if (is_bytes && (data.element() != U8 || (bits == 4 && is_last))) {
    fail("its input '{}' is {}, but must be int4, uint4, or u8 that is not packed along gather_axis",
         node.input_name(0), to_string(data.type()));
  }
  Shape shape = data.shape();
  if (is_bytes) shape.back() *= 8 / bits;
  const Shape blocks = shape_of_blocks(shape, blocked, block);
  const std::string purpose =
      fmt::format("blocks of {} along axis {} of {}", block, blocked, to_string(shape));
  const Value index = library::from_start(node.input(1), shape[axis]);
  const auto per_step = [&](Value x) {
    if (axis == blocked) return take(x, axis, index / static_cast<double>(block));
    return library::repeat_blocks(take(x, axis, index), blocked < axis ? blocked : blocked + index.rank() - 1,
                                  block, shape[blocked]);
  };
  Value steps;
  if (is_bytes) {
    steps = take(data, axis, index);
    if (bits == 4) steps = library::unpack_nibbles(steps, U8);
  } else {
    steps = item.packed && !is_last ? library::unpack_nibbles(take(item.packed, axis, index), data.element())
                                    : take(data, axis, index);
  }
  Value zero = is_bytes ? middle_step(node, bits) : Value{};
  if (node.has_input(3)) {
    const Value given = fitted(node, 3, {is_bytes ? packed_shape(blocks, bits) : blocks}, purpose);
    zero = per_step(is_bytes ? unpacked(given, bits, blocks.back()) : given);
  }
  const Value y = library::dequantize(steps, zero, per_step(fitted(node, 2, {blocks}, purpose)));
  const Value is_inside = (index >= 0) & (index < size_value(node.graph(), shape[axis]));
  return convert(select(library::along(is_inside, y, ir::axis_range(axis, axis + index.rank())), y, 0),
                 node.input(2).element());
}

}  // namespace

OperatorTable quantized_weight_operators() {
  return {
      {"com.microsoft.QGemm", 1, quantized_gemm, 9},
      {"com.microsoft.DynamicQuantizeMatMul", 1, dynamically_quantized_product, 5},
      {"com.microsoft.MatMulIntegerToFloat", 1, integer_product_as_float, 7},
      {"com.microsoft.MatMulNBits", 1, product_with_blocks, 6},
      {"com.microsoft.GatherBlockQuantized", 1, gather_from_blocks, 4},
  };
}

}  // namespace ferrule::import::onnx
