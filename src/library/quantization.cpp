#include "library/quantization.hpp"

#include "library/indexing.hpp"
#include "library/precision.hpp"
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
  const Value factor = widened(scale);
  const ElementType type = factor.element();
  if (zero && is_float(zero.element())) return (convert(steps, type) - convert(zero, type)) * factor;
  return convert(centred(steps, zero), type) * factor;
}

Value quantize(Value scaled, Value zero, ElementType type) {
  const Value whole = widened(unary(UnaryOp::RoundEven, scaled));
  return convert(zero ? whole + convert(zero, whole.element()) : whole, type);
}

}  // namespace ferrule::library
