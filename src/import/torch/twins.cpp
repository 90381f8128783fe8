#include "import/torch/twins.hpp"

#include <utility>

#include "ir/builder.hpp"
#include "support/utility.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

/// Each axis that is not 1 must step over the next such, unless `may_break` allows otherwise after that many
/// elements. If `is_dense`, the last such has a stride of 1.
Size steps_evenly(const Shape& shape, const TensorMeta& meta, const SizeLookup& symbols,
                  const std::function<Size(const Size&)>& may_break, bool is_dense) {
  if (is_static(shape) || meta.strides.size() != shape.size()) return 0;
  Shape strides;
  for (const Extent& stride : meta.strides) {
    const auto size = stride.expression.empty() ? stride.example : parse_size(stride.expression, symbols);
    if (!size) return 0;
    strides.push_back(*size);
  }
  Size holds = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    Size is_excused = max(equals(shape[i], 1), may_break(element_count(subrange(shape, 0, i + 1))));
    for (size_t next = i + 1; next < shape.size(); ++next) {
      const Size is_one = equals(shape[next], 1);
      holds = min(holds, max(max(is_excused, is_one), equals(strides[i], shape[next] * strides[next])));
      is_excused = max(is_excused, 1 - is_one);
    }
    if (is_dense) holds = min(holds, max(is_excused, equals(strides[i], 1)));
  }
  return holds;
}

}  // namespace

Size can_be_viewed_as(const Shape& shape, const TensorMeta& meta, const Shape& wanted,
                      const SizeLookup& symbols) {
  const auto ends_an_axis = [&](const Size& count) {
    Size holds = 0;
    for (size_t k = 1; k < wanted.size(); ++k)
      holds = max(holds, equals(count, element_count(subrange(wanted, 0, k))));
    return holds;
  };
  return steps_evenly(shape, meta, symbols, ends_an_axis, false);
}

Size lies_contiguous(const Shape& shape, const TensorMeta& meta, const SizeLookup& symbols) {
  return steps_evenly(shape, meta, symbols, [](const Size&) { return Size(0); }, true);
}

Handle Twins::copy(const Handle& source, Value elements, const Size& is_view) {
  Handle result(elements);
  if (is_view != 0 && source.can_be_written())
    pairs_.push_back({{source, result}, {source.stored(), elements}, is_view});
  return result;
}

/// Each copy has one source, so no change comes round again.
void Twins::settle() {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (auto& [handles, seen, is_view] : pairs_) {
      const int from = handles[0].stored() != seen[0] ? 0 : 1;
      if (handles[from].stored() == seen[from]) continue;
      const Value old = handles[1 - from].read();
      const Value holds = convert(size_value(old.graph(), is_view), ElementType::Bool);
      handles[1 - from].mirror(select(holds, reshape(handles[from].read(), old.shape()), old));
      seen = {handles[0].stored(), handles[1].stored()};
      has_changed = true;
    }
  }
}

}  // namespace ferrule::import::torch
