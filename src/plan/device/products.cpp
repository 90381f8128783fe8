// Products and convolutions on a GPU.
#include <bit>

#include "plan/device/choices.hpp"
#include "plan/device/register_tiles.hpp"
#include "plan/device/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

enum Kind : uint8_t { Batch, Rows, Columns, Summed };

Domain domain_of(const Kernel& kernel) {
  const ir::Dot& op = *kernel.work.product();
  std::vector<int> kinds(op.left_batch.size(), Batch);
  kinds.resize(kernel.work.anchors[0]->operands[0].rank() - op.left_contracted.size(), Rows);
  kinds.resize(kernel.work.space().size(), Columns);
  kinds.resize(kinds.size() + op.left_contracted.size(), Summed);
  return domain_of_sums(kernel, kinds);
}

/// Whether neighbouring terms, more than neighbours along the operand's `own` axes, lie side by side.
bool lies_along_terms(const Survey& survey, const LoopAxes& own, const LoopAxes& other,
                      const LoopAxes& summed) {
  if (summed.empty()) return false;
  const auto mentions = [](const Size& address, const LoopAxes& axes) {
    return std::ranges::any_of(axes, [&](const LoopAxis& axis) { return address.mentions(axis.variable); });
  };
  return std::ranges::any_of(survey.loads, [&](const Size& address) {
    return mentions(address, own) && !mentions(address, other) &&
           address.slope(summed.back().variable) == 1 && address.slope(own.back().variable) != 1;
  });
}

/// The largest tiles that still leave enough blocks.
void stage_operands(Kernel& kernel, ThreadProduct& p, const Survey& survey, const target::Gpu& gpu,
                    int bytes) {
  constexpr int kAcross = 16;
  ThreadProduct::Staging staging{kernel.workers / kAcross, kAcross, kStagedBytes / bytes, kRunBytes / bytes};
  staging.padding = staging.run;
  staging.along_terms = {lies_along_terms(survey, p.rows, p.columns, p.summed),
                         lies_along_terms(survey, p.columns, p.rows, p.summed)};
  const auto blocks = [&] {
    return count_of(p.batch) * ceil_div(count_of(p.rows), staging.down * p.height) *
           ceil_div(count_of(p.columns), staging.across * p.width);
  };
  p.height = p.width = 4;
  for (int* side : {&p.height, &p.width}) {
    const int64_t extent = likely(count_of(side == &p.height ? p.rows : p.columns));
    if (2 * p.height * p.width * bytes <= gpu.tile_bytes && likely(blocks()) >= 2 * kBusyBlocks &&
        extent > 4 * kAcross && 2 * p.height * p.width * survey.cost <= kMostFinishing)
      *side *= 2;
  }
  // Each thread fetches whole elements of both tiles.
  staging.depth = std::max({staging.depth, staging.across / p.height, staging.down / p.width});
  for (const int side : {staging.down * p.height, staging.across * p.width})
    kernel.add_scratch(staging.depth * (side + staging.padding) * bytes);
  kernel.busy_threads = blocks() * kernel.workers;
  p.staging = staging;
}

/// False if the left operand lies in a tile's own buffer, whose addresses are the same for all tiles.
bool has_far_rows(const RowTile& tile, const ThreadProduct& p, const Survey& survey) {
  return std::ranges::any_of(survey.loads, [&](const Size& address) {
    return !tile.quanta().is_constant() && address.mentions(tile.quanta()) &&
           address.mentions(p.summed.back().variable);
  });
}

void choose_tiles(Kernel& kernel, ThreadProduct& p, const Survey& survey, const target::Gpu& gpu,
                  const Options& options) {
  const bool has_one_team = kernel.tile || is_small(kernel.work) || kernel.workers == 1;
  const bool has_block = has_one_team && kernel.workers > 1;
  const Size totals = count_of(p.batch) * count_of(p.rows) * count_of(p.columns);
  const Size terms = count_of(p.summed);
  const bool has_plain_sum = p.summed.size() == 1 && terms.is_constant();
  ProductShape shape = shape_of(kernel.work, gpu);
  shape.batch = likely(count_of(p.batch));
  shape.rows = likely(count_of(p.rows));
  shape.columns = likely(count_of(p.columns));
  shape.terms = likely(terms);
  if (!has_block || p.columns.size() != 1 || lies_along_terms(survey, p.columns, p.rows, p.summed) ||
      !std::ranges::all_of(kernel.index, [&](const Size& at) {
        return at == p.columns[0].variable || !at.mentions(p.columns[0].variable);
      }))
    shape.run = 1;
  p.are_rows_adjacent = kernel.tile && !has_far_rows(*kernel.tile, p, survey);
  // Far rows each have an address, and the terms after the last whole turn need a second.
  if (kernel.tile && !p.are_rows_adjacent && floor_mod(p.summed.back().extent, kTermsInTurn) != 0)
    shape.most_totals = std::min(shape.most_totals, kLargestBusyTile / shape.bytes);
  if (!kernel.tile || kernel.workers > kLayerThreads)
    shape.most_totals = std::min(shape.most_totals, kLargestPlainTile / shape.bytes);
  if (kernel.stores_last) shape.most_totals = gpu.tile_bytes / shape.bytes;  // The stage has weighed that.
  const bool may_share = has_block && has_plain_sum && !options.is_reproducible &&
                         shape.terms >= kTermsWorthSharing && provably_at_most(totals, likely(totals));
  const RegisterTiles tiles = fastest_tiles(shape, has_one_team ? kernel.workers : kBusyThreads,
                                            kernel.stores_last ? Turns::One
                                            : may_share        ? Turns::Shared
                                                               : Turns::Any);
  p.height = tiles.height;
  p.width = tiles.width;
  if (p.width % shape.run == 0) p.run = shape.run;
  p.unrolled = kTermsInTurn;
  const auto left = kernel.leaves.places.find(kernel.work.anchors[0]->operands[0]);
  // Only large tiles lack the registers for an address in each row.
  if (kernel.stores_last && gpu.tile_bytes > kLargestBusyTile && p.rows.size() == 1 &&
      left != kernel.leaves.places.end() && left->second.buffer == kernel.outputs[0].buffer &&
      count_of(p.rows) == kernel.tile->count())
    p.readable_rows = kernel.tile->rows;
  if (tiles.shares > 1) {
    p.share = round_up(ceil_div(shape.terms, tiles.shares), kTermsInTurn);
    kernel.add_scratch(ceil_div(shape.terms, p.share) * likely(totals) * shape.bytes);
    p.unrolled = static_cast<int>(
        std::min<int64_t>(p.share, kernel.workers > kLayerThreads ? 2 * kLoadsInTurn : kLoadsInTurn / 4));
  } else if (p.are_rows_adjacent && has_plain_sum && p.height * p.width >= kTotalsWorthLead &&
             shape.terms >= 4 * kTermsInTurn) {
    static_assert(kTermsInTurn % kLead == 0);
    p.lead = kLead;
  } else if (has_block && likely(p.summed.back().extent) >= 2 * kLoadsInTurn) {
    // A small tile has little to do while it waits for a load, so it asks for many at once.
    p.unrolled = std::max<int>(kTermsInTurn, kLoadsInTurn / std::bit_ceil<unsigned>(p.height * p.width));
  }
  kernel.busy_threads =
      count_of(p.batch) * ceil_div(count_of(p.rows), p.height) * ceil_div(count_of(p.columns), p.width);
  if (p.share > 0) kernel.busy_threads = kernel.workers;
  FERRULE_CHECK(!kernel.stores_last || provably_at_most(kernel.busy_threads, kernel.workers));
}

}  // namespace

bool choose_product(Kernel& kernel, const target::Gpu& gpu, const Options& options) {
  const Domain domain = domain_of(kernel);
  const Survey& survey = domain.survey();
  ThreadProduct p{domain.axes_of(Batch), domain.axes_of(Rows), domain.axes_of(Columns),
                  domain.axes_of(Summed)};
  if (p.summed.empty() || (p.rows.empty() && p.columns.empty())) return false;
  const int64_t rows = likely(count_of(p.rows));
  const int64_t columns = likely(count_of(p.columns));
  const int64_t terms = likely(count_of(p.summed));
  const bool is_matrix_vector =
      p.rows.empty() ? lies_along_terms(survey, p.columns, p.rows, p.summed)
                     : p.columns.empty() && lies_along_terms(survey, p.rows, p.columns, p.summed);
  const int64_t totals = likely(count_of(p.batch)) * rows * columns;
  const bool has_idle_threads =
      !kernel.tile && terms > kernel.workers && totals < kBusyThreads && totals < 4 * terms;
  if (!options.is_reproducible && kernel.workers > 1 && !kernel.stores_last &&
      ((is_matrix_vector && terms > kWarp) || has_idle_threads))
    return false;
  const int bytes = std::max(byte_width(kernel.work.anchors[0]->types[0].element), 4);
  if (kernel.workers > 1 && !kernel.tile && !is_small(kernel.work) &&
      std::min(rows, columns) >= kShortestStagedSide) {
    stage_operands(kernel, p, survey, gpu, bytes);
  } else {
    choose_tiles(kernel, p, survey, gpu, options);
  }
  kernel.index = domain.index();
  kernel.locality = survey.locality;
  kernel.loops = std::move(p);
  return true;
}

}  // namespace ferrule::plan::device
