#include "lower/cpu/product/panel.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::cpu {

Size Panel::vector_number(const Iteration& term, int fold) const {
  const LoopAxis& inner = p_.summed.back();
  return term.position(subrange(p_.summed, 0, p_.summed.size() - 1)) * ceil_div(inner.extent, fold) +
         floor_div(term.at(inner), fold);
}

Size Panel::column_start(const Iteration& base, const Size& column) const {
  return (base.position(p_.panels.outer) * p_.column_count() + column) * p_.packing->column_stride;
}

Size Panel::copied_address(const Iteration& term, const Size& column) const {
  const Size position = vector_number(term, p_.fold()) - copied_->first_vector;
  return (position * copied_->width + column - copied_->first_column) * p_.lanes * p_.fold();
}

void Panel::copy(const Iteration& base, const Columns& columns, const TermRange& block) {
  if (columns[0].fold != p_.fold()) return;
  copied_ = {columns[0].number, floor_div(block.first * p_.inner_terms(), p_.fold()),
             static_cast<int>(columns.size())};
  if (p_.copies_transposed(columns[0].lanes.count)) {
    // The columns of a group are equally wide.
    product_.frame.loop(std::ssize(columns), [&](const Size& i) {
      copy_transposed(base, {columns[0].number + i, columns[0].lanes}, block);
    });
    return;
  }
  const Size& inner = p_.summed.back().extent;
  const bool is_short = p_.summed.size() > 1 && inner.is_constant() && inner.constant() <= p_.unrolled_terms;
  const Nest nest{.lanes = p_.fold(), .interleave = is_short ? static_cast<int>(inner.constant()) : 1};
  product_.for_each_term(base, block, nest, [&](const Iterations& iterations) {
    for (const Iteration& terms : iterations) {
      for (const Column& column : columns) {
        const Lanes whole = Lanes::first(column.vector_lanes(), column.vector_lanes());
        product_.frame.store(p_.copy_argument,
                             copied_address(product_.first_of(terms), column.number) + whole.variable,
                             p_.panel_type(), from_source(terms, column), whole);
      }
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
      product_.frame.store(p_.copy_argument,
                           copied_address(term.with(inner, first + i), column.number) + whole.variable,
                           p_.type, convert(vectors[i], p_.type), whole);
    }
  });
}

Reg Panel::from_source(const Iteration& terms, const Column& column) const {
  const Iteration first = product_.first_of(terms);
  const auto element = [&](const Iteration& at, const Lanes& lanes) {
    return convert(product_.panel_element(product_.at_column(at, column), lanes), p_.panel_type());
  };
  const Lanes whole = Lanes::first(column.vector_lanes(), column.vector_lanes());
  if (p_.packing) {
    const Size address = column_start(first, column.number) + vector_number(first, column.fold) * whole.count;
    return convert(product_.frame.load(p_.panel_argument, address + whole.variable, p_.packing->type, whole),
                   p_.panel_type());
  }
  if (column.fold == 1) return element(first, column.lanes);
  if (column.lanes.count == 1) return splat(element(terms, terms.lanes), column.fold);
  const LoopAxis& inner = p_.summed.back();
  if (p_.lies_folded) {
    const Iteration at =
        first.with(inner, floor_mod(whole.variable, column.fold))
            .with(p_.across, column.number * p_.lanes + floor_div(whole.variable, column.fold));
    return splat(convert(product_.panel_element(at, whole), p_.panel_type()), whole.count);
  }
  // Past the end of the sum, the last term stands in; the rows have zeros there.
  return interleaved(map_each(ir::axis_range(0, column.fold), [&](int i) {
    const Size term = first.at(inner) + std::min(i, terms.lanes.active - 1);
    return splat(
        element(first.with(inner, terms.lanes.mask ? min(term, inner.extent - 1) : term), column.lanes),
        column.lanes.count);
  }));
}

Reg Panel::vector(const Iteration& terms, const Column& column) const {
  if (!copied_) return from_source(terms, column);
  const Lanes whole = Lanes::first(column.vector_lanes(), column.vector_lanes());
  return product_.frame.load(p_.copy_argument,
                             copied_address(product_.first_of(terms), column.number) + whole.variable,
                             p_.panel_type(), whole);
}

void Panel::prefetch(const Size& address) const {
  Frame& frame = product_.frame;
  frame.builder().effect(
      loop::Opcode::Prefetch, {},
      {frame.pointer(p_.panel_argument), frame.evaluate(address * byte_width(p_.packing->type))});
}

}  // namespace ferrule::lower::cpu
