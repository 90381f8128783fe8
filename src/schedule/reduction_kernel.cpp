// Reductions, with vectors either along a kept axis or along a reduced one and combined at the end.
#include "schedule/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

constexpr int kKept = 0;
constexpr int kReduced = 1;
/// Independent accumulators hide an addition's latency; they are worth their code only round short bodies.
constexpr int kAccumulators = 4;
constexpr int kShortBody = 24;
constexpr double kLaneSumInstructions = 10;

class Reduction {
 public:
  Reduction(const ir::Node& node, const Outputs& outputs)
      : node_(node),
        outputs_(outputs),
        rank_(node.types[0].rank()),
        is_fold_(node.as<ir::Fold>() != nullptr) {}

  void emit(Elements& elements, const std::optional<Rows>& rows) {
    const ir::Shape reduced = reduced_extents(node_);
    const std::vector<int> groups = joined(std::vector(rank_, kKept), std::vector(reduced.size(), kReduced));
    const Domain domain(elements, joined(node_.types[0].shape, reduced), groups, rows,
                        [&](Elements& sampled, const Index& index) {
                          finish(sampled, {{subrange(index, 0, rank_), {}}},
                                 {step(sampled, initial(sampled), index, {}, {})});
                        });
    Nest kept{{}, {}, domain.axes_of(kKept)};
    Nest terms{{}, {}, domain.axes_of(kReduced)};
    if (elements.frame().is_kernel()) {
      const Vectorization vectors =
          choose_vectors(domain, elements.context().target, [&](const LoopAxis& axis) {
            if (axis.group == kKept) return std::optional(0.0);
            return is_fold_
                       ? std::nullopt
                       : std::optional(kLaneSumInstructions / std::max(1.0, typical(element_count(reduced))));
          });
      const bool is_long = vectors.axis && typical(vectors.axis->extent) >= 2 * vectors.lanes;
      const int interleave = is_long && domain.survey().instructions <= kShortBody ? kAccumulators : 1;
      kept = arrange(kept.unrolled, vectors, interleave);
      terms = arrange(terms.unrolled, vectors, interleave);
      terms.narrow_tail = false;
    }
    sweep(elements.frame(), kept, {},
          [&](const std::vector<Point>& points) { reduce(elements, domain, terms, points); });
  }

 private:
  ir::BinaryOp op() const { return node_.as<ir::Dot>() ? ir::BinaryOp::Add : node_.as<ir::Reduce>()->op; }

  Regs initial(Elements& elements) const {
    if (!is_fold_)
      return {element_constant(elements.frame().builder(), identity_of(op(), node_.types[0].element), 0)};
    return map_each(subrange(node_.operands, node_.types.size()),
                    [&](ir::Value value) { return elements.at(value, {}, {}); });
  }

  /// The accumulators after one more term, in the lanes that `working` selects.
  Regs step(Elements& elements, const Regs& totals, const Index& index, const Lanes& lanes,
            Reg working) const {
    const auto operand = [&](int position) {
      return elements.at(node_.operands[position],
                         term_index(node_, position, subrange(index, 0, rank_), subrange(index, rank_)),
                         lanes);
    };
    if (is_fold_) {
      return elements.call(
          *node_.regions[0],
          joined(totals, map_each(ir::axis_range(0, static_cast<int>(totals.size())), operand)));
    }
    const Reg first = operand(0);
    const Reg total = node_.as<ir::Dot>() ? fma(first, operand(1), totals[0]) : apply(op(), totals[0], first);
    return {working ? select(working, total, totals[0]) : total};
  }

  void finish(Elements& elements, const std::vector<Site>& sites, const std::vector<Regs>& totals) const {
    for (int i = 0; i < sites.size(); ++i) {
      for (int k = 0; k < totals[i].size(); ++k) {
        elements.assume(node_.result(k), sites[i].index, sites[i].lanes,
                        round_to(totals[i][k], node_.types[k].element));
      }
    }
    store_sites(elements, outputs_, sites);
  }

  void reduce(Elements& elements, const Domain& domain, const Nest& terms,
              const std::vector<Point>& points) const {
    loop::Builder& b = elements.frame().builder();
    const auto read = [&](const Regs& variables) {
      return map_each(variables, [&](Reg variable) { return b.get(variable); });
    };
    // For each point and each slot of the inner loop, one variable for each result.
    std::vector<Regs> accumulators;
    for (const Point& point : points) {
      for (int slot = 0; slot < terms.interleave; ++slot) {
        const int lanes = std::max(point.lanes.count, terms.lanes);
        accumulators.push_back(
            map_each(initial(elements), [&](Reg start) { return b.variable(splat(start, lanes)); }));
      }
    }
    sweep(elements.frame(), terms, {}, [&](const std::vector<Point>& term_points) {
      for (const Point& term : term_points) {
        Reg working = term.lanes.full_mask(b);
        if (term.lanes.count < terms.lanes) working = Lanes::first(1, terms.lanes).full_mask(b);
        for (size_t i = 0; i < points.size(); ++i) {
          const Regs& variables = accumulators[i * terms.interleave + term.slot];
          Point both = points[i];
          both.values.insert(term.values.begin(), term.values.end());
          const Regs totals = step(elements, read(variables), domain.index(both),
                                   terms.lanes > 1 ? term.lanes : both.lanes, working);
          for (int k = 0; k < totals.size(); ++k) b.set(variables[k], totals[k]);
        }
      }
    });
    std::vector<Site> sites;
    std::vector<Regs> totals;
    const auto combine = [&](Reg x, Reg y) { return apply(op(), x, y); };
    for (size_t i = 0; i < points.size(); ++i) {
      sites.push_back({subrange(domain.index(points[i]), 0, rank_), points[i].lanes});
      Regs& total = totals.emplace_back(read(accumulators[i * terms.interleave]));
      for (int slot = 1; slot < terms.interleave; ++slot)
        total[0] = combine(total[0], b.get(accumulators[i * terms.interleave + slot][0]));
      if (terms.lanes > 1) total[0] = across_lanes(total[0], combine);
    }
    finish(elements, sites, totals);
  }

  const ir::Node& node_;
  const Outputs& outputs_;
  size_t rank_;
  bool is_fold_;
};

}  // namespace

void emit_reduction(Elements& elements, const ir::Node& node, const Outputs& outputs,
                    const std::optional<Rows>& rows) {
  Reduction(node, outputs).emit(elements, rows);
}

}  // namespace ferrule::schedule
