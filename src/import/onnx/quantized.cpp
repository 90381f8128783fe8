#include "import/onnx/quantized.hpp"

#include "import/onnx/broadcasting.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Shape;
using ir::Value;

bool is_one_number(Value x) { return element_count(x.shape()) == 1; }

}  // namespace

Value fitted(const Node& node, int position, const std::vector<Shape>& shapes, std::string_view purpose) {
  return library::fitted(node.input(position), shapes,
                         fmt::format("its input '{}'", node.input_name(position)), purpose);
}

Value single(const Node& node, int position) {
  return node.has_input(position) ? needed_single(node, position) : Value{};
}

Value spread(const Node& node, int position, const Shape& shape, int64_t axis) {
  return node.has_input(position) ? needed_spread(node, position, shape, axis) : Value{};
}

Value needed_single(const Node& node, int position) {
  if (is_one_number(node.input(position))) return node.scalar_input(position);
  return fitted(node, position, {Shape{}, Shape{1}}, "the whole tensor");
}

Value needed_spread(const Node& node, int position, const Shape& shape, int64_t axis) {
  const Value given = node.input(position);
  if (is_one_number(given) || shape.empty()) return needed_single(node, position);
  const int rank = static_cast<int>(shape.size());
  const int k = to_axis(axis, rank);
  const std::string purpose = fmt::format("axis {} of {}", k, to_string(shape));
  if (given.rank() == 1 || given.rank() > rank)
    return broadcast(fitted(node, position, {Shape{shape[k]}}, purpose), shape, {k});
  Shape wanted = subrange(shape, rank - given.rank());
  for (int i = 0; i < given.rank(); ++i) wanted[i] = given.extent(i) == 1 ? 1 : wanted[i];
  return broadcast_to(fitted(node, position, {wanted}, to_string(shape)), shape);
}

Shape shape_of_blocks(Shape shape, int axis, int64_t block) {
  if (block < 1) fail("its block_size must be positive, but is {}; quantise the model again", block);
  shape[axis] = ceil_div(shape[axis], block);
  return shape;
}

Value spread_blocks(const Node& node, int position, const Shape& shape, int64_t axis, int64_t block) {
  if (block == 0 || !node.has_input(position) ||
      (node.input(position).rank() < 2 && is_one_number(node.input(position))))
    return spread(node, position, shape, axis);
  const int k = to_axis(axis, static_cast<int>(shape.size()));
  const Value blocks = fitted(node, position, {shape_of_blocks(shape, k, block)},
                              fmt::format("blocks of {} along axis {} of {}", block, k, to_string(shape)));
  return library::repeat_blocks(blocks, k, block, shape[k]);
}

Value centred(const Node& node, int position, int zero, int64_t axis) {
  const Value steps = node.input(position);
  return library::centred(steps, spread(node, zero, steps.shape(), axis));
}

Value scaled_sums(Value total, Value left_scale, Value right_scale) {
  return library::dequantize(total, {}, library::widened(left_scale) * library::widened(right_scale));
}

Quantized quantize_dynamically(Value x) {
  const ir::Axes all = ir::axis_range(0, x.rank());
  const Value low = minimum(reduce(ir::BinaryOp::Min, x, all), 0);
  const Value range = maximum(reduce(ir::BinaryOp::Max, x, all), 0) - low;
  const Value scale = select(equal(range, 0), 1, range / 255);
  const Value zero = library::quantize(-low / scale, {}, ElementType::U8);
  return {library::quantize(x / scale, zero, ElementType::U8), scale, zero};
}

Value dynamic_product(const Node& node, Value x, Value weights,
                      const std::function<Value(const Shape&)>& scale) {
  const Quantized left = quantize_dynamically(library::widened(x));
  const Value total = multiply_matrices(node, library::centred(left.steps, left.zero), weights);
  return scaled_sums(total, left.scale, scale(total.shape()));
}

}  // namespace ferrule::import::onnx
