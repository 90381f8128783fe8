// Packs a separate weight when it is loaded, as plan/packing.cpp does a constant.
#include "lower/cpu/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {

void emit(Elements& elements, const plan::Kernel& /*kernel*/, const plan::PackingLoops& loops) {
  constexpr int kSource = 0;
  constexpr int kDestination = 1;
  Frame& frame = elements.frame();
  const plan::Packing& packing = loops.packing;
  const size_t panel_rank = packing.panels.size();
  const Dims axes = joined(packing.panels, packing.terms);
  const int64_t inner = packing.terms.back();
  const Place panels = Place::dense(0, ir::to_shape(packing.panels));
  const Place outer_terms =
      Place::dense(0, ir::to_shape(subrange(packing.terms, 0, packing.terms.size() - 1)));
  const Place operand{kSource, 0, ir::to_shape(packing.strides)};
  for (const bool is_last : {false, true}) {
    const plan::Packing::Width width = packing.width(is_last);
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
      frame.store(kDestination, to, packing.type, frame.load(kSource, from, packing.type));
    });
  }
}

}  // namespace ferrule::lower::cpu
