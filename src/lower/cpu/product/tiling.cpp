#include "lower/cpu/product/tiling.hpp"

#include <cmath>

#include "lower/row_tiles.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Two multiply-add units with a latency of four are kept busy by eight independent sums.
constexpr int kIndependentSums = 8;
constexpr int kTallest = 14;
/// Rows that need an address register each, or that compete for one set of the first-level cache.
constexpr int kTallestAwkward = 6;
constexpr int64_t kCacheWayBytes = 4096;

/// For one term of one tile: two multiply-adds or two loads a cycle, or half a vector from the second cache.
double cycles(int height, int width, bool is_far) {
  const double loads = height + width;
  return std::max({height * width / 2.0, loads / 2, is_far ? 2.0 * width : 0}) + 0.15 * loads + 0.5;
}

/// The sum of `cost` over the sizes of the fewest, most equal parts of `total` that are at most `most`.
double over_parts(int64_t total, int most, const std::function<double(int)>& cost) {
  const int64_t parts = ceil_div(total, most);
  const auto larger = static_cast<int>(ceil_div(total, parts));
  const int64_t smaller_parts = parts * larger - total;
  return static_cast<double>(parts - smaller_parts) * cost(larger) +
         static_cast<double>(smaller_parts) * cost(larger - 1);
}

int balanced(int64_t total, int most) { return static_cast<int>(ceil_div(total, ceil_div(total, most))); }

int tallest_for(const Contraction& product) {
  const std::optional<int64_t> stride = product.stride(1 - product.panel, product.down);
  const bool aliases =
      stride && *stride > 0 && *stride * byte_width(product.type) % (kCacheWayBytes / 2) == 0;
  return !stride || aliases ? kTallestAwkward : kTallest;
}

/// A block of the panel takes a quarter of the second-level cache, beside the next one and the rows.
int64_t block_length(const Contraction& product, int width) {
  const int64_t terms =
      product.target.l2_bytes / 4 / (int64_t{width} * product.lanes * byte_width(product.type));
  if (product.target.is_reproducible || product.row_count() == 1 ||
      product.length.bounds().high <= terms * 5 / 4)
    return 0;
  const Size& extent = product.summed[0].extent;
  const double inner = typical(element_count(extents_of(subrange(product.summed, 1))));
  int64_t block = std::max<int64_t>(1, std::llround(static_cast<double>(terms) / inner));
  if (extent.is_constant()) block = ceil_div(extent.constant(), ceil_div(extent.constant(), block));
  if (product.summed.size() == 1) block = round_up(block, product.widest_lanes);
  return provably_at_most(extent, block) ? 0 : block;
}

}  // namespace

Tiling choose_tiling(const Contraction& product) {
  const Size& extent = product.across.extent;
  // A narrow last column has tiles of its own.
  const bool has_narrow =
      extent.is_constant() && product.lanes_of(product.column_count().constant() - 1).count < product.lanes;
  const auto columns = static_cast<int64_t>(typical(product.column_count())) - (has_narrow ? 1 : 0);
  const Size& rows = product.down.extent;
  if (rows == 1) return {1, balanced(columns, kMostColumns), block_length(product, kMostColumns)};
  const int tallest = tallest_for(product);
  Tiling best;
  double least_cost = INFINITY;
  for (int width = 1; width <= std::min<int64_t>(columns, kMostColumns); ++width) {
    // Beside the accumulators there are a vector for each column and one broadcast scalar. With no register
    // to spare, LLVM spills.
    int height = std::min(tallest, (product.target.vector_registers - 2) / width - 1);
    if (height < 2 || balanced(columns, width) != width) continue;
    while (!rows.is_constant() && kRowQuantum % height != 0) --height;
    const int64_t count = rows.is_constant() ? rows.constant() : kRowQuantum;
    const double panel_bytes = typical(product.length) * width * product.lanes * byte_width(product.type);
    const bool is_far = 2 * panel_bytes > static_cast<double>(product.target.l1_bytes);
    const double cost = over_parts(columns, width, [&](int w) {
      return over_parts(count, height, [&](int h) { return cycles(h, w, is_far); });
    });
    if (cost < least_cost)
      std::tie(best, least_cost) = std::pair(Tiling{balanced(count, height), width}, cost);
  }
  best.block = block_length(product, best.width);
  return best;
}

int partial_sums(const Contraction& product, const Tiling& tiling, int height, bool is_narrow) {
  if (product.target.is_reproducible) return 1;
  const auto all = static_cast<int>(std::min<double>(typical(product.column_count()), kMostColumns));
  const int width = height == 1 ? all : is_narrow ? 1 : tiling.width;
  return static_cast<int>(std::clamp<int64_t>(product.summed.back().extent.bounds().high / 4, 1,
                                              ceil_div(kIndependentSums, int64_t{height} * width)));
}

}  // namespace ferrule::lower
