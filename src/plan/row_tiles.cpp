#include "plan/row_tiles.hpp"

#include <cmath>

#include "ir/residents.hpp"
#include "optimize/product.hpp"
#include "optimize/queries.hpp"
#include "plan/device/stage_forms.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using namespace tuning;
using optimize::long_extents;
using target::Target;

int batch_axes(const Group& group) {
  const ir::Dot* product = group.product();
  return product ? static_cast<int>(long_axes(subrange(group.space(), 0, product->left_batch.size())).size())
                 : 0;
}

/// A height near `wanted` that, if it can, divides the rows into an even number of equal tiles. Those need no
/// code for a remainder, and threads share them well.
int64_t even_tile(int64_t rows, int64_t wanted) {
  if (rows <= wanted + wanted / kTileSlack) return rows;
  for (int64_t distance = 0; distance <= wanted / kTileSlack; ++distance) {
    for (const int64_t height : {wanted + distance, wanted - distance / 2}) {
      if (rows % (2 * height) == 0) return height;
    }
  }
  return wanted;
}

/// The chain of groups from `first` on that can be tiled along `depth` axes.
class Candidate {
 public:
  Candidate(const std::vector<Group>& groups, int first, int depth, const Target& target)
      : groups_(groups), target_(target), first_(first), end_(first), depth_(depth) {
    while (end_ < groups.size() && can_be_tiled(groups[end_]) && (end_ == first || continues(groups[end_]))) {
      for (const ir::Value value : groups[end_].written())
        local_axes_[value] = groups[end_].local_axes(value);
      ++end_;
    }
  }

  int length() const { return end_ - first_; }

  Chain chain() const {
    int fixed = 0;
    for (int i = first_; i < end_; ++i) {
      if (batch_axes(groups_[i]) < depth_) fixed = std::max(fixed, batch_axes(groups_[i]));
    }
    const ir::Shape extents = leading(groups_[first_]);
    Chain result{first_, end_ - 1, 0, subrange(extents, 0, fixed), subrange(extents, fixed)};
    const ir::Size rows = element_count(result.tiled);
    if (target_.gpu) {
      result.tile_rows = device::stage_form(std::span(groups_).subspan(first_, length()), result.fixed,
                                            result.tiled, *target_.gpu)
                             .rows;
      return result;
    }
    result.tile_rows = tile_rows();
    if (rows.is_constant()) result.tile_rows = even_tile(rows.constant(), result.tile_rows);
    if (fixed == 0 && provably_at_most(rows, result.tile_rows)) result.tile_rows = 0;
    return result;
  }

 private:
  ir::Shape leading(const Group& group) const { return subrange(long_extents(group.space()), 0, depth_); }
  ir::Type row_of(const Group& group) const {
    const ir::Shape& shape = group.terms.empty() ? group.space() : group.terms[0].shape();
    return {group.results[0].element(), subrange(long_extents(shape), depth_)};
  }

  bool can_be_tiled(const Group& group) const {
    if (group.node || is_tiny(group.space()) || is_empty(group.space()) || leading(group).size() < depth_)
      return false;
    if (!group.terms.empty() && group.local_axes(group.terms[0]) < depth_) return false;
    const ir::Type row = row_of(group);
    if (target_.gpu && !device::suits_stage(group, row, *target_.gpu)) return false;
    if (row.rank() > 1 &&
        !target::stays_in(target_.l2_bytes, static_cast<double>(byte_count(row).bounds().high)))
      return false;
    const ir::Dot* product = group.product();
    if (!product || batch_axes(group) >= depth_) return true;
    // The rows must be the left operand's, and a right one that is packed for each tile must be small.
    const ir::Value left = group.anchors[0]->operands[0];
    const ir::Value right = group.anchors[0]->operands[1];
    const ir::Shape own = subrange(group.space(), 0, left.rank() - product->left_contracted.size());
    const ir::Type panel{right.element(),
                         pick(right.shape(), ir::other_axes(right.rank(), product->right_batch))};
    return long_axes(own).size() >= depth_ &&
           (optimize::is_fixed(right) || target::stays_in(target_.l2_bytes, typical(byte_count(panel))));
  }

  bool continues(const Group& group) const {
    if (leading(group) != leading(groups_[first_])) return false;
    bool linked = false;
    for (const Read& read : group.reads) {
      const auto made = local_axes_.find(read.value);
      if (made == local_axes_.end()) continue;
      if (std::min(read.local_axes, made->second) < depth_) return false;
      linked = true;
    }
    return linked;
  }

  int64_t tile_rows() const {
    double row_bytes = 1;
    double weight_bytes = 0;
    double positions = INFINITY;  // The fewest rows of a product that one row of the chain holds.
    bool packs = false;
    for (int i = first_; i < end_; ++i) {
      const Group& group = groups_[i];
      const ir::Type row = row_of(group);
      row_bytes = std::max(row_bytes, typical(byte_count(row)));
      if (!group.product() || batch_axes(group) >= depth_) continue;
      const ir::Value right = group.anchors[0]->operands[1];
      packs |= !is_known_beforehand(right);
      if (optimize::is_fixed(right)) weight_bytes += typical(byte_count(right.type()));
      positions =
          std::min(positions, typical(element_count(subrange(row.shape, 0, std::max(row.rank(), 1) - 1))));
    }
    const auto fitting = [&](int64_t bytes) {
      return static_cast<int64_t>(static_cast<double>(bytes) / row_bytes);
    };
    // Tiles stay in the first-level cache, unless more rows must share a far fetch or a packing.
    const bool is_far = !target::stays_in(target_.l2_bytes, weight_bytes);
    const int64_t fewest_quanta = is_far ? kMostQuanta : packs ? kQuantaForCopy : 1;
    if (const int64_t rows = fitting(target::room_for_stream(target_.l2_bytes));
        rows < kRowQuantum && positions > 1)
      return std::max<int64_t>(
          {rows, 1, std::llround(static_cast<double>(fewest_quanta * kRowQuantum) / positions)});
    return kRowQuantum * std::clamp(fitting(target::room_for_stream(target_.l1_bytes)) / kRowQuantum,
                                    fewest_quanta, kMostQuanta);
  }

  const std::vector<Group>& groups_;
  const Target& target_;
  int first_;
  int end_;
  int depth_;
  std::unordered_map<ir::Value, int> local_axes_;  ///< Of each value that the chain writes.
};

/// A large product passes over its rows once for each few columns, so those at hand must stay in the last
/// cache.
Chain alone(const Group& group, int position, const Target& target) {
  const ir::Dot* product = group.product();
  if (target.gpu || !product || !product->left_batch.empty() || is_empty(group.space()))
    return {position, position};
  const ir::Value left = group.anchors[0]->operands[0];
  const ir::Type right = group.anchors[0]->operands[1].type();
  const ir::Shape rows =
      long_extents(subrange(group.space(), 0, left.rank() - product->left_contracted.size()));
  const double row_bytes = typical(ir::byte_count({left.element(), reduced_extents(*group.anchors[0])}));
  int64_t height =
      std::max(
          static_cast<int64_t>(static_cast<double>(target.l3_bytes) / std::max(row_bytes, 1.0)) / kRowQuantum,
          kMostQuanta) *
      kRowQuantum;
  const ir::Size count = element_count(rows);
  if (count.is_constant()) height = even_tile(count.constant(), height);
  if (left.as<ir::Windows>() || rows.size() == long_axes(group.space()).size() ||
      provably_at_most(count, height) || target::stays_in(target.l2_bytes, typical(byte_count(right)))) {
    return {position, position};
  }
  return {position, position, height, {}, rows};
}

}  // namespace

std::vector<Chain> find_chains(const std::vector<Group>& groups, const Target& target, bool may_tile) {
  std::vector<Chain> chains;
  for (int first = 0; first < groups.size();) {
    Chain best{first, first};
    for (int depth = 1; may_tile && depth <= kMostTiledAxes; ++depth) {
      const Candidate candidate(groups, first, depth, target);
      if (candidate.length() > best.last - first + 1) best = candidate.chain();
    }
    if (best.tile_rows > 0) {
      chains.push_back(best);
    } else {
      for (int group = first; group <= best.last; ++group)
        chains.push_back(alone(groups[group], group, target));
    }
    first = best.last + 1;
  }
  return chains;
}

}  // namespace ferrule::plan
