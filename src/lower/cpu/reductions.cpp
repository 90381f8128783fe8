// Reductions, with vectors either along a kept axis or along a reduced one and combined at the end.
#include "lower/cpu/kernels.hpp"
#include "lower/totals.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

class Reduction {
 public:
  Reduction(Elements& elements, const plan::Kernel& kernel, const plan::ReductionLoops& loops)
      : elements_(elements),
        frame_(elements.frame()),
        kernel_(kernel),
        loops_(loops),
        totals_(elements, kernel),
        rank_(kernel.work.space().size()) {}

  void emit() const {
    sweep(frame_, loops_.kept, {}, [&](const Iterations& iterations) { reduce(iterations); });
  }

 private:
  /// For each iteration, and each strand of the inner loop, a variable for each result.
  std::vector<Regs> make_accumulators(const Iterations& iterations, int strands, int lanes) const {
    loop::Builder& b = frame_.builder();
    std::vector<Regs> accumulators;
    for (const Iteration& iteration : iterations) {
      const auto make = [&](Reg start) {
        return b.variable(splat(start, std::max(iteration.lanes.count, lanes)));
      };
      for (int strand = 0; strand < strands; ++strand)
        accumulators.push_back(map_each(totals_.initial(), make));
    }
    return accumulators;
  }

  /// For each iteration, its results over `terms`, whose variables are first moved on by `skipped`.
  std::vector<Regs> accumulate(const Nest& terms, const Iterations& iterations,
                               const ir::SizeBindings& skipped = {}) const {
    loop::Builder& b = frame_.builder();
    const std::vector<Regs> accumulators = make_accumulators(iterations, terms.interleave, terms.lanes);
    sweep(frame_, terms, {}, [&](const Iterations& term_iterations) {
      for (Iteration term : term_iterations) {
        for (const auto& [name, count] : skipped) term.values.at(name) += count;
        const bool is_scalar_tail = term.lanes.count < terms.lanes;
        const Reg working = (is_scalar_tail ? Lanes::first(1, terms.lanes) : term.lanes).full_mask(b);
        for (size_t i = 0; i < iterations.size(); ++i) {
          const Regs& variables = accumulators[i * terms.interleave + term.strand];
          Iteration both = iterations[i];
          both.values.insert(term.values.begin(), term.values.end());
          const Regs totals = totals_.with_next_term(read(variables), index_at(kernel_, both),
                                                     terms.lanes > 1 ? term.lanes : both.lanes, working);
          for (int k = 0; k < totals.size(); ++k) b.set(variables[k], totals[k]);
        }
      }
    });
    std::vector<Regs> totals;
    for (size_t first = 0; first < accumulators.size(); first += terms.interleave) {
      Regs& total = totals.emplace_back(read(accumulators[first]));
      for (int strand = 1; strand < terms.interleave; ++strand)
        total = totals_.combined(total, read(accumulators[first + strand]));
    }
    return totals;
  }

  std::vector<Regs> accumulate_in_blocks(Nest terms, const Iterations& iterations, int64_t length) const {
    const std::vector<Regs> sums = make_accumulators(iterations, 1, terms.lanes);
    LoopAxis& axis = terms.outer.empty() ? *terms.inner : terms.outer[0];
    const Size extent = axis.extent;
    frame_.loop(ceil_div(extent, length), [&](const Size& block) {
      axis.extent = floor_mod(extent, length) == 0
                        ? length
                        : frame_.name(frame_.evaluate(min(extent - block * length, length)), length);
      const std::vector<Regs> parts = accumulate(terms, iterations, {{axis.variable.name(), block * length}});
      for (int i = 0; i < sums.size(); ++i) {
        const Regs totals = totals_.combined(read(sums[i]), parts[i]);
        for (int k = 0; k < totals.size(); ++k) frame_.builder().set(sums[i][k], totals[k]);
      }
    });
    return map_each(sums, read);
  }

  void reduce(const Iterations& iterations) const {
    const Nest& terms = loops_.terms;
    std::vector<Regs> totals = loops_.block > 0 ? accumulate_in_blocks(terms, iterations, loops_.block)
                                                : accumulate(terms, iterations);
    Sites sites;
    for (size_t i = 0; i < iterations.size(); ++i) {
      for (size_t k = 0; k < totals[i].size() && terms.lanes > 1; ++k)
        totals[i][k] = across_lanes(totals[i][k], [&](Reg x, Reg y) { return apply(totals_.op(k), x, y); });
      sites.push_back({subrange(index_at(kernel_, iterations[i]), 0, rank_), iterations[i].lanes, totals[i]});
    }
    finish_sites(elements_, kernel_.work, kernel_.outputs, sites);
  }

  Elements& elements_;
  Frame& frame_;
  const plan::Kernel& kernel_;
  const plan::ReductionLoops& loops_;
  Totals totals_;
  size_t rank_;
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ReductionLoops& loops) {
  Reduction(elements, kernel, loops).emit();
}

}  // namespace ferrule::lower::cpu
