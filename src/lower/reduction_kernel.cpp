// Reductions, with vectors either along a kept axis or along a reduced one and combined at the end.
#include "lower/kernels.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

constexpr int kKept = 0;
constexpr int kReduced = 1;
/// Independent accumulators hide an addition's latency; they are worth their code only round short bodies.
constexpr int kAccumulators = 4;
constexpr int kShortBody = 24;
constexpr double kLaneSumInstructions = 10;
/// How many terms one accumulator of a long sum takes before it is added to the total.
constexpr int64_t kBlockTerms = 512;

Regs read(const Regs& variables) {
  return map_each(variables, [](Reg variable) { return variable.builder->get(variable); });
}

class Reduction {
 public:
  explicit Reduction(const Task& task)
      : task_(task),
        anchors_(task.step.anchors),
        node_(*anchors_[0]),
        rank_(node_.types[0].rank()),
        is_fold_(node_.as<ir::Fold>() != nullptr) {}

  void emit(Elements& elements) {
    keeps_order_ = elements.context().target.is_reproducible;
    const ir::Shape reduced = reduced_extents(node_);
    const std::vector<int> groups = joined(std::vector(rank_, kKept), std::vector(reduced.size(), kReduced));
    const Domain domain(
        elements, joined(node_.types[0].shape, reduced), groups, task_.rows,
        [&](Elements& sampled, const Index& index) {
          finish_sites(sampled, task_,
                       {{subrange(index, 0, rank_), {}, step(sampled, initial(sampled), index, {}, {})}});
        });
    Nest kept{{}, {}, domain.axes_of(kKept)};
    Nest terms{{}, {}, domain.axes_of(kReduced)};
    if (elements.frame().is_kernel()) {
      const Vectorization vectors =
          choose_vectors(domain, elements.context().target, [&](const LoopAxis& axis) {
            if (axis.group == kKept) return std::optional(0.0);
            return is_fold_ || keeps_order_
                       ? std::nullopt
                       : std::optional(kLaneSumInstructions / std::max(1.0, typical(element_count(reduced))));
          });
      const bool is_long = vectors.axis && typical(vectors.axis->extent) >= 2 * vectors.lanes;
      const int interleave = is_long && domain.survey().instructions <= kShortBody ? kAccumulators : 1;
      kept = arrange(kept.unrolled, vectors, interleave);
      terms = arrange(terms.unrolled, vectors, interleave);
      terms.narrow_tail = false;
      kept.shared = true;
    }
    sweep(elements.frame(), kept, {},
          [&](const std::vector<Point>& points) { reduce(elements, domain, terms, points); });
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

  Regs initial(Elements& elements) const {
    if (is_fold_) {
      return map_each(subrange(node_.operands, node_.types.size()),
                      [&](ir::Value value) { return elements.at(value, {}, {}); });
    }
    Regs identities;
    for (size_t k = 0; k < anchors_.size(); ++k)
      identities.push_back(
          element_constant(elements.frame().builder(), identity_of(op(k), anchors_[k]->types[0].element), 0));
    return identities;
  }

  /// The accumulators after one more term, in the lanes that `working` selects.
  Regs step(Elements& elements, const Regs& totals, const Index& index, const Lanes& lanes,
            Reg working) const {
    const auto index_of = [&](int operand) {
      return term_index(node_, operand, subrange(index, 0, rank_), subrange(index, rank_));
    };
    const auto operand = [&](int position) {
      return elements.at(node_.operands[position], index_of(position), lanes);
    };
    if (is_fold_) {
      return elements.call(
          *node_.regions[0],
          joined(totals, map_each(ir::axis_range(0, static_cast<int>(totals.size())), operand)));
    }
    const auto with_term = [&](size_t k) {
      if (node_.as<ir::Dot>()) {
        const Reg left = operand(0);
        return multiply_add(left, operand(1), totals[0]);
      }
      const ir::Value value = anchors_[k]->operands[0];
      const Reg term = elements.at(value, index_of(0), lanes);
      const Regs factors = op(k) == ir::BinaryOp::Add ? elements.factors(value, term) : Regs{};
      return factors.empty() ? apply(op(k), totals[k], term)
                             : multiply_add(factors[0], factors[1], totals[k]);
    };
    Regs next;
    for (size_t k = 0; k < totals.size(); ++k)
      next.push_back(working ? select(working, with_term(k), totals[k]) : with_term(k));
    store_sites(elements, subrange(task_.outputs, task_.step.results.size()), {{index_of(0), lanes}});
    return next;
  }

  /// For each point, and each slot of the inner loop, a variable for each result.
  std::vector<Regs> make_accumulators(Elements& elements, const std::vector<Point>& points, int slots,
                                      int lanes) const {
    loop::Builder& b = elements.frame().builder();
    std::vector<Regs> accumulators;
    for (const Point& point : points) {
      const auto make = [&](Reg start) {
        return b.variable(splat(start, std::max(point.lanes.count, lanes)));
      };
      for (int slot = 0; slot < slots; ++slot) accumulators.push_back(map_each(initial(elements), make));
    }
    return accumulators;
  }

  /// For each point, its results over `terms`, whose variables are first moved on by `skipped`.
  std::vector<Regs> accumulate(Elements& elements, const Domain& domain, const Nest& terms,
                               const std::vector<Point>& points, const ir::SizeBindings& skipped = {}) const {
    loop::Builder& b = elements.frame().builder();
    const std::vector<Regs> accumulators = make_accumulators(elements, points, terms.interleave, terms.lanes);
    sweep(elements.frame(), terms, {}, [&](const std::vector<Point>& term_points) {
      for (Point term : term_points) {
        for (const auto& [name, count] : skipped) term.values.at(name) += count;
        const bool is_scalar_tail = term.lanes.count < terms.lanes;
        const Reg working = (is_scalar_tail ? Lanes::first(1, terms.lanes) : term.lanes).full_mask(b);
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
    std::vector<Regs> totals;
    for (size_t first = 0; first < accumulators.size(); first += terms.interleave) {
      Regs& total = totals.emplace_back(read(accumulators[first]));
      for (int slot = 1; slot < terms.interleave; ++slot)
        total = combined(total, read(accumulators[first + slot]));
    }
    return totals;
  }

  /// A long float sum is taken in blocks of its outermost loop, since the error of one running total grows
  /// with its length. Returns their length, or 0 for no blocks.
  int64_t block_length(const Nest& terms) const {
    const auto is_float_sum = [&](int k) {
      return op(k) == ir::BinaryOp::Add && is_float(anchors_[k]->types[0].element);
    };
    if (is_fold_ || std::ranges::none_of(ir::axis_range(0, static_cast<int>(anchors_.size())), is_float_sum))
      return 0;
    if (keeps_order_ || (terms.outer.empty() && !terms.inner)) return 0;
    const int64_t width = int64_t{terms.lanes} * terms.interleave;
    if (element_count(reduced_extents(node_)).bounds().high <= 4 * kBlockTerms * width) return 0;
    if (terms.outer.empty()) return kBlockTerms * width;
    double inner_terms =
        terms.inner ? std::max(1.0, typical(terms.inner->extent) / static_cast<double>(width)) : 1;
    for (const LoopAxis& axis : subrange(terms.outer, 1)) inner_terms *= typical(axis.extent);
    return std::max<int64_t>(1, static_cast<int64_t>(kBlockTerms / inner_terms));
  }

  std::vector<Regs> accumulate_in_blocks(Elements& elements, const Domain& domain, Nest terms,
                                         const std::vector<Point>& points, int64_t length) const {
    Frame& frame = elements.frame();
    const std::vector<Regs> sums = make_accumulators(elements, points, 1, terms.lanes);
    LoopAxis& axis = terms.outer.empty() ? *terms.inner : terms.outer[0];
    const Size extent = axis.extent;
    frame.loop(ceil_div(extent, length), [&](const Size& block) {
      axis.extent = floor_mod(extent, length) == 0
                        ? length
                        : frame.name(frame.evaluate(min(extent - block * length, length)), length);
      const std::vector<Regs> parts =
          accumulate(elements, domain, terms, points, {{axis.variable.name(), block * length}});
      for (int i = 0; i < sums.size(); ++i) {
        const Regs totals = combined(read(sums[i]), parts[i]);
        for (int k = 0; k < totals.size(); ++k) frame.builder().set(sums[i][k], totals[k]);
      }
    });
    return map_each(sums, read);
  }

  void reduce(Elements& elements, const Domain& domain, const Nest& terms,
              const std::vector<Point>& points) const {
    const int64_t length = block_length(terms);
    std::vector<Regs> totals = length > 0 ? accumulate_in_blocks(elements, domain, terms, points, length)
                                          : accumulate(elements, domain, terms, points);
    std::vector<Site> sites;
    for (size_t i = 0; i < points.size(); ++i) {
      for (size_t k = 0; k < totals[i].size() && terms.lanes > 1; ++k)
        totals[i][k] = across_lanes(totals[i][k], [&](Reg x, Reg y) { return apply(op(k), x, y); });
      sites.push_back({subrange(domain.index(points[i]), 0, rank_), points[i].lanes, totals[i]});
    }
    finish_sites(elements, task_, sites);
  }

  const Task& task_;
  const Nodes& anchors_;
  const ir::Node& node_;
  size_t rank_;
  bool is_fold_;
  bool keeps_order_ = false;
};

}  // namespace

void emit_reduction(Elements& elements, const Task& task) { Reduction(task).emit(elements); }

}  // namespace ferrule::lower
