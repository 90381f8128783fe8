// Reductions, with vectors either along a kept axis or along a reduced one and combined at the end.
#include "lower/cpu/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

Regs read(const Regs& variables) {
  return map_each(variables, [](Reg variable) { return variable.builder->get(variable); });
}

class Reduction {
 public:
  Reduction(Elements& elements, const plan::Kernel& kernel, const plan::ReductionLoops& loops)
      : elements_(elements),
        frame_(elements.frame()),
        kernel_(kernel),
        loops_(loops),
        anchors_(kernel.work.anchors),
        node_(*anchors_[0]),
        rank_(node_.types[0].rank()) {}

  void emit() const {
    sweep(frame_, loops_.kept, {}, [&](const Iterations& iterations) { reduce(iterations); });
  }

 private:
  /// The op of the `k`-th total, which is not a Fold's.
  ir::BinaryOp op(size_t k) const {
    return node_.as<ir::Dot>() ? ir::BinaryOp::Add : anchors_[k]->as<ir::Reduce>()->op;
  }

  Regs combined(const Regs& a, const Regs& b) const {
    Regs totals;
    for (size_t k = 0; k < a.size(); ++k) totals.push_back(apply(op(k), a[k], b[k]));
    return totals;
  }

  Regs initial() const {
    if (node_.as<ir::Fold>()) return start_fold(elements_, node_);
    Regs identities;
    for (size_t k = 0; k < anchors_.size(); ++k)
      identities.push_back(
          element_constant(frame_.builder(), identity_of(op(k), anchors_[k]->types[0].element), 0));
    return identities;
  }

  /// The accumulators after one more term, in the lanes that `working` selects.
  Regs with_next_term(const Regs& totals, const Index& index, const Lanes& lanes, Reg working) const {
    const auto index_of = [&](int operand) {
      return plan::term_index(node_, operand, subrange(index, 0, rank_), subrange(index, rank_));
    };
    const auto operand = [&](int position) {
      return elements_.at(node_.operands[position], index_of(position), lanes);
    };
    if (node_.as<ir::Fold>()) return fold_term(elements_, node_, totals, index_of(0), lanes);
    const auto with_term = [&](size_t k) {
      if (node_.as<ir::Dot>()) {
        const Reg left = operand(0);
        return multiply_add(left, operand(1), totals[0]);
      }
      const ir::Value value = anchors_[k]->operands[0];
      const Reg term = elements_.at(value, index_of(0), lanes);
      const Regs factors = op(k) == ir::BinaryOp::Add ? elements_.factors(value, term) : Regs{};
      return factors.empty() ? apply(op(k), totals[k], term)
                             : multiply_add(factors[0], factors[1], totals[k]);
    };
    Regs next;
    for (size_t k = 0; k < totals.size(); ++k)
      next.push_back(working ? select(working, with_term(k), totals[k]) : with_term(k));
    store_sites(elements_, kernel_.work.terms, subrange(kernel_.outputs, kernel_.work.results.size()),
                {{index_of(0), lanes}});
    return next;
  }

  /// For each iteration, and each strand of the inner loop, a variable for each result.
  std::vector<Regs> make_accumulators(const Iterations& iterations, int strands, int lanes) const {
    loop::Builder& b = frame_.builder();
    std::vector<Regs> accumulators;
    for (const Iteration& iteration : iterations) {
      const auto make = [&](Reg start) {
        return b.variable(splat(start, std::max(iteration.lanes.count, lanes)));
      };
      for (int strand = 0; strand < strands; ++strand) accumulators.push_back(map_each(initial(), make));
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
          const Regs totals = with_next_term(read(variables), index_at(kernel_, both),
                                             terms.lanes > 1 ? term.lanes : both.lanes, working);
          for (int k = 0; k < totals.size(); ++k) b.set(variables[k], totals[k]);
        }
      }
    });
    std::vector<Regs> totals;
    for (size_t first = 0; first < accumulators.size(); first += terms.interleave) {
      Regs& total = totals.emplace_back(read(accumulators[first]));
      for (int strand = 1; strand < terms.interleave; ++strand)
        total = combined(total, read(accumulators[first + strand]));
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
        const Regs totals = combined(read(sums[i]), parts[i]);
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
        totals[i][k] = across_lanes(totals[i][k], [&](Reg x, Reg y) { return apply(op(k), x, y); });
      sites.push_back({subrange(index_at(kernel_, iterations[i]), 0, rank_), iterations[i].lanes, totals[i]});
    }
    finish_sites(elements_, kernel_.work, kernel_.outputs, sites);
  }

  Elements& elements_;
  Frame& frame_;
  const plan::Kernel& kernel_;
  const plan::ReductionLoops& loops_;
  const plan::Nodes& anchors_;
  const ir::Node& node_;
  size_t rank_;
};

}  // namespace

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ReductionLoops& loops) {
  Reduction(elements, kernel, loops).emit();
}

}  // namespace ferrule::lower::cpu
