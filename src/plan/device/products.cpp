// Products and convolutions on a GPU.
#include <bit>
#include <cmath>

#include "plan/device/choices.hpp"
#include "plan/device/tuning.hpp"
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

/// The one with which the team's busiest thread is done soonest.
void choose_tile(Kernel& kernel, ThreadProduct& p, const target::Gpu& gpu, int bytes) {
  const auto tiles = [&](int height, int width) {
    return count_of(p.batch) * ceil_div(count_of(p.rows), height) * ceil_div(count_of(p.columns), width);
  };
  const bool has_one_block = kernel.tile || is_small(kernel.work) || kernel.workers == 1;
  const int64_t team = has_one_block ? kernel.workers : kBusyThreads;
  double soonest = INFINITY;
  for (const int height : {1, 2, 4, 8}) {
    for (int width = 1;
         width <= kWidestTile && height * width * bytes <= std::min(gpu.tile_bytes, kLargestPlainTile);
         ++width) {
      const double time = static_cast<double>(ceil_div(likely(tiles(height, width)), team)) *
                          (height * width + kRowLoadCost * height + kColumnLoadCost * width);
      if (time >= soonest) continue;
      soonest = time;
      p.height = height;
      p.width = width;
    }
  }
  // A small tile has little to do while it waits for a load, so it asks for many at once.
  const bool waits =
      has_one_block && kernel.workers > 1 && likely(p.summed.back().extent) >= 2 * kLoadsInTurn;
  p.unrolled = waits ? std::max<int>(kTermsInTurn, kLoadsInTurn / std::bit_ceil<unsigned>(p.height * p.width))
                     : kTermsInTurn;
  kernel.busy_threads = tiles(p.height, p.width);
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
  if (!options.is_reproducible && kernel.workers > 1 &&
      ((is_matrix_vector && terms > kWarp) || has_idle_threads))
    return false;
  const int bytes = std::max(byte_width(kernel.work.anchors[0]->types[0].element), 4);
  if (kernel.workers > 1 && !kernel.tile && !is_small(kernel.work) &&
      std::min(rows, columns) >= kShortestStagedSide) {
    stage_operands(kernel, p, survey, gpu, bytes);
  } else {
    choose_tile(kernel, p, gpu, bytes);
  }
  kernel.index = domain.index();
  kernel.locality = survey.locality;
  kernel.loops = std::move(p);
  return true;
}

}  // namespace ferrule::plan::device
