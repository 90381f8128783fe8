#include "plan/cpu/choices.hpp"

#include "ir/vector_routines.hpp"

namespace ferrule::plan::cpu {

Size cost_of(const Work& work, const Size& elements, const target::Target& target) {
  if (const auto* op = work.node ? work.node->as<ir::Routine>() : nullptr)
    return at_least(elements, 2) * elements * target::cost_of_problem(*op);
  if (work.anchors.empty()) return target::cost_of_pass(elements);
  const Size terms = elements * element_count(reduced_extents(*work.anchors[0]));
  return work.product() ? cost_of_product(target, terms, work.anchors[0]->types[0].element)
                        : target::cost_of_pass(terms);
}

static void choose_routine(Kernel& kernel, const ir::Routine& op, const target::Target& target,
                           const Options& options) {
  if (const auto call =
          vector_call(op, target.has_vectors() ? target.vector_bytes : 0, options.is_reproducible)) {
    kernel.add_scratch(call->scratch_bytes);
    kernel.loops = RoutineLoop{call->symbol, call->option, call->problems};
    return;
  }
  for (const ir::Type& type : form_of(op).scratch) kernel.add_scratch(byte_count(type));
  kernel.loops = RoutineLoop{symbol_of(op), op.option};
}

void choose_loops(Kernel& kernel, const target::Target& target, const Options& options) {
  const Work& work = kernel.work;
  const ir::Node& node = work.main_node();
  if (kernel.threads > 1) {
    kernel.surplus = cost_of(work, kernel.elements(), target) - target.cost_worth_sharing;
    if (kernel.surplus.bounds().high >= 0) kernel.workers = kernel.threads;
  }
  if (work.node && node.as<ir::Scatter>()) return choose_scatter(kernel, target);
  if (work.node && node.as<ir::Cumulative>()) return choose_cumulative(kernel, target);
  if (work.node) return choose_routine(kernel, *node.as<ir::Routine>(), target, options);
  if (work.anchors.empty()) return choose_map(kernel, target);
  if (!work.product() || !choose_product(kernel, target, options)) choose_reduction(kernel, target, options);
}

}  // namespace ferrule::plan::cpu
