#include "lower/cpu/product/panel.hpp"

#include <bit>

#include "ir/residents.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Packing at run time repays itself when each vector is then used by more rows than this.
constexpr int kRowsThatRepayPacking = 24;
/// Columns a multiple of this apart would compete for the same cache sets.
constexpr int64_t kAliasingBytes = 2048;

bool is_at_most_one(std::optional<int64_t> stride) { return stride && *stride <= 1; }

}  // namespace

Panel::Panel(const Contraction& product, const Tiling& tiling) : product_(product), tiling_(tiling) {
  if (pack_constant()) return;
  const double reuse = typical(product.row_count());
  is_contiguous_ = is_at_most_one(product.stride(product.panel, product.across));
  is_usable_ = is_contiguous_ || reuse >= 4;
  const bool cached = typical(product.length * product.across.extent) * byte_width(product.type) * 2 <=
                      static_cast<double>(product.target.l1_bytes);
  needs_packing_ = !is_contiguous_ || (reuse > kRowsThatRepayPacking && !cached);
}

Column Panel::column(int64_t number) const {
  return {number, product_.lanes_of(number), product_.column_count() == number + 1 ? fold_ : 1};
}

Size Panel::column_stride() const {
  Size elements = product_.length * product_.lanes;
  if (product_.column_count() == 1) {
    const Size& inner = product_.summed.back().extent;
    return floor_div(elements, inner) * ceil_div(inner, fold_) * fold_;
  }
  const bool aliases =
      elements.is_constant() && elements.constant() * byte_width(product_.type) % kAliasingBytes == 0;
  return aliases ? elements + product_.lanes : elements;
}

bool Panel::pack_constant() {
  const Contraction& p = product_;
  const ir::Value panel = p.node.operands[p.panel];
  const LoopAxes axes = joined(joined(p.panel_outer, p.summed), {p.across});
  if (!is_known_beforehand(panel) || !is_static(extents_of(axes))) return false;
  Size rest = Place::dense(0, panel.shape()).address(p.operand_index(p.panel, p.domain.index()));
  Dims strides;
  for (const LoopAxis& axis : axes) {
    const std::optional<Size> stride = rest.slope(axis.variable);
    if (!stride || !stride->is_constant()) return false;
    strides.push_back(stride->constant());
    rest -= *stride * axis.variable;
  }
  if (rest != 0) return false;

  const int64_t columns = p.column_count().constant();
  const int64_t inner = p.summed.back().extent.constant();
  if (is_float(p.type) && !p.target.is_reproducible && p.stride(1 - p.panel, p.summed.back()) == 1) {
    const auto most =
        static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(inner / 4, 1, 64))));
    fold_ = std::min(p.widest_lanes / p.lanes_of(columns - 1).count, most);
  }
  const Lanes last = p.lanes_of(columns - 1);
  const Packing packing{panel.element(),
                        p.type,
                        ir::to_dims(extents_of(p.panel_outer)),
                        ir::to_dims(extents_of(p.summed)),
                        strides,
                        columns,
                        column_stride().constant(),
                        p.lanes,
                        last.count,
                        last.active,
                        fold_};
  Buffers& buffers = p.elements.context().buffers;
  const auto* known = panel.as<ir::Constant>();
  constant_ =
      known ? buffers.constant(lower::pack(packing, known->value))
            : buffers.prepared({panel.as<ir::Weight>()->name, packing}, packing.count() * byte_width(p.type));
  return true;
}

Size Panel::constant_address(const Point& term, const Column& column) const {
  const Contraction& p = product_;
  const LoopAxis& inner = p.summed.back();
  const Size vector =
      flat_position(subrange(p.summed, 0, p.summed.size() - 1), term) * ceil_div(inner.extent, column.fold) +
      floor_div(term.values.at(inner.variable.name()), column.fold);
  return column_start(term, column.number) + vector * column.vector_lanes();
}

Size Panel::column_start(const Point& base, const Size& column) const {
  return (flat_position(product_.panel_outer, base) * product_.column_count() + column) * column_stride();
}

Size Panel::packed_address(const Point& term, const Size& column) const {
  const Size position = flat_position(product_.summed, term) - packed_->first_term;
  return (position * packed_->width + column - packed_->first_column) * product_.lanes;
}

void Panel::pack(const Point& base, const Columns& columns, const Block& block) {
  const Contraction& p = product_;
  const Size inner_terms = element_count(extents_of(subrange(p.summed, 1)));
  if (!buffer_) {
    // A transposed square may run over the end.
    const Size terms = (tiling_.block > 0 ? tiling_.block * inner_terms : p.length) + p.lanes;
    const int64_t width = p.down.extent.bounds().low > 1 ? tiling_.width : kMostColumns;
    buffer_ =
        p.elements.context().buffers.temporary(upper_bound(terms) * width * p.lanes * byte_width(p.type));
  }
  packed_ = {columns[0].number, block.first * inner_terms, static_cast<int>(columns.size())};
  if (!is_contiguous_ && columns[0].lanes.count >= 4 && p.stride(p.panel, p.summed.back()) == 1 &&
      2 * typical(p.summed.back().extent) >= p.lanes) {
    // The columns of a group are equally wide.
    p.frame.loop(std::ssize(columns), [&](const Size& i) {
      pack_transposed(base, {columns[0].number + i, columns[0].lanes}, block);
    });
    return;
  }
  p.for_each_term(base, block, {}, [&](const std::vector<Point>& terms) {
    for (const Column& column : columns) {
      const Lanes whole = Lanes::first(column.lanes.count, column.lanes.count);
      p.frame.store(*buffer_, packed_address(terms[0], column.number) + whole.variable, p.type,
                    p.panel_element(p.at_column(terms[0], column), column.lanes), whole);
    }
  });
}

/// Loads along the sum and turns each square over. Lanes past the panel's edge repeat its last.
void Panel::pack_transposed(const Point& base, const Column& column, const Block& block) {
  const Contraction& p = product_;
  const int count = column.lanes.count;
  const LoopAxis& inner = p.summed.back();
  const Lanes whole = Lanes::first(count, count);
  const Size last = p.across.extent - 1;
  p.for_each_term(base, block, {.lanes = count}, [&](const std::vector<Point>& terms) {
    const Point& term = terms[0];
    const Regs vectors = transposed(map_each(ir::axis_range(0, count), [&](int lane) {
      return p.panel_element(term.with(p.across, min(column.number * p.lanes + lane, last)), term.lanes);
    }));
    const Size first = term.values.at(inner.variable.name()) - term.lanes.variable;
    for (int i = 0; i < term.lanes.active; ++i) {
      p.frame.store(*buffer_, packed_address(term.with(inner, first + i), column.number) + whole.variable,
                    p.type, vectors[i], whole);
    }
  });
}

Reg Panel::vector(const Point& term, const Column& column) const {
  const Contraction& p = product_;
  if (!constant_ && !packed_) return p.panel_element(p.at_column(term, column), column.lanes);
  const Lanes whole = Lanes::first(column.vector_lanes(), column.vector_lanes());
  const Size address = constant_ ? constant_address(term, column) : packed_address(term, column.number);
  return p.frame.load(constant_ ? *constant_ : *buffer_, address + whole.variable, p.type, whole, {}, false);
}

void Panel::prefetch(const Size& address) const {
  Frame& frame = product_.frame;

  frame.builder().effect(loop::Opcode::Prefetch, {},
                         {frame.pointer(*constant_), frame.evaluate(address * byte_width(product_.type))});
}

}  // namespace ferrule::lower
