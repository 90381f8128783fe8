// Reductions, Folds, and the products that register tiles do not suit.
#include <cmath>

#include "plan/cpu/choices.hpp"
#include "plan/cpu/nests.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::cpu {
namespace {

using namespace tuning;

constexpr int kKept = 0;
constexpr int kReduced = 1;

int64_t block_length(const Work& work, const Nest& terms) {
  if (std::ranges::none_of(work.anchors, is_float_sum) || (terms.outer.empty() && !terms.inner)) return 0;
  const int64_t width = int64_t{terms.lanes} * terms.interleave;
  if (element_count(reduced_extents(*work.anchors[0])).bounds().high <= kFewestBlocks * kTermsInBlock * width)
    return 0;
  if (terms.outer.empty()) return kTermsInBlock * width;
  double inner_terms =
      terms.inner ? std::max(1.0, typical(terms.inner->extent) / static_cast<double>(width)) : 1;
  for (const LoopAxis& axis : subrange(terms.outer, 1)) inner_terms *= typical(axis.extent);
  return std::max<int64_t>(1, static_cast<int64_t>(kTermsInBlock / inner_terms));
}

/// Takes the last of the kept loops along which neighbours load some of the same vectors, whether the same
/// factor or overlapping windows, and takes those from `loads`.
std::optional<LoopAxis> take_sharing_axis(LoopAxes& axes, std::vector<Size>& loads, const LoopAxis& term) {
  for (size_t k = axes.size(); k-- > 0;) {
    const LoopAxis axis = axes[k];
    const auto is_shared = [&](const Size& address) {
      const std::optional<Size> step = address.slope(axis.variable);
      return step && (*step == 0 || step == address.slope(term.variable));
    };
    if (typical(axis.extent) < kFewestNeighbours || std::erase_if(loads, is_shared) == 0) continue;
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(k));
    return axis;
  }
  return std::nullopt;
}

/// Makes several totals abreast, along one or two axes, where that lets them share loads.
void share_loads(ReductionLoops& loops, const Domain& domain, const target::Target& target) {
  Nest& kept = loops.kept;
  const Survey& survey = domain.survey();
  const LoopAxes terms = domain.axes_of(kReduced);
  const auto totals_in = [&](int registers) {
    return static_cast<int>(std::min<double>(registers, kLargestEpilogue / survey.cost));
  };
  const int most = totals_in(target.vector_registers / 2);
  if (!kept.inner || terms.empty() || most < kAccumulators) return;
  std::vector<Size> loads = survey.loads;
  std::erase_if(loads, [&](const Size& address) {
    return !address.mentions(kept.inner->variable) || !address.mentions(terms.back().variable);
  });
  LoopAxes outer = joined(kept.outer, kept.unrolled);
  const std::optional<LoopAxis> last = take_sharing_axis(outer, loads, terms.back());
  if (!last) return;
  kept.lanes = std::min(kept.lanes, target.lanes_of(survey.widest_element));  // No room for pairs.
  const std::optional<LoopAxis> other = take_sharing_axis(outer, loads, terms.back());
  const auto balanced = [](const LoopAxis& axis, int limit) {
    const int64_t extent = axis.extent.is_constant() ? axis.extent.constant() : limit;
    return static_cast<int>(ceil_div(extent, ceil_div(extent, limit)));
  };
  if (other) {
    // The operands come from the second-level cache, so a tile takes all the vectors of each line that it
    // fetches.
    kept.interleave = 2 * target.vector_bytes == target::kAlignment ? std::min(kept.interleave, 2) : 1;
    const int tile = totals_in(target.vector_registers * 3 / 4) / kept.interleave;
    const int rows = balanced(*other, static_cast<int>(std::sqrt(tile)));
    kept.abreast = {rows, balanced(*last, tile / rows)};
    outer.push_back(*other);
  } else {
    kept.abreast = {balanced(*last, most)};
    kept.interleave =
        std::min(kept.interleave, std::clamp(kMostNeighbours / kept.abreast[0], 1, most / kept.abreast[0]));
  }
  kept.outer = joined(outer, {*last});
  kept.unrolled.clear();
  kept.peeled = last->extent.is_constant() && last->extent.constant() > kept.abreast.back() &&
                std::ranges::any_of(survey.margins,
                                    [&](const Size& margin) { return margin.mentions(last->variable); });
  const Size& window = terms.back().extent;
  if (!other && loops.terms.unrolled.empty() && window.is_constant() && window.constant() <= kLongestWindow) {
    loops.terms.unrolled = {terms.back()};
    loops.terms.outer.pop_back();
  }
}

}  // namespace

void choose_reduction(Kernel& kernel, const target::Target& target, const Options& options) {
  const Work& work = kernel.work;
  const ir::Shape space = work.space();
  const ir::Shape reduced = reduced_extents(*work.anchors[0]);
  const Domain domain =
      domain_of_sums(kernel, joined(std::vector(space.size(), kKept), std::vector(reduced.size(), kReduced)));
  const bool keeps_order = options.is_reproducible || work.anchors[0]->as<ir::Fold>();
  const Vectorization vectors =
      choose_vectors(domain, target, [&](const LoopAxis& axis) -> std::optional<Cost> {
        if (axis.kind == kKept) return 0;
        if (keeps_order) return std::nullopt;
        return target::kLaneSum / std::max(1.0, typical(element_count(reduced)));
      });
  const bool is_long =
      vectors.axis && typical(vectors.axis->extent) >= kVectorsWorthAccumulators * vectors.lanes;
  const int interleave = is_long && domain.survey().cost <= kShortBody ? kAccumulators : 1;
  ReductionLoops loops{nest_of(domain.axes_of(kKept), vectors, interleave),
                       nest_of(domain.axes_of(kReduced), vectors, interleave)};
  share_loads(loops, domain, target);
  if (domain.axes_of(kKept).empty()) kernel.workers = 1;
  loops.kept = shared(loops.kept, kernel.workers);
  loops.terms.narrow_tail = false;
  if (!keeps_order) loops.block = block_length(work, loops.terms);
  kernel.index = domain.index();
  kernel.locality = domain.survey().locality;
  kernel.loops = std::move(loops);
}

}  // namespace ferrule::plan::cpu
