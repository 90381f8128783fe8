#include "lower/cpu/product/register_tile.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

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

/// Each two whole neighbours as one column.
Columns in_pairs(const Columns& columns) {
  Columns result;
  for (size_t i = 0; i < columns.size(); ++i) {
    Lanes& lanes = result.emplace_back(columns[i]).lanes;
    if (i + 1 == columns.size() || columns[i + 1].lanes.active != lanes.count) continue;
    lanes = Lanes::first(2 * lanes.count, 2 * lanes.count);
    ++i;
  }
  return result;
}

}  // namespace

RegisterTiles::RegisterTiles(const Contraction& product, const Panel& panel)
    : product_(product), p_(product.loops), panel_(panel), frame_(product.frame) {
  if (p_.block == 0)
    parking_ = frame_.builder().stack(int64_t{p_.parked_vectors} * p_.lanes * byte_width(p_.type));
}

/// The row's element in every lane; for a folded column, its next few in turn.
Reg RegisterTiles::row_vector(const Iteration& term, const Column& column) const {
  // A packing has zeros past the end of the sum, so a last, lone integer may stand for all.
  if (p_.short_dot && p_.packing && term.lanes.active == 1)
    return splat(convert(product_.row_element(product_.first_of(term), {}), p_.short_dot->left), column.fold);
  Reg elements = convert(product_.row_element(term, term.lanes), p_.short_dot ? p_.short_dot->left : p_.type);
  if (column.fold == 1) return elements;
  // The panel has zeros for the terms past the end, but zero times infinity is not zero.
  if (const Reg working = term.lanes.full_mask(frame_.builder())) elements = select(working, elements, 0);
  if (p_.short_dot) return splat(elements, column.fold);
  std::vector<int64_t> lanes(column.vector_lanes());
  for (int lane = 0; lane < lanes.size(); ++lane) lanes[lane] = lane % column.fold;
  return shuffle(splat(elements, column.fold), lanes);
}

Regs RegisterTiles::accumulate(const Tile& tile, const Size& first_row, int height,
                               const Fetch& fetch) const {
  loop::Builder& b = frame_.builder();
  const Columns& columns = tile.columns;
  const int size = height * static_cast<int>(columns.size());
  const int fold = columns[0].fold;
  const plan::ProductLoops::TermLoop shape = p_.term_loop(
      height, static_cast<int>(columns.size()), {columns[0].lanes.count, columns[0].lanes.active, fold},
      p_.summed.size() == 1 ? tile.block.extent : p_.summed.back().extent);
  const int parts = shape.sums;
  const Nest terms{.lanes = fold, .interleave = shape.interleave};
  Regs sums;
  for (int i = 0; i < size * parts; ++i)
    sums.push_back(
        b.variable(b.number({p_.type, columns[i % columns.size()].vector_lanes() / p_.fold()}, 0)));
  product_.for_each_term(tile.rows.base, tile.block, terms, [&](const Iterations& iterations) {
    for (const Iteration& term : iterations) {
      const Regs vectors =
          map_each(columns, [&](const Column& column) { return panel_.vector(term, column); });
      if (fetch) fetch(product_.first_of(term));
      auto sum = sums.begin() + ptrdiff_t{size} * (term.strand % parts);
      for (int row = 0; row < height; ++row) {
        const Reg factor = row_vector(term.with(p_.down, first_row + row), columns[0]);
        for (const Reg vector : vectors) {
          const Reg total = b.get(*sum);
          b.set(*sum, p_.short_dot ? short_dot(*p_.short_dot, factor, vector, total)
                                   : multiply_add(factor, vector, total));
          ++sum;
        }
      }
    }
  });
  Regs totals = map_each(sums, [&](Reg sum) { return b.get(sum); });
  for (int left = parts; left > 1; left = (left + 1) / 2) {
    for (int i = 0; i < left / 2 * size; ++i) totals[i] = totals[i] + totals[(left + 1) / 2 * size + i];
  }
  return map_each(subrange(totals, 0, size), [&](Reg total) { return unfolded(total, fold / p_.fold()); });
}

/// Each tile takes a part of one column of what comes next: the next block, or the first of the next columns.
RegisterTiles::Fetch RegisterTiles::fetch_ahead(const Tile& tile) const {
  const auto width = std::ssize(tile.columns);
  const Size tiles_in_line = ceil_div(p_.down.extent, p_.height);
  const int64_t parts = p_.fetchers.at(width);
  const Size number =
      min(tile.rows.base.position(p_.lines.outer) * tiles_in_line + ceil_div(tile.rows.first, p_.height),
          width * parts - 1);
  const Size terms = p_.inner_terms();
  const Size end = tile.block.first + tile.block.extent;
  const Reg is_last = frame_.evaluate(end - p_.summed[0].extent) >= 0;
  const Reg next = select(is_last, frame_.evaluate(width * p_.packing->column_stride),
                          frame_.evaluate(end * terms * p_.lanes));
  // A part advances more slowly than the sum does, so several terms fetch one line.
  const int64_t step = std::max<int64_t>(p_.lanes / parts, 1);
  const Size block_terms = (p_.block > 0 ? p_.block : p_.summed[0].extent) * terms;
  const Size within = floor_div(number, parts) * p_.packing->column_stride +
                      (floor_mod(number, parts) * block_terms - tile.block.first * terms) * step;
  const Size start = frame_.name(
      next + frame_.evaluate(within + panel_.column_start(tile.rows.base, tile.columns[0].number)),
      ir::kMaxSize);
  return [this, start, step](const Iteration& term) {
    panel_.prefetch(start + term.position(p_.summed) * step);
  };
}

void RegisterTiles::finish_row(const Tile& tile, const Size& row, const Regs& totals) const {
  const Iteration iteration = tile.rows.base.with(p_.down, tile.rows.first + row);
  Sites sites;
  for (const Column& column : tile.columns)
    sites.push_back(
        {product_.result_index(product_.at_column(iteration, column)), column.lanes, {totals[sites.size()]}});
  finish_sites(product_.elements, product_.kernel.work, product_.kernel.outputs, sites);
}

void RegisterTiles::emit_parked(const Tile& tile, const Fetch& fetch) {
  loop::Builder& b = frame_.builder();
  const int width = static_cast<int>(tile.columns.size());
  const RowSpan& rows = tile.rows;
  const bool has_blocks = p_.block > 0;
  const Size first = has_blocks ? rows.base.position(p_.lines.outer) * p_.down.extent + rows.first : 0;
  const auto parked = [&](const Size& position) {
    return loop::Access{has_blocks ? frame_.pointer(p_.totals_argument) : parking_,
                        frame_.evaluate((first * width + position) * p_.lanes)};
  };
  const auto run = [&](const Size& row, int height) {
    const Regs totals = accumulate(tile, rows.first + row, height, height == rows.count ? fetch : Fetch{});
    const auto park = [&](bool adds) {
      for (int i = 0; i < totals.size(); ++i) {
        const loop::Access place = parked(row * width + i);
        b.store(adds ? b.load(totals[i].type(), place) + totals[i] : totals[i], place);
      }
    };
    if (!has_blocks) return park(false);
    b.if_then(frame_.evaluate(tile.block.first) > 0, [&] { park(true); }, [&] { park(false); });
  };
  if (rows.count.is_constant()) {
    run(0, static_cast<int>(rows.count.constant()));
  } else {
    Size done = 0;
    for (const int height : p_.leftover_heights) {
      const Reg fits = frame_.evaluate(rows.count - done) >= height;
      b.if_then(fits, [&] { run(done, height); });
      done = frame_.name(frame_.evaluate(done) + select(fits, b.index(height), 0), p_.height);
    }
  }
  const Columns finished = p_.finishes_pairs ? in_pairs(tile.columns) : tile.columns;
  const auto finish = [&] {
    frame_.loop(rows.count, [&](const Size& row) {
      finish_row({rows, finished, tile.block}, row, map_each(finished, [&](const Column& column) {
                   return b.load({p_.type, column.lanes.count},
                                 parked(row * width + column.number - finished[0].number));
                 }));
    });
  };
  const Reg is_last = frame_.is_not_negative(tile.block.first + tile.block.extent - p_.summed[0].extent);
  is_last ? b.if_then(is_last, finish) : finish();
}

void RegisterTiles::emit(const RowSpan& rows, const Columns& columns, const TermRange& block,
                         bool fetches_ahead) {
  const Tile tile{rows, columns, block};
  const Fetch fetch = fetches_ahead && columns[0].lanes.count == p_.lanes && columns[0].fold == p_.fold()
                          ? fetch_ahead(tile)
                          : Fetch{};
  const auto width = std::ssize(columns);
  if (p_.parks(rows.count, static_cast<int>(width))) return emit_parked(tile, fetch);
  const auto height = static_cast<int>(rows.count.constant());
  const Regs totals = accumulate(tile, rows.first, height, fetch);
  for (int row = 0; row < height; ++row)
    finish_row(tile, row, subrange(totals, row * width, (row + 1) * width));
}

}  // namespace ferrule::lower::cpu
