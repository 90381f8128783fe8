#include "lower/cpu/product/panel.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::cpu {

Size Panel::packed_address(const Iteration& term, const Column& column) const {
  const LoopAxis& inner = p_.summed.back();
  const Size vector =
      term.position(subrange(p_.summed, 0, p_.summed.size() - 1)) * ceil_div(inner.extent, column.fold) +
      floor_div(term.at(inner), column.fold);
  return column_start(term, column.number) + vector * column.vector_lanes();
}

Size Panel::column_start(const Iteration& base, const Size& column) const {
  return (base.position(p_.panels.outer) * p_.column_count() + column) * p_.packing->column_stride;
}

Size Panel::copied_address(const Iteration& term, const Size& column) const {
  const Size position = term.position(p_.summed) - copied_->first_term;
  return (position * copied_->width + column - copied_->first_column) * p_.lanes;
}

void Panel::copy(const Iteration& base, const Columns& columns, const TermRange& block) {
  copied_ = {columns[0].number, block.first * product_.inner_terms(), static_cast<int>(columns.size())};
  if (p_.copies_transposed(columns[0].lanes.count)) {
    // The columns of a group are equally wide.
    product_.frame.loop(std::ssize(columns), [&](const Size& i) {
      copy_transposed(base, {columns[0].number + i, columns[0].lanes}, block);
    });
    return;
  }
  product_.for_each_term(base, block, {}, [&](const Iterations& terms) {
    for (const Column& column : columns) {
      const Lanes whole = Lanes::first(column.lanes.count, column.lanes.count);
      product_.frame.store(p_.panel_argument, copied_address(terms[0], column.number) + whole.variable,
                           p_.type,
                           product_.panel_element(product_.at_column(terms[0], column), column.lanes), whole);
    }
  });
}

/// Loads along the sum and turns each square over. Lanes past the panel's edge repeat its last.
void Panel::copy_transposed(const Iteration& base, const Column& column, const TermRange& block) {
  const int count = column.lanes.count;
  const LoopAxis& inner = p_.summed.back();
  const Lanes whole = Lanes::first(count, count);
  const Size last = p_.across.extent - 1;
  product_.for_each_term(base, block, {.lanes = count}, [&](const Iterations& terms) {
    const Iteration& term = terms[0];
    const Regs vectors = transposed(map_each(ir::axis_range(0, count), [&](int lane) {
      return product_.panel_element(term.with(p_.across, min(column.number * p_.lanes + lane, last)),
                                    term.lanes);
    }));
    const Size first = term.at(inner) - term.lanes.variable;
    for (int i = 0; i < term.lanes.active; ++i) {
      product_.frame.store(p_.panel_argument,
                           copied_address(term.with(inner, first + i), column.number) + whole.variable,
                           p_.type, vectors[i], whole);
    }
  });
}

Reg Panel::vector(const Iteration& term, const Column& column) const {
  if (!p_.packing && !copied_) return product_.panel_element(product_.at_column(term, column), column.lanes);
  const Lanes whole = Lanes::first(column.vector_lanes(), column.vector_lanes());
  const Size address = p_.packing ? packed_address(term, column) : copied_address(term, column.number);
  return product_.frame.load(p_.panel_argument, address + whole.variable, p_.type, whole);
}

void Panel::prefetch(const Size& address) const {
  Frame& frame = product_.frame;
  frame.builder().effect(loop::Opcode::Prefetch, {},
                         {frame.pointer(p_.panel_argument), frame.evaluate(address * byte_width(p_.type))});
}

}  // namespace ferrule::lower::cpu
