#include "plan/cpu/nests.hpp"

#include <cmath>

#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::cpu {
namespace {

using namespace tuning;

/// For each vector, beyond the cost of the scalar code.
Cost cost_of_accesses(const Survey& survey, const Size& variable, int lanes) {
  Cost cost = 0;
  for (const Size& address : survey.loads) cost += target::cost_of_stride(address.slope(variable), lanes);
  for (const Size& address : survey.stores)
    cost += target::cost_of_strided_store(address.slope(variable), lanes);
  const auto moves = [&](const Size& size) { return size.mentions(variable); };
  return cost + (std::ranges::any_of(survey.scattered, moves) ? target::cost_of_scattering(lanes) : 0);
}

bool pairs_vectors(const Survey& survey, const Vectorization& vectors, const target::Target& target) {
  const Size& extent = vectors.axis->extent;
  return has_chain_to_pair(survey, target) &&
         cost_of_accesses(survey, vectors.axis->variable, vectors.lanes) == 0 &&
         (floor_mod(extent, 2 * vectors.lanes) == 0 || least(extent) >= kVectorsWorthPairing * vectors.lanes);
}

/// Lanes count as 32 bits wide at least, since narrower ones have neither masks nor gathers. Where none is
/// needed, narrow integers fill the register.
int lanes_for_narrow(const Survey& survey, const Vectorization& vectors, const target::Target& target) {
  const LoopAxis& axis = *vectors.axis;
  const auto moves = [&](const Size& size) { return size.mentions(axis.variable); };
  int lanes = vectors.lanes;
  if (std::ranges::any_of(joined(survey.margins, survey.counters), moves) ||
      cost_of_accesses(survey, axis.variable, lanes) > 0)
    return lanes;
  while (lanes < target.lanes_of(survey.widest_lane) && floor_mod(axis.extent, 2 * lanes) == 0) lanes *= 2;
  return lanes;
}

}  // namespace

bool has_chain_to_pair(const Survey& survey, const target::Target& target) {
  return target.splits_vectors && target.vector_bytes == 32 && survey.longest_op >= kLongChain &&
         survey.cost <= kLongestPaired && survey.margins.empty();
}

Vectorization choose_vectors(const Domain& domain, const target::Target& target, const AxisCost& extra) {
  const Survey& survey = domain.survey();
  const int widest = target.lanes_of(survey.widest_element);
  Vectorization best;
  Cost best_cost = survey.cost;
  for (const LoopAxis& axis : domain.axes()) {
    const std::optional<Cost> added = extra ? extra(axis) : 0;
    const int lanes = lanes_for(axis.extent.bounds().high, widest);
    if (!added || lanes == 1) continue;
    const double extent = typical(axis.extent);
    const Cost accesses = cost_of_accesses(survey, axis.variable, lanes);
    const Cost cost = (survey.cost + accesses) * std::ceil(extent / lanes) / extent + *added;
    if (cost > best_cost) continue;
    best_cost = cost;
    // A masked gather is slower than the few scalar iterations that it stands for.
    best = {axis, lanes, target.has_masks && accesses == 0};
  }
  if (best.axis)
    best.lanes =
        pairs_vectors(survey, best, target) ? 2 * best.lanes : lanes_for_narrow(survey, best, target);
  return best;
}

Nest nest_of(const LoopAxes& axes, const Vectorization& vectors, int interleave) {
  Nest nest{axes};
  const auto is_vector = [&](const LoopAxis& axis) {
    return vectors.axis && axis.variable == vectors.axis->variable;
  };
  int64_t copies = 1;
  while (!nest.outer.empty() && !is_vector(nest.outer.back()) && nest.outer.back().extent.is_constant() &&
         copies * nest.outer.back().extent.constant() <= kShortAxis) {
    copies *= nest.outer.back().extent.constant();
    nest.unrolled.insert(nest.unrolled.begin(), nest.outer.back());
    nest.outer.pop_back();
  }
  if (std::erase_if(nest.outer, is_vector) > 0) {
    nest.inner = vectors.axis;
    nest.lanes = vectors.lanes;
    nest.interleave = copies > 1 ? 1 : interleave;
    nest.masked_tail = vectors.masked_tail;
  }
  return nest;
}

Nest shared(Nest nest, int workers) {
  if (workers == 1) return nest;
  const ir::Shape outer = extents_of(subrange(nest.outer, 0, nest.outer.size() - nest.abreast.size()));
  if (nest.inner && typical(element_count(outer)) < kSharedTurns) {
    nest.sharing = Nest::Sharing::Inner;
    return nest;
  }
  nest.sharing = Nest::Sharing::Outer;
  int& count = nest.shared_axes = outer.empty() ? 0 : 1;
  while (count < outer.size() && least(element_count(subrange(outer, 0, count))) < kEvenTurns) ++count;
  return nest;
}

}  // namespace ferrule::plan::cpu
