// Chooses how a product or a convolution is cut up, for the registers and for the caches, and where its
// vectors come from.
#include <bit>
#include <cmath>

#include "optimize/queries.hpp"
#include "optimize/scaled_integers.hpp"
#include "plan/cpu/choices.hpp"
#include "plan/cpu/nests.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::cpu {
namespace {

using namespace tuning;
using Source = ProductLoops::Source;
using Shared = ProductLoops::Shared;

constexpr int kBatch = 0;
constexpr int kLeft = 1;
constexpr int kRight = 2;
constexpr int kSummed = 3;

std::vector<int> kinds_of_axes(const ir::Node& node) {
  const ir::Dot& op = *node.as<ir::Dot>();
  const size_t common = op.left_batch.size() + op.left_contracted.size();
  return joined(
      joined(std::vector(op.left_batch.size(), kBatch), std::vector(node.operands[0].rank() - common, kLeft)),
      joined(std::vector(node.operands[1].rank() - common, kRight),
             std::vector(op.left_contracted.size(), kSummed)));
}

/// The sum of `cost` over the sizes of the fewest, most equal pieces of `total` that are at most `most`.
Cost over_pieces(int64_t total, int most, const std::function<Cost(int)>& cost) {
  const int64_t pieces = ceil_div(total, most);
  const auto larger = static_cast<int>(ceil_div(total, pieces));
  const int64_t smaller_pieces = pieces * larger - total;
  return static_cast<double>(pieces - smaller_pieces) * cost(larger) +
         static_cast<double>(smaller_pieces) * cost(larger - 1);
}

int balanced(int64_t total, int most) { return static_cast<int>(ceil_div(total, ceil_div(total, most))); }

class ProductChooser {
 public:
  ProductChooser(Kernel& kernel, const target::Target& target, const Options& options)
      : kernel_(kernel),
        target_(target),
        keeps_order_(options.is_reproducible),
        node_(*kernel.work.anchors[0]),
        rank_(node_.types[0].rank()),
        domain_(kernel.leaves, joined(node_.types[0].shape, reduced_extents(node_)), kinds_of_axes(node_),
                kernel.tile,
                [&](Surveyor& surveyor, const Index& index) {
                  surveyor.accumulate(kernel.work, kernel.outputs, subrange(index, 0, rank_),
                                      subrange(index, rank_));
                  surveyor.finish(kernel.work, kernel.outputs, subrange(index, 0, rank_));
                }),
        p_{is_half(node_.types[0].element) ? ElementType::F32 : node_.types[0].element},
        element_bytes_(byte_width(p_.type)),
        widest_lanes_(target.lanes_of(std::max(element_bytes_, 4))) {}

  bool run() {
    if (!assign_axes()) return false;
    choose_short_dot();
    choose_tile();
    if (!pack_known_panel() && !choose_copying()) return false;
    choose_widening();
    choose_order();
    p_.groups = column_groups(p_.width);
    const Size& rows = p_.down.extent;
    if (!rows.is_constant() && p_.lines.outer.empty() && !provably_at_most(2, rows))
      p_.lone_row_groups = column_groups(most_columns());
    choose_tile_code();
    make_room();
    kernel_.index = domain_.index();
    kernel_.locality = domain_.survey().locality;
    kernel_.loops = std::move(p_);
    return true;
  }

 private:
  bool assign_axes() {
    const int panel_kind = domain_.axes_of(kRight).empty() ? kLeft : kRight;
    LoopAxes own = domain_.axes_of(panel_kind);
    p_.summed = domain_.axes_of(kSummed);
    if (own.empty() || p_.length() == 0 || (kernel_.tile && panel_kind == kLeft)) return false;
    p_.panel = panel_kind == kLeft ? 0 : 1;
    p_.down = domain_.new_axis(1, kLeft);
    if (p_.summed.empty()) p_.summed = {domain_.new_axis(1, kSummed)};
    p_.across = own.back();
    own.pop_back();
    p_.panels.outer = joined(domain_.axes_of(kBatch), own);
    if (LoopAxes rows = domain_.axes_of(kLeft); panel_kind == kRight && !rows.empty()) {
      const auto chosen = rows.begin() + tiled_axis(rows);
      p_.down = *chosen;
      rows.erase(chosen);
      p_.lines.outer = std::move(rows);
    }
    p_.lanes = lanes_for(p_.across.extent.bounds().high, widest_lanes_);
    return typical(p_.across.extent) >= kFewestLanes || typical(p_.length()) < kSumWorthLanes;
  }

  /// The last axis of the rows, unless it would make low tiles: a very short one, as of a window in a
  /// convolution's gradient, or a batch inside the steps of a sequence, which a call may make 1.
  ptrdiff_t tiled_axis(const LoopAxes& rows) const {
    const auto extent = [](const LoopAxis& axis) { return typical(axis.extent); };
    if (extent(rows.back()) < kShortAxis) return std::ranges::max_element(rows, {}, extent) - rows.begin();
    const bool is_inner_batch = rows.size() == 2 && least(rows[1].extent) < kShortAxis &&
                                least(rows[0].extent) >= kTallest && !node_.operands[0].as<ir::Windows>();
    return is_inner_batch ? 0 : std::ssize(rows) - 1;
  }

  Index operand_index(int position) const {
    return term_index(node_, position, subrange(domain_.index(), 0, rank_), subrange(domain_.index(), rank_));
  }

  Survey survey_of(int position) const {
    Surveyor surveyor(kernel_.leaves);
    surveyor.compute(node_.operands[position], operand_index(position));
    return surveyor.take();
  }

  /// What an operand's loads advance by along `axis`, at most; none if that is not a constant.
  std::optional<int64_t> stride(int position, const LoopAxis& axis) const {
    const Survey survey = survey_of(position);
    if (std::ranges::any_of(survey.scattered, [&](const Size& size) { return size.mentions(axis.variable); }))
      return std::nullopt;
    int64_t longest = 0;
    for (const Size& address : survey.loads) {
      const std::optional<Size> slope = address.slope(axis.variable);
      if (!slope || !slope->is_constant() || slope->constant() < 0) return std::nullopt;
      longest = std::max(longest, slope->constant());
    }
    return longest;
  }

  int64_t vector_bytes() const { return int64_t{p_.lanes} * element_bytes_; }
  bool fits(const Size& elements, int64_t cache_bytes) const {
    return target::stays_in(cache_bytes, typical(elements) * element_bytes_);
  }
  /// For a stride in an operand.
  bool competes_for_sets(int64_t stride, int position) const {
    return stride > 0 &&
           stride * byte_width(node_.operands[position].element()) % (target_.cache_way_bytes / 2) == 0;
  }
  /// Where its factors hold the operands as they are.
  void choose_short_dot() {
    const bool is_chosen = kernel_.short_dot && p_.panel == 1;
    const std::optional<target::ShortDot> kind = is_chosen ? kernel_.short_dot : target_.short_dot;
    const auto holds = [&](ElementType factor, int position) {
      const ElementType own = node_.operands[position].element();
      return own == factor || byte_width(own) < byte_width(factor);
    };
    if (p_.type != ElementType::I32 || !kind ||
        (!is_chosen && !(holds(kind->left, 1 - p_.panel) && holds(kind->right, p_.panel))) ||
        provably_at_most(p_.summed.back().extent, 1))
      return;
    p_.short_dot = kind;
    element_bytes_ = byte_width(kind->right);
  }

  /// With no vectors, integers share their few registers with all addresses.
  bool has_few_registers() const { return target_.is_bare_metal() && is_integer(p_.type); }
  int registers() const {
    if (has_few_registers()) return kIntegerRegisters;
    // The product for small weights keeps a vector of ones, and plain NEON's has each operand in two halves.
    if (p_.short_dot && p_.short_dot->largest_right < INT8_MAX && !target_.has_extension)
      return target_.vector_registers - 1;
    const bool has_halves =
        p_.short_dot && target_.architecture == target::Architecture::Arm64 && !target_.has_extension;
    return target_.vector_registers - (has_halves ? kRegistersForHalves : 0);
  }
  int most_columns() const { return has_few_registers() ? kMostIntegerColumns : kMostColumns; }

  void choose_tile() {
    const auto columns = static_cast<int64_t>(typical(p_.column_count())) - (p_.has_narrow_column() ? 1 : 0);
    const Size& rows = p_.down.extent;
    if (rows == 1) {
      p_.width = balanced(columns, most_columns());
      p_.block = block_length(kMostColumns);
      return;
    }
    const std::optional<int64_t> row_stride = stride(1 - p_.panel, p_.down);
    const int tallest =
        !row_stride || competes_for_sets(*row_stride, 1 - p_.panel) ? kTallestAwkward : kTallest;
    const int64_t count = rows.is_constant() ? rows.constant() : kRowQuantum;
    Cost least_cost = INFINITY;
    for (int width = 1; width <= std::min<int64_t>(columns, kMostColumns); ++width) {
      // Beside the accumulators there are a vector for each column and one broadcast scalar. With no register
      // to spare, LLVM spills.
      int height = std::min(tallest, (registers() - 2) / width - 1);
      if (height < 2 || balanced(columns, width) != width) continue;
      while (!rows.is_constant() && kRowQuantum % height != 0) --height;
      const bool is_far = !fits(p_.length() * width * p_.lanes, target_.l1_bytes);
      const Cost cost = over_pieces(columns, width, [&](int w) {
        return over_pieces(count, height, [&](int h) { return target::cost_of_tile(h, w, is_far); });
      });
      if (cost < least_cost)
        std::tie(p_.height, p_.width, least_cost) = std::tuple(balanced(count, height), width, cost);
    }
    p_.block = block_length(p_.width);
  }

  /// A block of the panel streams through the second-level cache, beside the next one and the rows.
  int64_t block_length(int width) const {
    const int64_t terms = target::room_for_stream(target_.l2_bytes) / (width * vector_bytes());
    if (keeps_order_ || p_.row_count() == 1 || p_.length().bounds().high <= terms + terms / kBlockSlack)
      return 0;
    const Size& extent = p_.summed[0].extent;
    int64_t block =
        std::max<int64_t>(1, std::llround(static_cast<double>(terms) / typical(p_.inner_terms())));
    if (extent.is_constant()) block = ceil_div(extent.constant(), ceil_div(extent.constant(), block));
    if (p_.summed.size() == 1) block = round_up(block, std::max(widest_lanes_, p_.fold()));
    return provably_at_most(extent, block) ? 0 : block;
  }

  bool pack_known_panel() {
    const ir::Value panel = node_.operands[p_.panel];
    const LoopAxes axes = joined(joined(p_.panels.outer, p_.summed), {p_.across});
    if (!kernel_.known.contains(panel) || !is_static(extents_of(axes))) return false;
    Size rest = flatten(operand_index(p_.panel), panel.shape());
    Dims strides;
    for (const LoopAxis& axis : axes) {
      const std::optional<Size> slope = rest.slope(axis.variable);
      if (!slope || !slope->is_constant()) return false;
      strides.push_back(slope->constant());
      rest -= *slope * axis.variable;
    }
    if (rest != 0) return false;

    const int64_t columns = p_.column_count().constant();
    const int64_t inner = p_.summed.back().extent.constant();
    Packing::Width last = p_.column_width(columns - 1);
    if (is_float(p_.type) && !keeps_order_ && stride(1 - p_.panel, p_.summed.back()) == 1) {
      const uint64_t pieces = std::clamp<int64_t>(inner / kFewestTermsInSplit, 1, widest_lanes_);
      last.fold = std::min(widest_lanes_ / last.lanes, static_cast<int>(std::bit_floor(pieces)));
    }
    int64_t column_stride =
        p_.length().constant() / inner * round_up(inner, columns == 1 ? last.fold : p_.fold()) * p_.lanes;
    if (columns > 1 && competes_for_sets(column_stride, p_.panel)) {
      column_stride +=
          std::max<int64_t>(p_.lanes * p_.fold(),
                            target_.has_vectors() ? target::kAlignment / 2 / byte_width(panel.element()) : 0);
    }
    p_.packing = {panel.element(),
                  ir::to_dims(extents_of(p_.panels.outer)),
                  ir::to_dims(extents_of(p_.summed)),
                  strides,
                  columns,
                  column_stride,
                  p_.lanes,
                  p_.fold(),
                  last.lanes,
                  last.active,
                  last.fold};
    p_.source = Source::Packed;
    p_.panel_argument = kernel_.leaves.places.at(panel).buffer;
    return true;
  }

  /// False if the panel's vectors would have to be gathered for too few rows to repay that.
  bool choose_copying() {
    const double reuse = typical(p_.row_count());
    const std::optional<int64_t> across = stride(p_.panel, p_.across);
    p_.lies_folded = p_.short_dot && across == p_.fold() && stride(p_.panel, p_.summed.back()) == 1 &&
                     p_.summed.back().extent == p_.fold() && floor_mod(p_.across.extent, p_.lanes) == 0;
    if ((across && *across <= 1) || p_.lies_folded) {
      const bool is_far =
          reuse > kRowsThatRepayCopying && !fits(p_.length() * p_.across.extent, target_.l1_bytes);
      const bool is_widened = p_.lies_folded && element_bytes_ > 1;
      // Each tile would work the same vectors out again.
      const bool is_dear = !target_.is_bare_metal() && reuse > p_.height &&
                           ((p_.short_dot && !p_.lies_folded) || is_widened ||
                            survey_of(p_.panel).cost > kCheapestCopiedPanel);
      if (is_far || is_dear) p_.source = Source::Copied;
      return true;
    }
    const LoopAxis& inner = p_.summed.back();
    const bool runs_along_sum = stride(p_.panel, inner) == 1 && 2 * typical(inner.extent) >= p_.lanes;
    p_.source = runs_along_sum && !p_.short_dot ? Source::CopiedTransposed : Source::Copied;
    p_.lone_row_copies = true;
    return reuse >= (runs_along_sum && p_.short_dot ? kRowsThatRepayFolding : kRowsThatRepayGathering);
  }

  void choose_order() {
    const Size rows = p_.row_count();
    // Whichever does not fit the cache should pass through it only once.
    p_.rows_outermost = fits(p_.length() * p_.across.extent, target_.l2_bytes) &&
                        !fits(rows * (p_.length() + p_.across.extent), target_.l2_bytes) && !p_.copies() &&
                        p_.block == 0 && rows != 1;
    p_.fetches_ahead = p_.packing && !p_.rows_outermost && rows != 1 && kernel_.has_far_weights;
    const int64_t enough = kTurnsForWorker * kernel_.workers;
    if (least(element_count(extents_of(p_.panels.outer))) >= enough) {
      p_.shared = Shared::Panels;
      p_.panels = shared(p_.panels, kernel_.workers);
    } else if (rows == 1 || (least(p_.column_count()) >= enough * p_.width && !p_.rows_outermost)) {
      p_.shared = Shared::Columns;
    } else if (least(element_count(extents_of(p_.lines.outer))) >= kSharedLines) {
      p_.shared = Shared::Lines;
      p_.lines = shared(p_.lines, kernel_.workers);
    }
  }

  /// Without an instruction for it, widening an F16 takes longer than a tile's multiply-adds do.
  void choose_widening() {
    if (p_.packing && p_.packing->type == ElementType::F16 && !target_.converts_halves &&
        !target_.is_bare_metal() && typical(p_.row_count()) > p_.height)
      p_.source = Source::PackedAndCopied;
  }

  ProductLoops::ColumnGroups column_groups(int most) const {
    const Size& extent = p_.across.extent;
    if (!extent.is_constant()) {
      const int width = std::min(most, kMostVaryingColumns);
      return {width, floor_div(extent, int64_t{width} * p_.lanes)};
    }
    const int64_t total = p_.column_count().constant() - (p_.has_narrow_column() ? 1 : 0);
    if (total == 0) return {};
    const int width = balanced(total, most);
    return {width, std::min(total, extent.constant() / p_.lanes) / width};
  }

  int sums_for(int64_t rows, int columns) const {
    if (keeps_order_ || has_few_registers()) return 1;
    if (rows == 1) columns = static_cast<int>(std::min<double>(typical(p_.column_count()), kMostColumns));
    return static_cast<int>(
        std::clamp<int64_t>(p_.summed.back().extent.bounds().high / p_.fold() / kFewestTermsInSplit, 1,
                            ceil_div(target_.pipelined_sums, rows * columns)));
  }

  /// For tiles of each size that can occur.
  void choose_tile_code() {
    for (const int height : kLeftoverHeights) {
      if (height < p_.height && !p_.down.extent.is_constant()) p_.leftover_heights.push_back(height);
    }
    p_.splits.resize(p_.height + 1);
    for (int rows = 1; rows <= p_.height; ++rows)
      p_.splits[rows] = {sums_for(rows, p_.width), sums_for(rows, 1), sums_for(std::max(rows, 2), 1)};
    p_.unrolled_terms = kShortAxis;
    p_.doubled_vectors = has_few_registers() ? 0 : kSmallTile;
    p_.most_finished = static_cast<int>(kLargestEpilogue / domain_.survey().cost);
    p_.finishes_pairs = has_chain_to_pair(domain_.survey(), target_);
    p_.fewest_turned_lanes = kFewestLanes;
    const double tiles =
        typical(element_count(extents_of(p_.lines.outer)) * ceil_div(p_.down.extent, p_.height));
    for (int columns = 0; columns <= kMostColumns && p_.fetches_ahead; ++columns) {
      int64_t& count = p_.fetchers.emplace_back(1);
      while (count < kMostFetchers && static_cast<double>(2 * count * columns) <= tiles) count *= 2;
    }
  }

  void make_room() {
    if (p_.block > 0) {
      const Size vectors = max(upper_bound(p_.row_count()) * p_.width,
                               element_count(extents_of(p_.lines.outer)) * kMostColumns);
      p_.totals_argument = kernel_.add_scratch(upper_bound(vectors) * p_.lanes * byte_width(p_.type));
    } else {
      p_.parked_vectors = std::max(p_.height * p_.width, kMostColumns);
    }
    if (!p_.copies()) return;
    // A transposed square, or a fold, may run over the end.
    const Size terms =
        (p_.block > 0 ? p_.block : p_.summed[0].extent) * p_.inner_terms() + std::max(p_.lanes, p_.fold());
    const int64_t width = p_.down.extent.bounds().low > 1 ? p_.width : kMostColumns;
    p_.copy_argument = kernel_.add_scratch(upper_bound(terms) * width * vector_bytes());
  }

  Kernel& kernel_;
  const target::Target& target_;
  bool keeps_order_;
  const ir::Node& node_;
  size_t rank_;
  Domain domain_;
  ProductLoops p_;
  int element_bytes_;  ///< Of the panel, in registers.
  int widest_lanes_;
};

}  // namespace

std::optional<target::ShortDot> short_dot_by_range(const ir::Node& product, const target::Target& target) {
  const ElementType rows = product.operands[0].element();
  const ir::Value right = product.operands[1];
  if (rows == ElementType::I8 && right.element() == ElementType::U8 && optimize::has_nibbles(right))
    return target.nibble_short_dot();
  const std::optional<target::ShortDot> small = target.small_short_dot();
  return small && rows == small->left && optimize::is_small_bytes(right, small->largest_right) ? small
                                                                                               : std::nullopt;
}

bool choose_product(Kernel& kernel, const target::Target& target, const Options& options) {
  return ProductChooser(kernel, target, options).run();
}

}  // namespace ferrule::plan::cpu
