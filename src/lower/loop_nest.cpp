#include "lower/loop_nest.hpp"

#include <bit>
#include <cmath>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

/// Trailing axes of at most this many elements, as x, y and z are, get no loop.
constexpr int64_t kUnrolledElements = 4;
/// Strides up to this are loaded as whole vectors and shuffled.
constexpr int64_t kShuffledStride = 4;

/// Fewer turns of a loop than this would leave threads uneven shares.
constexpr int64_t kSharedTurns = 8;

/// What `variable` is divided by somewhere in `size`.
std::optional<Size> divisor_of(const Size& size, const Size& variable) {
  for (const ir::Term& term : size.terms()) {
    for (const auto& atom : term.factors) {
      if (atom->kind == ir::Atom::Kind::FloorDiv && atom->first == variable) return atom->second;
    }
  }
  return std::nullopt;
}

/// In instructions for each vector, beyond those of the scalar code.
double access_penalty(const Survey& survey, const Size& variable, int lanes) {
  double penalty = 0;
  for (const Size& address : survey.addresses) {
    const std::optional<Size> stride = address.slope(variable);
    if (stride == 0 || stride == 1) continue;
    const bool shuffled =
        stride && stride->is_constant() && stride->constant() >= -1 && stride->constant() <= kShuffledStride;
    penalty +=
        shuffled ? 2.0 * std::abs(static_cast<double>(stride->constant())) : (stride ? 1.5 : 4) * lanes;
  }
  const auto moves = [&](const Size& size) { return size.mentions(variable); };
  return penalty + (std::ranges::any_of(survey.scattered, moves) ? 2.0 * lanes : 0);
}

std::vector<Point> unroll(std::vector<Point> points, const LoopAxes& axes) {
  for (const LoopAxis& axis : axes) {
    std::vector<Point> expanded;
    for (const Point& point : points) {
      for (int64_t i = 0; i < axis.extent.constant(); ++i) expanded.push_back(point.with(axis, i));
    }
    points = std::move(expanded);
  }
  return points;
}

void sweep_inner(Frame& frame, const Nest& nest, const Point& base,
                 const std::function<void(const std::vector<Point>&)>& body, bool hoist) {
  const LoopAxis& axis = *nest.inner;
  const int lanes = nest.lanes;
  const auto point_at = [&](const Size& start, const Lanes& some, int slot) {
    Point point = base.with(axis, start + some.variable);
    point.lanes = some;
    point.slot = slot;
    return point;
  };
  const auto whole_vectors = [&](const Size& start, int64_t count) {
    std::vector<Point> points;
    for (int i = 0; i < count; ++i)
      points.push_back(point_at(start + int64_t{i} * lanes, Lanes::first(lanes, lanes), i));
    return points;
  };
  const auto run = [&](std::vector<Point> points) { body(unroll(std::move(points), nest.unrolled)); };

  const auto repeat = [&](const Size& count, const std::function<void(const Size&)>& turn) {
    nest.shared ? frame.shared_loop(
                      {count}, [&](const Index& i) { turn(i[0]); }, hoist)
                : frame.loop(count, turn, hoist);
  };

  const int step = lanes * nest.interleave;
  const Size tail_start = floor_div(axis.extent, lanes) * lanes;
  const Size tail = axis.extent - tail_start;
  const int first = nest.peeled ? lanes : 0;
  const Size passes = floor_div(axis.extent - first - (nest.peeled ? 1 : 0), step);
  const Size done = first + passes * step;
  const Size vectors = floor_div(tail_start - done, lanes);
  const auto alone = [&](const std::function<void()>& work) { nest.shared ? frame.once(work) : work(); };
  if (nest.peeled) alone([&] { run(whole_vectors(0, 1)); });
  repeat(passes, [&](const Size& pass) { run(whole_vectors(first + pass * step, nest.interleave)); });
  alone([&] {
    std::vector<Point> last;
    if (vectors.is_constant()) {
      last = whole_vectors(done, vectors.constant());
    } else {
      frame.loop(vectors, [&](const Size& i) { run(whole_vectors(done + i * lanes, 1)); }, hoist);
    }
    if (tail.is_constant() && tail != 0) {
      const auto active = static_cast<int>(tail.constant());
      const Lanes some = Lanes::first(active, nest.narrow_tail ? lanes_for(active, lanes) : lanes);
      last.push_back(point_at(tail_start, some, static_cast<int>(last.size())));
    }
    if (!last.empty()) run(std::move(last));
    if (tail.is_constant()) return;
    if (!nest.masked_tail) {
      frame.loop(tail, [&](const Size& i) { run({point_at(tail_start + i, {}, 0)}); }, hoist);
      return;
    }
    const Reg left = frame.evaluate(tail, {}, ElementType::I32);
    frame.builder().if_then(left > 0, [&] {
      Lanes some = Lanes::first(lanes, lanes);
      some.mask = frame.builder().ramp({ElementType::I32, lanes}) < left;
      run({point_at(tail_start, some, 0)});
    });
  });
}

}  // namespace

ir::Shape extents_of(const LoopAxes& axes) {
  return map_each(axes, [](const LoopAxis& axis) { return axis.extent; });
}

Point Point::with(const LoopAxis& axis, const Size& value) const {
  Point point = *this;
  point.values[axis.variable.name()] = value;
  return point;
}

Domain::Domain(Elements& elements, const ir::Shape& shape, const std::vector<int>& groups,
               const std::optional<Rows>& rows, const std::function<void(Elements&, const Index&)>& sample) {
  Frame& frame = elements.frame();
  const auto add_axis = [&](const Size& extent, int group) {
    if (extent == 1) return Size(0);
    return axes_.emplace_back(LoopAxis{frame.fresh_variable(extent - 1), extent, group}).variable;
  };
  index_.resize(shape.size());
  const ir::Axes axes = long_axes(shape);
  Index leading;
  if (rows) {
    const Size row = rows->begin + add_axis(rows->count, groups[axes[rows->fixed.size()]]);
    leading = joined(rows->fixed, unflatten(row, rows->tiled));
  }
  for (int k = 0; k < axes.size(); ++k)
    index_[axes[k]] = k < leading.size() ? leading[k] : add_axis(shape[axes[k]], groups[axes[k]]);
  if (!frame.is_kernel()) return;

  Frame scratch(&frame);
  Elements sampled(elements.context(), scratch, &survey_);
  sample(sampled, index_);
  const auto works = [](const loop::Instruction& instruction) {
    return instruction.opcode > loop::Opcode::Buffer && instruction.type != loop::kIndex;
  };
  survey_.instructions =
      1 + static_cast<int>(std::ranges::count_if(scratch.builder().function().instructions, works));
  for (size_t position = 0; position < axes_.size();) position += split(frame, position) ? 0 : 1;
  for (size_t position = 0; position + 1 < axes_.size();) position += merge(frame, position) ? 0 : 1;
}

LoopAxes Domain::axes_of(int group) const {
  LoopAxes result = axes_;
  std::erase_if(result, [&](const LoopAxis& axis) { return axis.group != group; });
  return result;
}

void Domain::substitute(const ir::SizeBindings& replacements) {
  for (Index* sizes : {&index_, &survey_.addresses, &survey_.scattered, &survey_.other_uses, &survey_.choices,
                       &survey_.margins, &survey_.loads, &survey_.stores}) {
    *sizes = ir::substitute(*sizes, replacements);
  }
}

std::vector<Size> Domain::surveyed_sizes() const {
  return joined(joined(survey_.addresses, survey_.scattered), joined(survey_.other_uses, survey_.choices));
}

bool Domain::split(Frame& frame, size_t position) {
  const LoopAxis axis = axes_[position];
  for (const Size& size : surveyed_sizes()) {
    const std::optional<Size> divisor = divisor_of(size, axis.variable);
    if (!divisor) continue;
    const Size quotient = floor_div(axis.extent, *divisor);
    if (quotient * *divisor != axis.extent || quotient == 1) continue;
    const LoopAxis high{frame.fresh_variable(quotient - 1), quotient, axis.group};
    const LoopAxis low{frame.fresh_variable(*divisor - 1), *divisor, axis.group};
    axes_[position] = low;
    axes_.insert(axes_.begin() + static_cast<ptrdiff_t>(position), high);
    substitute({{axis.variable.name(), high.variable * *divisor + low.variable}});
    return true;
  }
  return false;
}

bool Domain::merge(Frame& frame, size_t position) {
  const LoopAxis high = axes_[position];
  const LoopAxis low = axes_[position + 1];
  const auto runs_on = [&](const Size& size) {
    const std::optional<Size> step = size.slope(low.variable);
    return step && size.slope(high.variable) == *step * low.extent;
  };
  if (high.group != low.group || !std::ranges::all_of(surveyed_sizes(), runs_on)) return false;
  const Size extent = high.extent * low.extent;
  axes_[position] = {frame.fresh_variable(extent - 1), extent, high.group};
  axes_.erase(axes_.begin() + static_cast<ptrdiff_t>(position) + 1);
  const Index parts = unflatten(axes_[position].variable, {high.extent, low.extent});
  substitute({{high.variable.name(), parts[0]}, {low.variable.name(), parts[1]}});
  return true;
}

int lanes_for(int64_t count, int widest) {
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(count, 1))), widest));
}

Vectorization choose_vectors(const Domain& domain, const Target& target,
                             const std::function<std::optional<double>(const LoopAxis&)>& lane_sum_cost) {
  const Survey& survey = domain.survey();
  const int widest = target.lanes_of(survey.widest_element);
  Vectorization best;
  double best_cost = survey.instructions;
  for (const LoopAxis& axis : domain.axes()) {
    const std::optional<double> extra = lane_sum_cost ? lane_sum_cost(axis) : 0;
    const int lanes = lanes_for(axis.extent.bounds().high, widest);
    if (!extra || lanes == 1) continue;
    const double extent = typical(axis.extent);
    const double penalty = access_penalty(survey, axis.variable, lanes);
    const double cost = (survey.instructions + penalty) * std::ceil(extent / lanes) / extent + *extra;
    if (cost > best_cost) continue;
    best_cost = cost;
    // A masked gather is slower than the few scalar iterations that it stands for.
    best = {axis, lanes, target.has_masks && penalty == 0};
  }
  return best;
}

Nest arrange(const LoopAxes& axes, const Vectorization& vectors, int interleave) {
  Nest nest{axes};
  const auto is_vector = [&](const LoopAxis& axis) {
    return vectors.axis && axis.variable == vectors.axis->variable;
  };
  int64_t copies = 1;
  while (!nest.outer.empty() && !is_vector(nest.outer.back()) && nest.outer.back().extent.is_constant() &&
         copies * nest.outer.back().extent.constant() <= kUnrolledElements) {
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

void sweep(Frame& frame, const Nest& nest, const Point& base,
           const std::function<void(const std::vector<Point>&)>& body, bool hoist) {
  if (nest.shared && frame.has_team() &&
      !(nest.inner && typical(element_count(extents_of(nest.outer))) < kSharedTurns)) {
    size_t count = std::min<size_t>(1, nest.outer.size());
    while (count < nest.outer.size() &&
           least(element_count(extents_of(subrange(nest.outer, 0, count)))) < 8 * kSharedTurns)
      ++count;
    Nest rest = nest;
    rest.outer = subrange(nest.outer, count);
    rest.shared = false;
    const auto turn = [&](const Index& index) {
      Point point = base;
      for (size_t k = 0; k < count; ++k) point = point.with(nest.outer[k], index[k]);
      sweep(frame, rest, point, body, hoist);
    };
    return frame.shared_loop(extents_of(subrange(nest.outer, 0, count)), turn, hoist);
  }
  const std::function<void(size_t, const Point&)> descend = [&](size_t depth, const Point& point) {
    if (depth < nest.outer.size()) {
      const LoopAxis& axis = nest.outer[depth];
      frame.loop(axis.extent, [&](const Size& i) { descend(depth + 1, point.with(axis, i)); }, hoist);
    } else if (nest.inner) {
      sweep_inner(frame, nest, point, body, hoist);
    } else {
      body(unroll({point}, nest.unrolled));
    }
  };
  descend(0, base);
}

Domain domain_of(Elements& elements, const ir::Shape& shape, const std::optional<Rows>& rows,
                 const SiteWork& work) {
  return {elements, shape, std::vector<int>(shape.size()), rows,
          [&](Elements& sampled, const Index& index) { work(sampled, {{index, {}}}); }};
}

void for_each_site(Elements& elements, const ir::Shape& shape, const SiteWork& work) {
  if (!contains(shape, 0)) for_each_site(elements, domain_of(elements, shape, std::nullopt, work), work);
}

void for_each_site(Elements& elements, const Domain& domain, const SiteWork& work) {
  Nest nest{{}, {}, domain.axes()};
  if (elements.frame().is_kernel()) {
    const Vectorization vectors = choose_vectors(domain, elements.context().target);
    const bool is_fixed = vectors.axis && vectors.axis->extent.is_constant();
    // Short bodies are doubled, so that the loop's own instructions count for less.
    nest = arrange(domain.axes(), vectors, is_fixed && domain.survey().instructions < 16 ? 2 : 1);
    nest.peeled = is_fixed && vectors.axis->extent.constant() > int64_t{3} * vectors.lanes &&
                  std::ranges::any_of(domain.survey().margins, [&](const Size& margin) {
                    return margin.mentions(vectors.axis->variable);
                  });
    nest.shared = true;
  }
  sweep(elements.frame(), nest, {}, [&](const std::vector<Point>& points) {
    work(elements,
         map_each(points, [&](const Point& point) { return Site{domain.index(point), point.lanes}; }));
  });
}

}  // namespace ferrule::lower
