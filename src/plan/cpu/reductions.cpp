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
  ReductionLoops loops{shared(nest_of(domain.axes_of(kKept), vectors, interleave), kernel.workers),
                       nest_of(domain.axes_of(kReduced), vectors, interleave)};
  loops.terms.narrow_tail = false;
  if (!keeps_order) loops.block = block_length(work, loops.terms);
  kernel.index = domain.index();
  kernel.locality = domain.survey().locality;
  kernel.loops = std::move(loops);
}

}  // namespace ferrule::plan::cpu
