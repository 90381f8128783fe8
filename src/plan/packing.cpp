#include "plan/packing.hpp"

#include <cstring>

#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

/// Each offset `sum(i*strides)`, for `i` below `extents`, in row-major order.
Dims offsets_of(const Dims& extents, const Dims& strides) {
  Dims offsets{0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Dims finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < extents[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

template <class Bits>
Tensor pack_as(const Packing& packing, const Tensor& source) {
  const Dims panels = offsets_of(packing.panels, packing.strides);
  const Dims terms = offsets_of(packing.terms, subrange(packing.strides, packing.panels.size()));
  const int64_t inner = packing.terms.back();
  const int64_t across = packing.strides.back();
  Tensor packed(packing.type, {packing.count()});
  for (int64_t line = 0; line < std::ssize(panels) * packing.columns; ++line) {
    const int64_t column = line % packing.columns;
    const Packing::Width width = packing.width(column + 1 == packing.columns);
    const int64_t first = panels[line / packing.columns] + column * packing.lanes * across;
    for (int64_t term = 0; term < std::ssize(terms); ++term) {
      const int64_t vector = term / inner * ceil_div(inner, width.fold) + term % inner / width.fold;
      const int64_t to =
          line * packing.column_stride + vector * width.lanes * width.fold + term % inner % width.fold;
      for (int64_t lane = 0; lane < width.active; ++lane)
        packed.store(to + lane * width.fold, source.load<Bits>(first + terms[term] + lane * across));
    }
  }
  return packed;
}

}  // namespace

Tensor pack(const Packing& packing, const Tensor& source) {
  switch (byte_width(packing.type)) {
    case 1: return pack_as<uint8_t>(packing, source);
    case 2: return pack_as<uint16_t>(packing, source);
    case 4: return pack_as<uint32_t>(packing, source);
    default: return pack_as<uint64_t>(packing, source);
  }
}

}  // namespace ferrule::plan
