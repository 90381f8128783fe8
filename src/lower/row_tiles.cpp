#include "lower/row_tiles.hpp"

#include <cmath>

#include "ir/residents.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

constexpr int64_t kMostQuanta = 4;
constexpr int kMostAxes = 4;
/// In bytes: what one core can count on keeping in a shared last-level cache.
constexpr double kLastCacheShare = 4 << 20;

const ir::Dot* product_of(const Step& step) {
  return step.anchors.empty() ? nullptr : step.anchors[0]->as<ir::Dot>();
}

using optimize::long_extents;

int batch_axes(const Step& step) {
  const ir::Dot* product = product_of(step);
  return product ? static_cast<int>(long_axes(subrange(step.space(), 0, product->left_batch.size())).size())
                 : 0;
}

/// A height near `wanted` that, if it can, divides the rows into an even number of equal tiles. Those need no
/// code for a remainder, and threads share them well.
int64_t even_tile(int64_t rows, int64_t wanted) {
  if (2 * rows <= 3 * wanted) return rows;
  for (int64_t distance = 0; 2 * distance <= wanted; ++distance) {
    for (const int64_t height : {wanted + distance, wanted - distance / 2}) {
      if (rows % (2 * height) == 0) return height;
    }
  }
  return wanted;
}

/// The chain of steps from `first` on that can be tiled along `depth` axes.
class Chain {
 public:
  Chain(const std::vector<Step>& steps, int first, int depth, const Target& target)
      : steps_(steps), target_(target), first_(first), end_(first), depth_(depth) {
    while (end_ < steps.size() && can_be_tiled(steps[end_]) && (end_ == first || continues(steps[end_])))
      ++end_;
  }

  int length() const { return end_ - first_; }

  Stage stage() const {
    int fixed = 0;
    for (int i = first_; i < end_; ++i) {
      if (batch_axes(steps_[i]) < depth_) fixed = std::max(fixed, batch_axes(steps_[i]));
    }
    const ir::Shape extents = leading(steps_[first_]);
    Stage result{first_, end_ - 1, tile_rows(), subrange(extents, 0, fixed), subrange(extents, fixed)};
    const ir::Size rows = element_count(result.tiled);
    if (rows.is_constant()) result.tile_rows = even_tile(rows.constant(), result.tile_rows);
    if (fixed == 0 && provably_at_most(rows, result.tile_rows)) result.tile_rows = 0;
    return result;
  }

 private:
  ir::Shape leading(const Step& step) const { return subrange(long_extents(step.space()), 0, depth_); }
  ir::Type row_of(const Step& step) const {
    const ir::Shape& shape = step.terms.empty() ? step.space() : step.terms[0].shape();
    return {step.results[0].element(), subrange(long_extents(shape), depth_)};
  }

  bool can_be_tiled(const Step& step) const {
    if (step.node || is_tiny(step.space()) || leading(step).size() < depth_) return false;
    if (!step.terms.empty() && step.local_axes(step.terms[0]) < depth_) return false;
    const ir::Type row = row_of(step);
    if (row.rank() > 1 && byte_count(row).bounds().high > target_.l2_bytes / 2) return false;
    const ir::Dot* product = product_of(step);
    if (!product || batch_axes(step) >= depth_) return true;
    // The rows must be the left operand's, and a right one that is packed for each tile must be small.
    const ir::Value left = step.anchors[0]->operands[0];
    const ir::Value right = step.anchors[0]->operands[1];
    const ir::Shape own = subrange(step.space(), 0, left.rank() - product->left_contracted.size());
    const ir::Type panel{right.element(),
                         pick(right.shape(), ir::other_axes(right.rank(), product->right_batch))};
    return long_axes(own).size() >= depth_ &&
           (is_known_beforehand(right) ||
            2 * typical(byte_count(panel)) <= static_cast<double>(target_.l2_bytes));
  }

  bool continues(const Step& step) const {
    if (leading(step) != leading(steps_[first_])) return false;
    bool linked = false;
    for (int earlier = first_; earlier < end_; ++earlier) {
      for (const ir::Value value : steps_[earlier].written()) {
        const Read* read = step.read_of(value);
        if (read && std::min(read->local_axes, steps_[earlier].local_axes(value)) < depth_) return false;
        linked |= read != nullptr;
      }
    }
    return linked;
  }

  int64_t tile_rows() const {
    double row_bytes = 1;
    double weight_bytes = 0;
    double positions = INFINITY;  // The fewest rows of a product that one row of the chain holds.
    bool packs = false;
    for (int i = first_; i < end_; ++i) {
      const Step& step = steps_[i];
      const ir::Type row = row_of(step);
      row_bytes = std::max(row_bytes, typical(byte_count(row)));
      if (!product_of(step) || batch_axes(step) >= depth_) continue;
      const ir::Value right = step.anchors[0]->operands[1];
      packs |= !is_known_beforehand(right);
      if (is_known_beforehand(right)) weight_bytes += typical(byte_count(right.type()));
      positions =
          std::min(positions, typical(element_count(subrange(row.shape, 0, std::max(row.rank(), 1) - 1))));
    }
    const auto fitting = [&](int64_t bytes) {
      return static_cast<int64_t>(static_cast<double>(bytes) / row_bytes);
    };
    // Tiles stay in the first-level cache, unless more rows must share a far fetch or a packing.
    const bool is_far = weight_bytes * 2 > static_cast<double>(target_.l2_bytes);
    const int64_t fewest_quanta = is_far ? kMostQuanta : packs ? 2 : 1;
    if (const int64_t rows = fitting(target_.l2_bytes / 4); rows < kRowQuantum && positions > 1)
      return std::max<int64_t>(
          {rows, 1, std::llround(static_cast<double>(fewest_quanta * kRowQuantum) / positions)});
    return kRowQuantum * std::clamp(fitting(target_.l1_bytes / 4) / kRowQuantum, fewest_quanta, kMostQuanta);
  }

  const std::vector<Step>& steps_;
  const Target& target_;
  int first_;
  int end_;
  int depth_;
};

/// A large product passes over its rows once for each few columns, so those at hand must stay in the last
/// cache.
Stage alone(const Step& step, int position, const Target& target) {
  const ir::Dot* product = product_of(step);
  if (!product || !product->left_batch.empty()) return {position, position};
  const ir::Value left = step.anchors[0]->operands[0];
  const ir::Type right = step.anchors[0]->operands[1].type();
  const ir::Shape rows =
      long_extents(subrange(step.space(), 0, left.rank() - product->left_contracted.size()));
  const double row_bytes = typical(ir::byte_count({left.element(), reduced_extents(*step.anchors[0])}));
  int64_t height =
      std::max(static_cast<int64_t>(kLastCacheShare / std::max(row_bytes, 1.0)) / kRowQuantum, kMostQuanta) *
      kRowQuantum;
  const ir::Size count = element_count(rows);
  if (count.is_constant()) height = even_tile(count.constant(), height);
  if (left.as<ir::Windows>() || rows.size() == long_axes(step.space()).size() ||
      provably_at_most(count, height) ||
      2 * typical(byte_count(right)) <= static_cast<double>(target.l2_bytes)) {
    return {position, position};
  }
  return {position, position, height, {}, rows};
}

}  // namespace

std::vector<Stage> find_stages(const std::vector<Step>& steps, const Target& target) {
  std::vector<Stage> stages;
  for (int first = 0; first < steps.size();) {
    Stage best{first, first};
    for (int depth = 1; depth <= kMostAxes; ++depth) {
      const Chain chain(steps, first, depth, target);
      if (chain.length() > best.last - first + 1) best = chain.stage();
    }
    if (best.tile_rows > 0) {
      stages.push_back(best);
    } else {
      for (int step = first; step <= best.last; ++step) stages.push_back(alone(steps[step], step, target));
    }
    first = best.last + 1;
  }
  return stages;
}

}  // namespace ferrule::lower
