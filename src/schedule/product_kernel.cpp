// The one contraction generator, for products and convolutions alike.
//
// Vectors run along the result's last axis. The operand that has that axis is the *panel*; the other gives
// one scalar for each *row* of a tile. A tile keeps rows x columns vectors of accumulators in registers for
// the whole sum, then computes the outputs from them. A packed panel lies column by column, each column one
// vector wide and as long as the sum, so every tile shape reads the same packing, front to back.
#include "schedule/kernels.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

constexpr int kBatch = 0;
constexpr int kLeft = 1;
constexpr int kRight = 2;
constexpr int kSummed = 3;

/// Two multiply-add units with a latency of four are kept busy by eight independent sums.
constexpr int kIndependentSums = 8;
/// More streams than this outrun the prefetchers and the cache's ways.
constexpr int kMostColumns = 9;
/// Packing at run time repays itself when each vector is then used by more rows than this.
constexpr int kRowsThatRepayPacking = 24;
/// Columns a multiple of this apart would compete for the same cache sets.
constexpr int64_t kAliasingBytes = 2048;
/// Past this many instructions, the outputs of a tile's rows are computed in a loop.
constexpr int kUnrolledEpilogue = 300;

/// One vector's width of the result.
struct Column {
  Size number;
  Lanes lanes;
};

/// Calls `visit` with each offset `sum(i*strides)`, for `i` below `extents`, in row-major order.
void for_each_offset(const Dims& extents, const Dims& strides, int64_t base,
                     const std::function<void(int64_t)>& visit, size_t axis = 0) {
  if (axis == extents.size()) {
    visit(base);
    return;
  }
  for (int64_t i = 0; i < extents[axis]; ++i)
    for_each_offset(extents, strides, base + i * strides[axis], visit, axis + 1);
}

ir::Shape extents_of(const LoopAxes& axes) {
  return map_each(axes, [](const LoopAxis& axis) { return axis.extent; });
}

Size flat_position(const LoopAxes& axes, const Point& point) {
  return Place::dense(0, extents_of(axes)).address(map_each(axes, [&](const LoopAxis& axis) {
    return point.values.at(axis.variable.name());
  }));
}

std::vector<int> groups_of(const ir::Node& node) {
  const ir::Dot& op = *node.as<ir::Dot>();
  const size_t shared = op.left_batch.size() + op.left_contracted.size();
  return joined(
      joined(std::vector(op.left_batch.size(), kBatch), std::vector(node.operands[0].rank() - shared, kLeft)),
      joined(std::vector(node.operands[1].rank() - shared, kRight),
             std::vector(op.left_contracted.size(), kSummed)));
}

class Product {
 public:
  Product(Elements& elements, const ir::Node& node, const Outputs& outputs, const std::optional<Rows>& rows)
      : elements_(elements),
        frame_(elements.frame()),
        target_(elements.context().target),
        node_(node),
        outputs_(outputs),
        type_(register_type(node.types[0].element)),
        domain_(elements, joined(node.types[0].shape, reduced_extents(node)), groups_of(node), rows,
                [&](Elements& sampled, const Index& index) {
                  const Reg left = operand(sampled, 0, index, {});
                  finish(sampled, {{element_index(index), {}}}, {left * operand(sampled, 1, index, {})});
                }),
        summed_(domain_.axes_of(kSummed)),
        length_(element_count(extents_of(summed_))) {}

  /// False if register tiles do not suit this product.
  bool plan(const std::optional<Rows>& rows) {
    const int panel_group = domain_.axes_of(kRight).empty() ? kLeft : kRight;
    panel_ = panel_group == kLeft ? 0 : 1;
    LoopAxes own = domain_.axes_of(panel_group);
    if (own.empty() || length_ == 0 || (rows && panel_group == kLeft)) return false;
    across_ = own.back();
    own.pop_back();
    panel_outer_ = joined(domain_.axes_of(kBatch), own);
    if (panel_group == kRight) row_outer_ = domain_.axes_of(kLeft);
    down_ = {frame_.fresh_variable(0), 1, kLeft};
    if (!row_outer_.empty()) {
      down_ = row_outer_.back();
      row_outer_.pop_back();
    }
    lanes_ = lanes_for(across_.extent.bounds().high, target_.vector_bytes / std::max(byte_width(type_), 4));
    if (typical(across_.extent) < 4 && typical(length_) >= 16) return false;
    if (pack_constant()) return true;

    const double reuse = typical(element_count(extents_of(row_outer_)) * down_.extent);
    const bool contiguous = is_panel_contiguous();
    if (!contiguous && reuse < 4) return false;
    const bool cached =
        typical(length_ * across_.extent) * byte_width(type_) * 2 <= static_cast<double>(target_.l1_bytes);
    packs_at_run_time_ = !contiguous || (reuse > kRowsThatRepayPacking && !cached);
    if (packs_at_run_time_)
      packed_ = elements_.context().buffers.temporary(panel_elements() * byte_width(type_));
    return true;
  }

  void emit() {
    sweep(
        frame_, {panel_outer_}, {},
        [&](const std::vector<Point>& points) {
          if (packs_at_run_time_) pack_panel(points[0]);
          const int most = main_tile_rows();
          Size done = 0;
          for (const int count : row_counts(most)) {
            const Size tiles = floor_div(down_.extent - done, count);
            if (tiles != 0) emit_rows(points[0], done, tiles, count);
            done += tiles * count;
          }
        },
        false);
  }

 private:
  Index element_index(const Index& index) const { return subrange(index, 0, node_.types[0].rank()); }

  Index operand_index(int position, const Index& index) const {
    return term_index(node_, position, element_index(index), subrange(index, node_.types[0].rank()));
  }

  Reg operand(Elements& elements, int position, const Index& index, const Lanes& lanes) const {
    return elements.at(node_.operands[position], operand_index(position, index), lanes);
  }

  void finish(Elements& elements, const std::vector<Site>& sites, const Regs& sums) const {
    for (int i = 0; i < sites.size(); ++i) {
      elements.assume(node_.result(), sites[i].index, sites[i].lanes,
                      round_to(sums[i], node_.types[0].element));
    }
    store_sites(elements, outputs_, sites);
  }

  bool is_panel_contiguous() const {
    Survey survey;
    Frame scratch(&frame_);
    Elements sampled(elements_.context(), scratch, &survey);
    operand(sampled, panel_, domain_.index(), {});
    const auto plain = [&](const Size& address) {
      return address.slope(across_.variable) == 1 || address.slope(across_.variable) == 0;
    };
    return survey.scattered.empty() && std::ranges::all_of(survey.addresses, plain);
  }

  Size column_count() const { return ceil_div(across_.extent, lanes_); }
  Size panel_elements() const { return column_count() * column_stride(); }

  Size column_stride() const {
    const Size elements = length_ * lanes_;
    const bool aliases =
        elements.is_constant() && elements.constant() * byte_width(type_) % kAliasingBytes == 0;
    return aliases ? elements + lanes_ : elements;
  }

  /// The lanes of a column; the last one of a known width may be narrower than the others.
  Lanes static_lanes(int64_t column) const {
    const auto active =
        static_cast<int>(std::min<int64_t>(across_.extent.constant() - column * lanes_, lanes_));
    return Lanes::first(active, lanes_for(active, lanes_));
  }

  /// Packs the panel now, if it is a constant.
  bool pack_constant() {
    const ir::Value panel = node_.operands[panel_];
    const LoopAxes axes = joined(joined(panel_outer_, summed_), {across_});
    if (!panel.as<ir::Constant>() || !is_static(extents_of(axes))) return false;
    Size rest = Place::dense(0, panel.shape()).address(operand_index(panel_, domain_.index()));
    Dims strides;
    for (const LoopAxis& axis : axes) {
      const std::optional<Size> stride = rest.slope(axis.variable);
      if (!stride || !stride->is_constant()) return false;
      strides.push_back(stride->constant());
      rest -= *stride * axis.variable;
    }
    if (rest != 0) return false;

    const Tensor& source = panel.as<ir::Constant>()->value;
    const ir::Shape outer = extents_of(panel_outer_);
    Tensor packed(type_, {(element_count(outer) * panel_elements()).constant()});
    const int64_t width = byte_width(type_);
    int64_t column_start = 0;
    for_each_offset(ir::to_dims(outer), strides, 0, [&](int64_t panel_offset) {
      for (int64_t column = 0; column < column_count().constant(); ++column) {
        const Lanes lanes = static_lanes(column);
        int64_t to = column_start;
        const int64_t first = panel_offset + column * lanes_ * strides.back();
        for_each_offset(ir::to_dims(extents_of(summed_)), subrange(strides, outer.size()), first,
                        [&](int64_t from) {
                          for (int lane = 0; lane < lanes.active; ++lane, from += strides.back()) {
                            if (source.type() == type_) {
                              std::memcpy(packed.mutable_data() + (to + lane) * width,
                                          source.data() + from * width, width);
                            } else {
                              packed.set_double(to + lane, source.double_at(from));
                            }
                          }
                          to += lanes.count;
                        });
        column_start += column_stride().constant();
      }
    });
    packed_ = elements_.context().buffers.constant(packed);
    return true;
  }

  /// Where a column's vector for one term of the sum lies, and the lanes to move it with.
  std::pair<Size, Lanes> packed_vector(const Point& point, const Column& column) const {
    const Lanes whole = Lanes::first(column.lanes.count, column.lanes.count);
    const Size panel = packs_at_run_time_ ? 0 : flat_position(panel_outer_, point) * panel_elements();
    return {panel + column.number * column_stride() + flat_position(summed_, point) * whole.count +
                whole.variable,
            whole};
  }

  Point at_column(const Point& point, const Column& column) const {
    return point.with(across_, column.number * lanes_ + column.lanes.variable);
  }

  void pack_panel(const Point& base) {
    for_each_columns(main_tile_rows(), [&](const std::vector<Column>& columns) {
      sweep(frame_, {summed_}, base, [&](const std::vector<Point>& terms) {
        for (const Column& column : columns) {
          const Reg vector =
              operand(elements_, panel_, domain_.index(at_column(terms[0], column)), column.lanes);
          const auto [address, lanes] = packed_vector(terms[0], column);
          frame_.store(*packed_, address, type_, vector, lanes);
        }
      });
    });
  }

  /// Covers the result's last axis in groups of columns that fit beside `rows` rows, as equal as they can be.
  void for_each_columns(int rows, const std::function<void(const std::vector<Column>&)>& body) {
    const int most = columns_beside(rows);
    const Lanes whole = Lanes::first(lanes_, lanes_);
    const auto whole_groups = [&](const Size& first, const Size& groups, int count) {
      frame_.loop(
          groups,
          [&](const Size& group) {
            body(map_each(ir::axis_range(0, count),
                          [&](int i) { return Column{first + group * count + i, whole}; }));
          },
          false);
    };
    if (across_.extent.is_constant()) {
      int64_t total = column_count().constant();
      // Beside wider columns, a narrow one would need each row's scalar broadcast twice.
      if (rows > 1 && total > 1 && static_lanes(total - 1).count < lanes_) {
        --total;
        body({{total, static_lanes(total)}});
      }
      const int count = static_cast<int>(ferrule::ceil_div(total, ferrule::ceil_div(total, most)));
      const int64_t groups = across_.extent.constant() / (int64_t{count} * lanes_);
      whole_groups(0, groups, count);
      std::vector<Column> last;
      for (int64_t column = groups * count; column < total; ++column)
        last.push_back({column, static_lanes(column)});
      if (!last.empty()) body(last);
      return;
    }
    const int count = std::min(most, 4);
    const Size groups = floor_div(across_.extent, int64_t{count} * lanes_);
    whole_groups(0, groups, count);
    frame_.loop(
        column_count() - groups * count,
        [&](const Size& i) {
          Column column{groups * count + i, whole};
          const Reg left = frame_.evaluate(across_.extent - column.number * lanes_, {}, ElementType::I32);
          column.lanes.mask = frame_.builder().ramp({ElementType::I32, lanes_}) < left;
          body({column});
        },
        false);
  }

  /// How many columns fit beside this many rows: their accumulators, their vectors and one broadcast scalar.
  int columns_beside(int rows) const {
    if (rows == 1) return kMostColumns;
    return std::clamp((target_.vector_registers - 1) / (rows + 1), 1, kMostColumns);
  }

  /// The tile with the fewest loads for each multiply-add, given how its columns divide the width.
  int main_tile_rows() const {
    const auto columns = static_cast<int64_t>(typical(column_count()));
    int best = 1;
    double best_loads = 2;
    for (const int rows : {4, 6, 8, 12}) {
      const int64_t groups = ferrule::ceil_div(columns, columns_beside(rows));
      const double loads = static_cast<double>(groups * rows + columns) / static_cast<double>(rows * columns);
      if (loads < best_loads) std::tie(best, best_loads) = std::pair(rows, loads);
    }
    return best;
  }

  /// The heights of the tiles that cover the rows, tallest first.
  std::vector<int> row_counts(int most) const {
    if (!down_.extent.is_constant())
      return most > 4 ? std::vector{most, most == 6 ? 3 : 4, 1} : std::vector{most, 1};
    return {most, std::max(1, static_cast<int>(down_.extent.constant() % most))};
  }

  void emit_rows(const Point& base, const Size& first, const Size& tiles, int count) {
    const auto all_tiles = [&] {
      for_each_columns(count, [&](const std::vector<Column>& columns) {
        sweep(
            frame_, {row_outer_}, base,
            [&](const std::vector<Point>& points) {
              frame_.loop(
                  tiles,
                  [&](const Size& tile) { emit_tile(points[0], first + tile * count, count, columns); },
                  false);
            },
            false);
      });
    };
    if (tiles.is_constant()) {
      all_tiles();
    } else {
      frame_.builder().if_then(frame_.evaluate(tiles) > 0, all_tiles);
    }
  }

  void emit_tile(const Point& base, const Size& first_row, int rows, const std::vector<Column>& columns) {
    loop::Builder& b = frame_.builder();
    const int size = rows * static_cast<int>(columns.size());
    Nest terms{summed_};
    if (!summed_.empty()) {
      terms.inner = terms.outer.back();
      terms.outer.pop_back();
      // A small tile splits the sum into interleaved partial sums.
      terms.interleave = static_cast<int>(std::clamp<int64_t>(terms.inner->extent.bounds().high / 2, 1,
                                                              ferrule::ceil_div(kIndependentSums, size)));
    }
    Regs sums;
    for (int i = 0; i < size * terms.interleave; ++i) {
      sums.push_back(b.variable(b.number({type_, columns[i % columns.size()].lanes.count}, 0)));
    }
    sweep(
        frame_, terms, base,
        [&](const std::vector<Point>& points) {
          for (const Point& term : points) {
            const Regs vectors =
                map_each(columns, [&](const Column& column) { return panel_vector(term, column); });
            auto sum = sums.begin() + ptrdiff_t{size} * term.slot;
            for (int row = 0; row < rows; ++row) {
              const Reg scalar =
                  operand(elements_, 1 - panel_, domain_.index(term.with(down_, first_row + row)), {});
              for (const Reg vector : vectors) {
                b.set(*sum, fma(scalar, vector, b.get(*sum)));
                ++sum;
              }
            }
          }
        },
        false);
    Regs totals = map_each(sums, [&](Reg sum) { return b.get(sum); });
    for (int parts = terms.interleave; parts > 1; parts = (parts + 1) / 2) {
      for (int i = 0; i < parts / 2 * size; ++i) totals[i] = totals[i] + totals[(parts + 1) / 2 * size + i];
    }
    finish_tile(base, first_row, rows, columns, totals);
  }

  Reg panel_vector(const Point& term, const Column& column) {
    if (!packed_) return operand(elements_, panel_, domain_.index(at_column(term, column)), column.lanes);
    const auto [address, lanes] = packed_vector(term, column);
    return frame_.load(*packed_, address, type_, lanes, {}, false);
  }

  void finish_tile(const Point& base, const Size& first_row, int rows, const std::vector<Column>& columns,
                   const Regs& totals) {
    const auto count = std::ssize(columns);
    const auto finish_row = [&](const Size& row, const Regs& sums) {
      finish(elements_,
             map_each(columns,
                      [&](const Column& column) {
                        return Site{element_index(
                                        domain_.index(at_column(base.with(down_, first_row + row), column))),
                                    column.lanes};
                      }),
             sums);
    };
    if (rows == 1 || rows * count * domain_.survey().instructions <= kUnrolledEpilogue) {
      for (int row = 0; row < rows; ++row) finish_row(row, subrange(totals, row * count, (row + 1) * count));
      return;
    }
    // Parking the sums also frees the registers for the constants of an activation.
    loop::Builder& b = frame_.builder();
    const Reg parked = b.stack(rows * count * lanes_ * byte_width(type_));
    const auto slot = [&](const Size& position) {
      return loop::Access{parked, frame_.evaluate(position * lanes_)};
    };
    for (int i = 0; i < rows * count; ++i) b.store(totals[i], slot(i));
    frame_.loop(rows, [&](const Size& row) {
      finish_row(row, map_each(ir::axis_range(0, static_cast<int>(count)),
                               [&](int i) { return b.load(totals[i].type(), slot(row * count + i)); }));
    });
  }

  Elements& elements_;
  Frame& frame_;
  const Target& target_;
  const ir::Node& node_;
  const Outputs& outputs_;
  ElementType type_;
  Domain domain_;
  LoopAxes summed_;
  Size length_;

  int panel_ = 1;  ///< Which operand it is.
  int lanes_ = 1;
  LoopAxis across_;
  LoopAxis down_;
  LoopAxes panel_outer_;
  LoopAxes row_outer_;
  std::optional<int> packed_;
  bool packs_at_run_time_ = false;
};

}  // namespace

void emit_product(Elements& elements, const ir::Node& node, const Outputs& outputs,
                  const std::optional<Rows>& rows) {
  Product product(elements, node, outputs, rows);
  if (product.plan(rows)) {
    product.emit();
  } else {
    emit_reduction(elements, node, outputs, rows);
  }
}

}  // namespace ferrule::schedule
