#include "lower/packing.hpp"

#include "lower/frame.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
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

void copy_element(const Tensor& source, int64_t from, Tensor& packed, int64_t to) {
  const int64_t width = byte_width(packed.type());
  if (source.type() != packed.type()) {
    packed.set_double(to, source.double_at(from));
  } else if (width == 4) {  // With a constant length, the copy is no call.
    std::memcpy(packed.mutable_data() + to * 4, source.data() + from * 4, 4);
  } else {
    std::memcpy(packed.mutable_data() + to * width, source.data() + from * width, width);
  }
}

struct Width {
  int lanes;
  int active;
  int fold;
};

Width width_of(const Packing& packing, bool is_last_column) {
  return is_last_column ? Width{packing.last_lanes, packing.last_active, packing.last_fold}
                        : Width{packing.lanes, packing.lanes, 1};
}

}  // namespace

Tensor pack(const Packing& packing, const Tensor& source) {
  const Dims panels = offsets_of(packing.panels, packing.strides);
  const Dims terms = offsets_of(packing.terms, subrange(packing.strides, packing.panels.size()));
  const int64_t inner = packing.terms.back();
  const int64_t across = packing.strides.back();
  Tensor packed(packing.to, {packing.count()});
  for (int64_t line = 0; line < std::ssize(panels) * packing.columns; ++line) {
    const int64_t column = line % packing.columns;
    const Width width = width_of(packing, column + 1 == packing.columns);
    const int64_t first = panels[line / packing.columns] + column * packing.lanes * across;
    for (int64_t term = 0; term < std::ssize(terms); ++term) {
      const int64_t vector = term / inner * ceil_div(inner, width.fold) + term % inner / width.fold;
      const int64_t to =
          line * packing.column_stride + vector * width.lanes * width.fold + term % inner % width.fold;
      for (int64_t lane = 0; lane < width.active; ++lane)
        copy_element(source, first + terms[term] + lane * across, packed, to + lane * width.fold);
    }
  }
  return packed;
}

void emit_packing(Frame& frame, const Packing& packing, int source, int destination) {
  const size_t panel_rank = packing.panels.size();
  const Dims axes = joined(packing.panels, packing.terms);
  const int64_t inner = packing.terms.back();
  const Place panels = Place::dense(0, ir::to_shape(packing.panels));
  const Place outer_terms =
      Place::dense(0, ir::to_shape(subrange(packing.terms, 0, packing.terms.size() - 1)));
  const Place operand{source, 0, ir::to_shape(packing.strides)};
  for (const bool is_last : {false, true}) {
    const Width width = width_of(packing, is_last);
    const Dims turns = joined(joined({is_last ? 1 : packing.columns - 1}, axes), {width.active});
    frame.shared_loop(ir::to_shape(turns), [&](const Index& turn) {
      const Size column = is_last ? Size(packing.columns - 1) : turn[0];
      const Index index = subrange(turn, 1, turn.size() - 1);
      const Size line = panels.address(subrange(index, 0, panel_rank)) * packing.columns + column;
      const Size vector = outer_terms.address(subrange(index, panel_rank, index.size() - 1)) *
                              ferrule::ceil_div(inner, width.fold) +
                          floor_div(index.back(), width.fold);
      const Size to = line * packing.column_stride + (vector * width.lanes + turn.back()) * width.fold +
                      floor_mod(index.back(), width.fold);
      const Size from = operand.address(joined(index, {column * packing.lanes + turn.back()}));
      const Reg element = frame.load(source, from, packing.from, {}, {}, false);
      frame.store(destination, to, packing.to, convert_element(element, packing.to), {});
    });
  }
}

}  // namespace ferrule::lower
