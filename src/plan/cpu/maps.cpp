// Kernels with no sum across lanes: maps, scatters and running totals.
#include "plan/cpu/choices.hpp"
#include "plan/cpu/nests.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan::cpu {
namespace {

using namespace tuning;
using target::Target;

Domain domain_of(const Leaves& leaves, const ir::Shape& shape, const std::optional<RowTile>& tile,
                 const std::function<void(Surveyor&, const Index&)>& sample) {
  return {leaves, shape, std::vector<int>(shape.size()), tile, sample};
}

Domain domain_of_map(const Work& map, const std::vector<Place>& outputs, const Leaves& leaves,
                     const std::optional<RowTile>& tile) {
  return domain_of(leaves, map.space(), tile,
                   [&](Surveyor& surveyor, const Index& index) { surveyor.finish(map, outputs, index); });
}

/// For elements that may be made in any order.
Nest best_nest(const Domain& domain, const Target& target) {
  const Survey& survey = domain.survey();
  const Vectorization vectors = choose_vectors(domain, target);
  const bool is_fixed = vectors.axis && vectors.axis->extent.is_constant();
  Nest nest = nest_of(domain.axes(), vectors, is_fixed && survey.cost < kDoubledBody ? 2 : 1);
  nest.peeled = is_fixed && vectors.axis->extent.constant() > kVectorsWorthPeeling * vectors.lanes &&
                std::ranges::any_of(survey.margins, [&](const Size& margin) {
                  return margin.mentions(vectors.axis->variable);
                });
  return nest;
}

std::optional<SquareLoops> find_squares(const Domain& domain, const Target& target) {
  const Survey& survey = domain.survey();
  const std::vector<Size> addresses = survey.addresses();
  const int lanes = std::min(kLargestSquare, target.lanes_of(survey.widest_element));
  if (lanes < kFewestLanes || !survey.scattered.empty() || survey.cost > kLongestTransposed)
    return std::nullopt;
  const auto is_stored = [&](const Size& address) { return contains(survey.stores, address); };
  const auto find_axis = [&](bool is_written) {
    return std::ranges::find_if(domain.axes(), [&](const LoopAxis& axis) {
      return provably_at_most(lanes, axis.extent) && std::ranges::all_of(addresses, [&](const Size& address) {
               const std::optional<Size> slope = address.slope(axis.variable);
               return is_stored(address) != is_written || slope == 1 || (!is_written && slope == 0);
             });
    });
  };
  const auto read = find_axis(false);
  const auto written = find_axis(true);
  if (read == domain.axes().end() || written == domain.axes().end() || read == written) return std::nullopt;
  const auto is_strided = [&](const Size& address) {
    return address.slope(written->variable) != 0 && address.slope(written->variable) != 1;
  };
  if (std::ranges::none_of(addresses, is_strided)) return std::nullopt;
  // An output may replace an array that is read pointwise, whose elements would then be changed twice.
  return SquareLoops{*read, *written, lanes, survey.locality.pointwise.empty()};
}

void cover_with_squares(SquareLoops& loops, const Domain& domain, int workers) {
  const auto nest_with = [&](const Size& read, const Size& written) {
    LoopAxes axes = domain.axes();
    for (LoopAxis& axis : axes) {
      if (axis.variable == loops.read.variable) axis.extent = read;
      if (axis.variable == loops.written.variable) axis.extent = written;
    }
    return shared({axes}, workers);
  };
  const auto count = [&](const LoopAxis& axis) {
    return loops.overlap ? ceil_div(axis.extent, loops.lanes) : floor_div(axis.extent, loops.lanes);
  };
  loops.squares = nest_with(count(loops.read), count(loops.written));
  if (loops.overlap) return;
  const auto add_edge = [&](const Size& first_read, const Size& first_written, const Size& end_read) {
    const Size read = end_read - first_read;
    const Size written = loops.written.extent - first_written;
    if (read != 0 && written != 0)
      loops.edges.push_back({nest_with(read, written), first_read, first_written});
  };
  add_edge(0, count(loops.written) * loops.lanes, count(loops.read) * loops.lanes);
  add_edge(count(loops.read) * loops.lanes, 0, loops.read.extent);
}

}  // namespace

bool suits_scalars(const Work& map, const std::vector<Place>& outputs, const Leaves& leaves) {
  if (!is_tiny(map.space())) return false;
  const int64_t count = element_count(map.space()).constant();
  if (count < kFewestLanes) return true;
  const Domain domain = domain_of_map(map, outputs, leaves, std::nullopt);
  const Survey& survey = domain.survey();
  return survey.cost * static_cast<double>(count) <= target::kCall || !survey.choices.empty() ||
         domain.axes().size() > 1;
}

void choose_map(Kernel& kernel, const Target& target) {
  const Domain domain = domain_of_map(kernel.work, kernel.outputs, kernel.leaves, kernel.tile);
  kernel.index = domain.index();
  kernel.locality = domain.survey().locality;
  if (std::optional<SquareLoops> squares = find_squares(domain, target)) {
    cover_with_squares(*squares, domain, kernel.workers);
    kernel.loops = *squares;
  } else {
    kernel.loops = MapLoops{shared(best_nest(domain, target), kernel.workers)};
  }
}

void choose_scatter(Kernel& kernel, const Target& target) {
  const ir::Node& node = *kernel.work.node;
  const ir::Scatter& op = *node.as<ir::Scatter>();
  const ir::Value updates = node.operands[1];
  const ir::Shape batch = subrange(updates.shape(), 0, updates.rank() - node.operands[0].rank());
  const auto sample = [&](Surveyor& surveyor, const Index& index) {
    const auto any = [&](const Size& extent) { return extent == 1 ? 0 : surveyor.unknown(extent - 1); };
    surveyor.compute(updates, joined(map_each(batch, any), index));
    Place window = kernel.outputs[0];
    window.offset += surveyor.unknown(ir::kMaxSize);
    if (op.combine) {
      surveyor.load(window, index);
      surveyor.spend(target::cost_of(node));
    }
    surveyor.store(window, index);
  };
  Domain domain = domain_of(kernel.leaves, subrange(updates.shape(), batch.size()), std::nullopt, sample);
  kernel.index = domain.index();
  ScatterLoops loops{{map_each(batch, [&](const Size& extent) { return domain.new_axis(extent, 0); })},
                     best_nest(domain, target)};
  const ir::Shape window = subrange(updates.shape(), batch.size());
  if (!batch.empty() && provably_at_most(element_count(window), loops.window.lanes) &&
      provably_at_most(kWindowsWorthUnrolling, batch.back()) && domain.survey().cost <= kCheapWindow)
    loops.batch.abreast = {kWindowsInTurn};
  const auto axis = std::ranges::find_if(op.axes, [&](int k) { return window[k] == 1; });
  if (element_count(batch) == 1) {
    loops.window = shared(loops.window, kernel.workers);
  } else if (kernel.workers > 1 && axis != op.axes.end() &&
             typical(element_count(window)) >= kWindowWorthSharing) {
    loops.shared_axis = *axis;
  } else {
    kernel.workers = 1;
  }
  kernel.loops = std::move(loops);
}

void choose_cumulative(Kernel& kernel, const Target& target) {
  const ir::Node& node = *kernel.work.node;
  const int axis = node.as<ir::Cumulative>()->axis;
  const ir::Value input = node.operands[0];
  const auto sample = [&](Surveyor& surveyor, Index index) {
    index.insert(index.begin() + axis, surveyor.unknown(input.extent(axis) - 1));
    surveyor.compute(input, index);
    surveyor.spend(target::cost_of(node));
    surveyor.store(kernel.outputs[0], index);
  };
  const Domain domain = domain_of(kernel.leaves, pick(input.shape(), ir::other_axes(input.rank(), {axis})),
                                  std::nullopt, sample);
  kernel.index = domain.index();
  if (domain.axes().empty()) kernel.workers = 1;
  kernel.loops = CumulativeLoops{shared(best_nest(domain, target), kernel.workers)};
}

}  // namespace ferrule::plan::cpu
