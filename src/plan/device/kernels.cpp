// Maps, reductions, scatters and running totals on a GPU.
#include <bit>
#include <set>

#include "optimize/progressions.hpp"
#include "plan/device/choices.hpp"
#include "plan/device/tuning.hpp"
#include "plan/tuning.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::device {
namespace {

using namespace ir;

constexpr int kKept = 0;
constexpr int kReduced = 1;

void adopt(Kernel& kernel, const Domain& domain) {
  kernel.index = domain.index();
  kernel.locality = domain.survey().locality;
}

/// An axis for each of the shape's, as it is.
LoopAxes own_axes(Kernel& kernel, const Shape& shape) {
  LoopAxes axes;
  for (const Size& extent : shape) {
    axes.push_back({index_variable(Maker::Domain, static_cast<int>(axes.size()), extent - 1), extent});
    kernel.index.push_back(axes.back().variable);
  }
  return axes;
}

void choose_map(Kernel& kernel) {
  const Shape space = kernel.work.space();
  const Domain domain(
      kernel.leaves, space, std::vector<int>(space.size()), kernel.tile,
      [&](Surveyor& surveyor, const Index& index) { surveyor.finish(kernel.work, kernel.outputs, index); });
  adopt(kernel, domain);
  kernel.busy_threads = count_of(domain.axes());
  kernel.loops = ThreadMap{domain.axes()};
}

/// Whether neighbouring terms, more than neighbouring totals, read neighbouring elements.
bool runs_along_terms(const ThreadReduction& loops, const Survey& survey) {
  if (loops.terms.empty() || loops.kept.empty()) return !loops.terms.empty();
  const auto count = [&](const LoopAxis& axis) {
    return std::ranges::count_if(survey.loads, [&](const Size& address) {
      return address.mentions(loops.terms.back().variable) && address.slope(axis.variable) == 1;
    });
  };
  return count(loops.terms.back()) > count(loops.kept.back());
}

int group_size(const ThreadReduction& loops, int block_threads) {
  const int64_t totals = likely(count_of(loops.kept));
  int64_t group = likely(count_of(loops.terms)) / kFewestTermsForThread;
  if (loops.is_group_adjacent) {
    group = std::min(group, std::max<int64_t>(kBusyThreads / totals, kWarp));
  } else {
    group = std::min({group, kBusyThreads / totals, block_threads / std::min<int64_t>(totals, kWarp)});
  }
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(group, 1, block_threads)));
}

void choose_reduction(Kernel& kernel, const Options& options) {
  const Work& work = kernel.work;
  const Domain domain =
      domain_of_sums(kernel, joined(std::vector(work.space().size(), kKept),
                                    std::vector(reduced_extents(*work.anchors[0]).size(), kReduced)));
  adopt(kernel, domain);
  ThreadReduction loops{domain.axes_of(kKept), domain.axes_of(kReduced)};
  const Size terms = count_of(loops.terms);
  if (!options.is_reproducible && !work.anchors[0]->as<Fold>()) {
    loops.is_group_adjacent = runs_along_terms(loops, domain.survey());
    if (!provably_at_most(terms, kWarp)) loops.group = group_size(loops, kernel.workers);
    if (std::ranges::any_of(work.anchors, is_float_sum) &&
        !provably_at_most(terms, tuning::kFewestBlocks * tuning::kTermsInBlock * loops.group))
      loops.block = tuning::kTermsInBlock;
  }
  loops.fan_in = kFanIn;
  for (size_t k = 0; loops.group > 1 && k < work.anchors.size(); ++k)
    kernel.add_scratch(kernel.workers * std::max(byte_width(work.anchors[k]->types[0].element), 4));
  kernel.busy_threads = count_of(loops.kept) * loops.group;
  kernel.loops = std::move(loops);
}

void choose_scatter(Kernel& kernel, const Options& options) {
  const Node& node = *kernel.work.node;
  const ElementType type = node.types[0].element;
  const LoopAxes axes = own_axes(kernel, node.operands[1].shape());
  ThreadScatter loops{pick(axes, kernel.apart_axes),
                      pick(axes, other_axes(static_cast<int>(axes.size()), kernel.apart_axes))};
  const bool may_add = byte_width(type) >= 4 && (is_integer(type) || !options.is_reproducible);
  if (node.as<Scatter>()->combine == BinaryOp::Add && may_add && kernel.workers > 1 &&
      likely(count_of(loops.ordered)) >= kWindowsWorthAtomics)
    loops = {axes, {}, true};
  kernel.busy_threads = count_of(loops.divided);
  kernel.loops = std::move(loops);
}

void choose_cumulative(Kernel& kernel, const Options& options) {
  const Node& node = *kernel.work.node;
  const Value input = node.operands[0];
  const int axis = node.as<Cumulative>()->axis;
  ThreadCumulative loops{own_axes(kernel, pick(input.shape(), other_axes(input.rank(), {axis})))};
  loops.takes_block = kernel.workers > 1 && !(options.is_reproducible && is_float(input.element())) &&
                      likely(input.extent(axis)) >= kLineWorthBlock &&
                      likely(count_of(loops.lines)) < kLikelySize;
  if (loops.takes_block) kernel.add_scratch(kernel.workers * std::max(byte_width(input.element()), 4));
  kernel.busy_threads = count_of(loops.lines) * (loops.takes_block ? kernel.workers : 1);
  kernel.loops = std::move(loops);
}

/// True if the starts are constants, and no two windows of one element begin alike.
bool has_distinct_starts(const Node& node) {
  const Scatter& op = *node.as<Scatter>();
  const Values starts = subrange(node.operands, 2);
  if (!std::ranges::all_of(starts, [](Value start) { return start.as<Constant>() != nullptr; })) return false;
  std::set<Dims> seen;
  for (int64_t i = 0; i < element_count(starts[0].shape()).constant(); ++i) {
    Dims corner;
    for (size_t k = 0; k < starts.size(); ++k) {
      corner.push_back(starts[k].as<Constant>()->value.integer_at(i));
      if (corner[k] < 0 || !provably_at_most(corner[k], node.operands[0].extent(op.axes[k]) - 1))
        return false;
    }
    if (!seen.insert(corner).second) return false;
  }
  return true;
}

}  // namespace

Axes apart_axes(const Node& scatter) {
  const Scatter& op = *scatter.as<Scatter>();
  const Value updated = scatter.operands[0];
  const Value updates = scatter.operands[1];
  const int batch_rank = updates.rank() - updated.rank();
  const auto window = [&](int axis) { return updates.extent(batch_rank + axis); };
  const bool are_points = std::ranges::all_of(op.axes, [&](int axis) { return window(axis) == 1; });
  if (op.axes.empty() ? batch_rank == 0 : are_points && has_distinct_starts(scatter))
    return axis_range(0, updates.rank());
  Axes apart;
  for (int axis = 0; axis < batch_rank; ++axis) {
    // A mapped scatter has a start that counts through the mapped axis.
    bool is_counted = updates.extent(axis) == 1;
    for (size_t k = 0; k < op.axes.size(); ++k) {
      is_counted |= window(op.axes[k]) == 1 && optimize::counted_axis(scatter.operands[2 + k]) == axis &&
                    provably_at_most(updates.extent(axis), updated.extent(op.axes[k]));
    }
    if (is_counted) apart.push_back(axis);
  }
  const bool are_windows_apart = apart.size() == batch_rank;
  for (int axis = 0; axis < updated.rank(); ++axis) {
    if (are_windows_apart || !contains(op.axes, axis)) apart.push_back(batch_rank + axis);
  }
  return apart;
}

void choose_loops(Kernel& kernel, const target::Gpu& gpu, const Options& options) {
  const Work& work = kernel.work;
  kernel.workers = kernel.threads;
  if (work.node && work.node->as<Scatter>()) {
    choose_scatter(kernel, options);
  } else if (work.node) {
    FERRULE_CHECK(work.node->as<Cumulative>());
    choose_cumulative(kernel, options);
  } else if (work.anchors.empty()) {
    choose_map(kernel);
  } else if (!work.product() || !choose_product(kernel, gpu, options)) {
    choose_reduction(kernel, options);
  }
  FERRULE_CHECK(!kernel.stores_last || std::holds_alternative<ThreadProduct>(kernel.loops));
  if (provably_at_most(kernel.busy_threads, 1)) kernel.workers = 1;
}

}  // namespace ferrule::plan::device
