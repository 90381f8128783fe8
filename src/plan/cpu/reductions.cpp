// Reductions, Folds, and the products that register tiles do not suit.
#include "plan/cpu/choices.hpp"
#include "plan/cpu/nests.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::cpu {
namespace {

using namespace tuning;

constexpr int kKept = 0;
constexpr int kReduced = 1;

bool is_float_sum(const ir::Node* anchor) {
  const auto* op = anchor->as<ir::Reduce>();
  return is_float(anchor->types[0].element) && (op ? op->op == ir::BinaryOp::Add : !anchor->as<ir::Fold>());
}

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

/// True if neighbours along `axis` load some of the same vectors: the same weights, or overlapping windows.
bool neighbours_share(const Survey& survey, const LoopAxis& axis, const LoopAxis& vectors,
                      const LoopAxis& term) {
  return std::ranges::any_of(survey.loads, [&](const Size& address) {
    const std::optional<Size> step = address.slope(axis.variable);
    return address.mentions(vectors.variable) && address.mentions(term.variable) && step &&
           (*step == 0 || step == address.slope(term.variable));
  });
}

/// Makes several totals abreast along the last axis that lets them share loads, if there is one.
void share_loads(ReductionLoops& loops, const Domain& domain, const target::Target& target) {
  Nest& kept = loops.kept;
  const LoopAxes terms = domain.axes_of(kReduced);
  if (!kept.inner || !kept.unrolled.empty() || terms.empty()) return;
  const auto axis = std::find_if(kept.outer.rbegin(), kept.outer.rend(), [&](const LoopAxis& each) {
    return typical(each.extent) >= kShortAxis &&
           neighbours_share(domain.survey(), each, *kept.inner, terms.back());
  });
  const int64_t most = std::min<int64_t>(target.vector_registers / kRegistersForNeighbour,
                                         static_cast<int64_t>(kLargestEpilogue / domain.survey().cost));
  if (axis == kept.outer.rend() || most < kept.interleave || most < 2) return;
  const int64_t extent = axis->extent.is_constant() ? axis->extent.constant() : most;
  kept.abreast = static_cast<int>(ceil_div(extent, ceil_div(extent, most)));
  kept.interleave =
      target.vector_registers / kept.abreast >= 2 * kRegistersForNeighbour ? std::min(kept.interleave, 2) : 1;
  std::rotate(axis.base() - 1, axis.base(), kept.outer.end());
  const Size& window = terms.back().extent;
  if (loops.terms.unrolled.empty() && window.is_constant() && window.constant() <= kLongestWindow) {
    loops.terms.unrolled = {terms.back()};
    loops.terms.outer.pop_back();
  }
}

}  // namespace

void choose_reduction(Kernel& kernel, const target::Target& target, const Options& options) {
  const Work& work = kernel.work;
  const ir::Shape space = work.space();
  const ir::Shape reduced = reduced_extents(*work.anchors[0]);
  const Domain domain(kernel.leaves, joined(space, reduced),
                      joined(std::vector(space.size(), kKept), std::vector(reduced.size(), kReduced)),
                      kernel.tile, [&](Surveyor& surveyor, const Index& index) {
                        const Index element = subrange(index, 0, space.size());
                        surveyor.accumulate(work, kernel.outputs, element, subrange(index, space.size()));
                        surveyor.finish(work, kernel.outputs, element);
                      });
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
