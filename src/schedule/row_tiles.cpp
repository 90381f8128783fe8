#include "schedule/row_tiles.hpp"

#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

/// A multiple of every register tile's height and every vector's length.
constexpr int64_t kRowQuantum = 48;
constexpr int64_t kMostQuanta = 4;

const ir::Dot* product_of(const Step& step) { return step.anchor ? step.anchor->as<ir::Dot>() : nullptr; }

bool can_be_tiled(const Step& step) {
  if (step.node || step.results[0].rank() == 0 || is_tiny(step.results[0].shape())) return false;
  const ir::Dot* product = product_of(step);
  if (!product || !product->left_batch.empty()) return true;
  // Any other right operand would be packed again for each tile.
  return step.anchor->operands[1].as<ir::Constant>() &&
         step.anchor->operands[0].rank() > product->left_contracted.size();
}

bool continues(const std::vector<Step>& steps, int first, int next) {
  const Step& step = steps[next];
  if (!can_be_tiled(step) || step.results[0].extent(0) != steps[first].results[0].extent(0)) return false;
  bool linked = false;
  for (int earlier = first; earlier < next; ++earlier) {
    for (const ir::Value result : steps[earlier].results) {
      const Read* read = step.read_of(result);
      if (read && !read->row_local) return false;
      linked |= read != nullptr;
    }
  }
  return linked;
}

int64_t tile_rows(const std::vector<Step>& chain, const Target& target) {
  double row_bytes = 1;
  double weight_bytes = 0;
  bool products_need_rows = false;
  for (const Step& step : chain) {
    const ir::Value result = step.results[0];
    row_bytes = std::max(row_bytes, typical(ir::byte_count({result.element(), subrange(result.shape(), 1)})));
    if (!product_of(step)) continue;
    weight_bytes += typical(byte_count(step.anchor->operands[1].type()));
    products_need_rows |= result.rank() == 2;
  }
  // Tiles stay in the first-level cache, unless the weights come from so far that more rows must share a
  // fetch.
  const bool near = weight_bytes * 2 <= static_cast<double>(target.l2_bytes);
  const auto fitting = [&](int64_t bytes) {
    return static_cast<int64_t>(static_cast<double>(bytes) / row_bytes);
  };
  const int64_t rows = fitting(target.l2_bytes / 4);
  if (rows < kRowQuantum && !products_need_rows) return std::max<int64_t>(rows, 1);
  return kRowQuantum *
         std::clamp<int64_t>((near ? fitting(target.l1_bytes / 4) : rows) / kRowQuantum, 1, kMostQuanta);
}

}  // namespace

std::vector<Stage> find_stages(const std::vector<Step>& steps, const Target& target) {
  std::vector<Stage> stages;
  for (int first = 0; first < steps.size();) {
    int end = first + 1;
    while (can_be_tiled(steps[first]) && end < steps.size() && continues(steps, first, end)) ++end;
    const int64_t rows = end - first > 1 ? tile_rows(subrange(steps, first, end), target) : 0;
    if (rows > 0 && !ir::provably_at_most(steps[first].results[0].extent(0), rows)) {
      stages.push_back({first, end - 1, rows});
    } else {
      for (int step = first; step < end; ++step) stages.push_back({step, step});
    }
    first = end;
  }
  return stages;
}

}  // namespace ferrule::schedule
