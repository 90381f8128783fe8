#include "lower/cpu/product/register_tile.hpp"

#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Past this many instructions, the outputs of a tile's rows are computed in a loop.
constexpr int kUnrolledEpilogue = 300;
/// Tiles with no more multiply-adds than this take two terms in each turn of their loop.
constexpr int kSmallTile = 12;
/// An inner axis this short, as of a small convolution's window, gets no loop.
constexpr int64_t kUnrolledTerms = 4;

/// Adds up each column's `fold` neighbouring lanes.
Reg unfolded(Reg sums, int fold) {
  for (; fold > 1; fold /= 2) {
    std::vector<int64_t> even(sums.lanes() / 2);
    for (int lane = 0; lane < even.size(); ++lane) even[lane] = int64_t{2} * lane;
    const Reg first = shuffle(sums, even);
    sums = first + shuffle(sums, map_each(even, [](int64_t lane) { return lane + 1; }));
  }
  return sums;
}

}  // namespace

RegisterTiles::RegisterTiles(const Contraction& product, const Tiling& tiling, const Panel& panel)
    : product_(product), tiling_(tiling), panel_(panel), frame_(product.frame) {
  const int64_t vector_bytes = int64_t{product.lanes} * byte_width(product.type);
  if (tiling.block > 0) {
    const Size vectors = max(upper_bound(product.row_count()) * tiling.width,
                             element_count(extents_of(product.row_outer)) * kMostColumns);
    partial_totals_ = product.elements.context().buffers.temporary(upper_bound(vectors) * vector_bytes);
  } else {
    parking_ = frame_.builder().stack(std::max(tiling.height * tiling.width, kMostColumns) * vector_bytes);
  }
}

/// The row's element in every lane; for a folded column, its next few in turn.
Reg RegisterTiles::row_vector(const Point& term, const Column& column) const {
  Reg elements = product_.row_element(term, term.lanes);
  if (column.fold == 1) return elements;
  // The panel has zeros for the terms past the end, but zero times infinity is not zero.
  if (const Reg working = term.lanes.full_mask(frame_.builder())) elements = select(working, elements, 0);
  std::vector<int64_t> lanes(column.vector_lanes());
  for (int lane = 0; lane < lanes.size(); ++lane) lanes[lane] = lane % column.fold;
  return shuffle(splat(elements, column.fold), lanes);
}

Regs RegisterTiles::accumulate(const Tile& tile, const Size& first_row, int height,
                               const Fetch& fetch) const {
  const Contraction& p = product_;
  loop::Builder& b = frame_.builder();
  const Columns& columns = tile.columns;
  const int size = height * static_cast<int>(columns.size());
  const int fold = columns[0].fold;
  const int parts = partial_sums(p, tiling_, fold > 1 && height == 1 ? 2 : height,
                                 columns[0].lanes.count < p.lanes || fold > 1);
  Nest terms{.lanes = fold, .interleave = parts};
  if (const Size& inner = p.summed.size() == 1 ? tile.block.extent : p.summed.back().extent;
      inner.is_constant() && parts == 1)
    terms.interleave = inner.constant() <= kUnrolledTerms ? static_cast<int>(inner.constant())
                       : size <= kSmallTile               ? 2
                                                          : 1;
  Regs sums;
  for (int i = 0; i < size * parts; ++i)
    sums.push_back(b.variable(b.number({p.type, columns[i % columns.size()].vector_lanes()}, 0)));
  p.for_each_term(tile.rows.base, tile.block, terms, [&](const std::vector<Point>& points) {
    for (const Point& term : points) {
      const LoopAxis& inner = p.summed.back();
      const Point start = term.with(inner, term.values.at(inner.variable.name()) - term.lanes.variable);
      const Regs vectors =
          map_each(columns, [&](const Column& column) { return panel_.vector(start, column); });
      if (fetch) fetch(start);
      auto sum = sums.begin() + ptrdiff_t{size} * (term.slot % parts);
      for (int row = 0; row < height; ++row) {
        const Reg factor = row_vector(term.with(p.down, first_row + row), columns[0]);
        for (const Reg vector : vectors) {
          b.set(*sum, multiply_add(factor, vector, b.get(*sum)));
          ++sum;
        }
      }
    }
  });
  Regs totals = map_each(sums, [&](Reg sum) { return b.get(sum); });
  for (int left = parts; left > 1; left = (left + 1) / 2) {
    for (int i = 0; i < left / 2 * size; ++i) totals[i] = totals[i] + totals[(left + 1) / 2 * size + i];
  }
  return map_each(subrange(totals, 0, size), [&](Reg total) { return unfolded(total, fold); });
}

/// Each tile takes a part of one column of what comes next: the next block, or the first of the next columns.
RegisterTiles::Fetch RegisterTiles::fetch_ahead(const Tile& tile) const {
  const Contraction& p = product_;
  const auto width = std::ssize(tile.columns);
  const Size tiles_in_line = ceil_div(p.down.extent, tiling_.height);
  const double tiles = typical(element_count(extents_of(p.row_outer)) * tiles_in_line);
  int64_t parts = 1;
  while (parts < 4 && static_cast<double>(2 * parts * width) <= tiles) parts *= 2;
  const Size number = min(
      flat_position(p.row_outer, tile.rows.base) * tiles_in_line + ceil_div(tile.rows.first, tiling_.height),
      width * parts - 1);
  const Size terms = element_count(extents_of(subrange(p.summed, 1)));
  const Size end = tile.block.first + tile.block.extent;
  const Reg is_last = frame_.evaluate(end - p.summed[0].extent) >= 0;
  const Reg next = select(is_last, frame_.evaluate(width * panel_.column_stride()),
                          frame_.evaluate(end * terms * p.lanes));
  // A part advances more slowly than the sum does, so several terms fetch one line.
  const int64_t step = std::max<int64_t>(p.lanes / parts, 1);
  const Size block_terms = (tiling_.block > 0 ? tiling_.block : p.summed[0].extent) * terms;
  const Size within = floor_div(number, parts) * panel_.column_stride() +
                      (floor_mod(number, parts) * block_terms - tile.block.first * terms) * step;
  const Size start = frame_.name(
      next + frame_.evaluate(within + panel_.column_start(tile.rows.base, tile.columns[0].number)),
      ir::kMaxSize);
  return [this, start, step](const Point& term) {
    panel_.prefetch(start + flat_position(product_.summed, term) * step);
  };
}

void RegisterTiles::finish_row(const Tile& tile, const Size& row, const Regs& totals) const {
  const Point point = tile.rows.base.with(product_.down, tile.rows.first + row);
  std::vector<Site> sites;
  for (const Column& column : tile.columns)
    sites.push_back(
        {product_.result_index(product_.at_column(point, column)), column.lanes, {totals[sites.size()]}});
  finish_sites(product_.elements, product_.task, sites);
}

/// The totals wait in memory. That frees the registers for an activation's constants, lets tiles of all
/// heights share one copy of it, and carries them from block to block.
void RegisterTiles::emit_parked(const Tile& tile, const Fetch& fetch) {
  const Contraction& p = product_;
  loop::Builder& b = frame_.builder();
  const int width = static_cast<int>(tile.columns.size());
  const RowSpan& rows = tile.rows;
  const Size first = partial_totals_ ? flat_position(p.row_outer, rows.base) * p.down.extent + rows.first : 0;
  const auto slot = [&](const Size& position) {
    return loop::Access{partial_totals_ ? frame_.pointer(*partial_totals_) : parking_,
                        frame_.evaluate((first * width + position) * p.lanes)};
  };
  const auto run = [&](const Size& row, int height) {
    const Regs totals = accumulate(tile, rows.first + row, height, height == rows.count ? fetch : Fetch{});
    const auto park = [&](bool adds) {
      for (int i = 0; i < totals.size(); ++i) {
        const loop::Access place = slot(row * width + i);
        b.store(adds ? b.load(totals[i].type(), place) + totals[i] : totals[i], place);
      }
    };
    if (!partial_totals_) return park(false);
    b.if_then(frame_.evaluate(tile.block.first) > 0, [&] { park(true); }, [&] { park(false); });
  };
  if (rows.count.is_constant()) {
    run(0, static_cast<int>(rows.count.constant()));
  } else {
    Size done = 0;
    for (const int height : {8, 5, 4, 3, 2, 1}) {
      if (height >= tiling_.height) continue;
      const Reg fits = frame_.evaluate(rows.count - done) >= height;
      b.if_then(fits, [&] { run(done, height); });
      done = frame_.name(frame_.evaluate(done) + select(fits, b.index(height), 0), tiling_.height);
    }
  }
  const auto finish = [&] {
    frame_.loop(rows.count, [&](const Size& row) {
      finish_row(tile, row, map_each(ir::axis_range(0, width), [&](int i) {
                   return b.load({p.type, tile.columns[i].lanes.count}, slot(row * width + i));
                 }));
    });
  };
  const Reg is_last = frame_.is_not_negative(tile.block.first + tile.block.extent - p.summed[0].extent, {});
  is_last ? b.if_then(is_last, finish) : finish();
}

void RegisterTiles::emit(const RowSpan& rows, const Columns& columns, const Block& block,
                         bool fetches_ahead) {
  const Tile tile{rows, columns, block};
  const Fetch fetch = fetches_ahead && columns[0].vector_lanes() == product_.lanes && columns[0].fold == 1
                          ? fetch_ahead(tile)
                          : Fetch{};
  const auto width = std::ssize(columns);
  if (partial_totals_ || !rows.count.is_constant() ||
      (rows.count != 1 &&
       rows.count.constant() * width * product_.domain.survey().instructions > kUnrolledEpilogue)) {
    return emit_parked(tile, fetch);
  }
  const auto height = static_cast<int>(rows.count.constant());
  const Regs totals = accumulate(tile, rows.first, height, fetch);
  for (int row = 0; row < height; ++row)
    finish_row(tile, row, subrange(totals, row * width, (row + 1) * width));
}

}  // namespace ferrule::lower
