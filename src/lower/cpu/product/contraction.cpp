#include "lower/cpu/product/contraction.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::cpu {

Reg Contraction::operand(int position, const Iteration& at, const Lanes& lanes) const {
  const ir::Node& node = *kernel.work.anchors[0];
  const Index index = index_at(kernel, at);
  const int rank = node.types[0].rank();
  return elements.at(node.operands[position],
                     plan::term_index(node, position, subrange(index, 0, rank), subrange(index, rank)),
                     lanes);
}

Index Contraction::result_index(const Iteration& at) const {
  return subrange(index_at(kernel, at), 0, kernel.work.anchors[0]->types[0].rank());
}

Column Contraction::column(int64_t number) const {
  const auto [lanes, active, fold] = loops.column_width(number);
  return {number, Lanes::first(active, lanes), fold};
}

Iteration Contraction::at_column(const Iteration& at, const Column& column) const {
  return at.with(loops.across, column.number * loops.lanes + column.lanes.variable);
}

Iteration Contraction::first_of(const Iteration& terms) const {
  const LoopAxis& inner = loops.summed.back();
  return terms.with(inner, terms.at(inner) - terms.lanes.variable);
}

void Contraction::for_each_term(const Iteration& base, const TermRange& block, Nest nest,
                                const std::function<void(const Iterations&)>& body) const {
  nest.outer = loops.summed;
  nest.outer[0].extent = block.extent;
  nest.inner = nest.outer.back();
  nest.outer.pop_back();
  nest.narrow_tail = false;
  const auto moved_on = [&](Iterations terms) {
    for (Iteration& term : terms) term.values.at(loops.summed[0].variable.name()) += block.first;
    body(terms);
  };
  sweep(frame, nest, base, moved_on, false);
}

}  // namespace ferrule::lower::cpu
