#include "library/quantization.hpp"

#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;
using enum ElementType;

Value unpack_nibbles(Value bytes, ElementType type) {
  const int rank = bytes.rank();
  const Value twice = broadcast(bytes, joined(bytes.shape(), {2}), axis_range(0, rank));
  const Value shift = iota(bytes.graph(), twice.type(), rank) * 4;
  const Value halves = type == U8 ? (twice >> shift) & 15 : bitcast(twice << (4 - shift), I8) >> 4;
  return regroup(halves, rank - 1, rank + 1, {2 * bytes.extent(rank - 1)});
}

Value pack_nibbles(Value numbers) {
  const int last = numbers.rank() - 1;
  const Size count = ceil_div(numbers.extent(last), 2);
  const Value all = with_length(bitcast(numbers, U8), last, 2 * count);
  return (slice_axis(all, last, 0, count, 2) & 15) | (slice_axis(all, last, 1, count, 2) << 4);
}

Value centred(Value steps, Value zero) {
  const Value wide = convert(steps, I32);
  return zero ? wide - convert(zero, I32) : wide;
}

Value dequantize(Value steps, Value zero, Value scale) {
  steps = mark_as_steps(steps);
  const Value factor = widened(scale);
  const ElementType type = factor.element();
  if (zero && is_float(zero.element())) return (convert(steps, type) - convert(zero, type)) * factor;
  return convert(centred(steps, zero), type) * factor;
}

Value quantize(Value scaled, Value zero, ElementType type) {
  const Value whole = widened(unary(UnaryOp::RoundEven, scaled));
  return mark_as_steps(convert(zero ? whole + convert(zero, whole.element()) : whole, type));
}

Value clamp_steps(Value steps, int64_t low, int64_t high) {
  const ElementType type = steps.element();
  const int bits = std::min(bit_width(type) - (is_signed(type) ? 1 : 0), 62);
  const int64_t most = (int64_t{1} << bits) - 1;
  if (low > (is_signed(type) ? -most - 1 : 0)) steps = maximum(steps, integer(steps.graph(), type, low));
  return high < most ? minimum(steps, integer(steps.graph(), type, high)) : steps;
}

Value mark_as_steps(Value x) {
  return composite("steps", {}, {x}, [](const Values& same) { return same; })[0];
}

bool is_marked_as_steps(const Node& node) {
  return node.as<Composite>() && node.as<Composite>()->name == "steps";
}

Value fitted(Value parameter, const std::vector<Shape>& shapes, std::string_view name,
             std::string_view purpose) {
  const auto may_equal = [](const Size& a, const Size& b) { return equals(a, b) != 0; };
  for (const Shape& shape : shapes) {
    if (std::ranges::equal(parameter.shape(), shape, may_equal))
      return reshape(with_shape(parameter, shape), shapes[0]);
  }
  fail("{} is {}, but must have the shape {} for {}; quantise the model again", name,
       to_string(parameter.type()), to_string(shapes[0]), purpose);
}

Value repeat_blocks(Value parameter, int axis, const Size& block, const Size& extent) {
  return slice_axis(repeat_each(parameter, axis, block), axis, 0, extent);
}

}  // namespace ferrule::library
