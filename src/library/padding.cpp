#include "library/padding.hpp"

#include "ir/builder.hpp"

namespace ferrule::library {
namespace {

using ir::Size;
using ir::Value;

Value wrapped(Value position, const Size& period) {
  const Value divisor = size_value(position.graph(), period);
  return (position % divisor + divisor) % divisor;
}

Value source_index(Value position, const Size& extent, Extension extension) {
  if (extension == Extension::Edge) return position;  // `take` clamps.
  if (extension == Extension::Wrap) return wrapped(position, extent);
  const Size period = max(2 * extent - 2, 1);
  const Value phase = wrapped(position, period);
  return minimum(phase, size_value(position.graph(), period) - phase);
}

}  // namespace

Value extend(Value x, const ir::Shape& low, const ir::Shape& high, Extension extension) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size before = max(low[axis], 0);
    const Size after = max(high[axis], 0);
    const Size kept = x.extent(axis) + min(low[axis], 0) + min(high[axis], 0);
    x = slice_axis(x, axis, -min(low[axis], 0), kept);
    if (before == 0 && after == 0) continue;
    const Value index = iota(x.graph(), {ElementType::I64, {before + kept + after}}, 0);
    x = take(x, axis, source_index(index - size_value(x.graph(), before), kept, extension));
  }
  return x;
}

}  // namespace ferrule::library
