#include "lower/cpu/sweep.hpp"

#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

Iterations unroll(Iterations iterations, const LoopAxes& axes) {
  for (const LoopAxis& axis : axes) {
    Iterations expanded;
    for (const Iteration& iteration : iterations) {
      for (int64_t i = 0; i < axis.extent.constant(); ++i) expanded.push_back(iteration.with(axis, i));
    }
    iterations = std::move(expanded);
  }
  return iterations;
}

void sweep_inner(Frame& frame, const Nest& nest, const Iteration& base,
                 const std::function<void(const Iterations&)>& body, bool hoist) {
  const LoopAxis& axis = *nest.inner;
  const int lanes = nest.lanes;
  const bool is_shared = nest.sharing == Nest::Sharing::Inner;
  const auto iteration_at = [&](const Size& start, const Lanes& some, int strand) {
    Iteration iteration = base.with(axis, start + some.variable);
    iteration.lanes = some;
    iteration.strand = strand;
    return iteration;
  };
  const auto whole_vectors = [&](const Size& start, int64_t count) {
    Iterations iterations;
    for (int i = 0; i < count; ++i)
      iterations.push_back(iteration_at(start + int64_t{i} * lanes, Lanes::first(lanes, lanes), i));
    return iterations;
  };
  const auto run = [&](Iterations iterations) { body(unroll(std::move(iterations), nest.unrolled)); };

  const auto repeat = [&](const Size& count, const std::function<void(const Size&)>& turn) {
    is_shared ? frame.shared_loop(
                    {count}, [&](const Index& i) { turn(i[0]); }, hoist)
              : frame.loop(count, turn, hoist);
  };

  const int step = lanes * nest.interleave;
  const Size tail_start = floor_div(axis.extent, lanes) * lanes;
  const Size tail = axis.extent - tail_start;
  const bool is_peeled = nest.peeled && nest.abreast.empty();
  const int first = is_peeled ? lanes : 0;
  const Size passes = floor_div(axis.extent - first - (is_peeled ? 1 : 0), step);
  const Size done = first + passes * step;
  const Size vectors = floor_div(tail_start - done, lanes);
  const auto alone = [&](const std::function<void()>& work) { is_shared ? frame.once(work) : work(); };
  if (is_peeled) alone([&] { run(whole_vectors(0, 1)); });
  repeat(passes, [&](const Size& pass) { run(whole_vectors(first + pass * step, nest.interleave)); });
  alone([&] {
    Iterations last;
    if (vectors.is_constant()) {
      last = whole_vectors(done, vectors.constant());
    } else {
      frame.loop(vectors, [&](const Size& i) { run(whole_vectors(done + i * lanes, 1)); }, hoist);
    }
    if (tail.is_constant() && tail != 0) {
      const auto active = static_cast<int>(tail.constant());
      const Lanes some = Lanes::first(active, nest.narrow_tail ? plan::lanes_for(active, lanes) : lanes);
      last.push_back(iteration_at(tail_start, some, static_cast<int>(last.size())));
    }
    if (!last.empty()) run(std::move(last));
    if (tail.is_constant()) return;
    if (!nest.masked_tail) {
      frame.loop(tail, [&](const Size& i) { run({iteration_at(tail_start + i, {}, 0)}); }, hoist);
      return;
    }
    const Reg left = frame.evaluate(tail, {}, ElementType::I32);
    frame.builder().if_then(left > 0, [&] {
      Lanes some = Lanes::first(lanes, lanes);
      some.mask = frame.builder().ramp({ElementType::I32, lanes}) < left;
      run({iteration_at(tail_start, some, 0)});
    });
  });
}

/// The outer loops from `depth` on, whose turns take several positions each.
void sweep_abreast(Frame& frame, const Nest& nest, size_t depth, const Iterations& some,
                   const std::function<void(const Iterations&)>& body, bool hoist) {
  if (depth == nest.outer.size()) return body(some);
  const LoopAxis& axis = nest.outer[depth];
  const int64_t step = nest.abreast[depth + nest.abreast.size() - nest.outer.size()];
  const auto run = [&](const Size& first, int64_t count) {
    Iterations all;
    for (int64_t i = 0; i < count; ++i) {
      for (const Iteration& iteration : some) all.push_back(iteration.with(axis, first + i));
    }
    sweep_abreast(frame, nest, depth + 1, all, body, hoist);
  };
  const bool is_peeled = nest.peeled && depth + 1 == nest.outer.size();
  const int64_t first = is_peeled ? step : 0;
  const Size turns = floor_div(axis.extent - first - (is_peeled ? 1 : 0), step);
  const Size done = first + turns * step;
  if (is_peeled) run(0, step);
  frame.loop(turns, [&](const Size& turn) { run(first + turn * step, step); }, hoist);
  if (const Size rest = axis.extent - done; !rest.is_constant()) {
    frame.loop(rest, [&](const Size& i) { run(done + i, 1); }, hoist);
  } else if (rest != 0) {
    run(done, rest.constant());
  }
}

}  // namespace

Iteration Iteration::with(const LoopAxis& axis, const Size& value) const {
  Iteration result = *this;
  result.values[axis.variable.name()] = value;
  return result;
}

Size Iteration::position(const LoopAxes& axes) const {
  return plan::flatten(map_each(axes, [&](const LoopAxis& axis) { return at(axis); }), extents_of(axes));
}

void sweep(Frame& frame, const Nest& nest, const Iteration& base,
           const std::function<void(const Iterations&)>& body, bool hoist) {
  const std::function<void(size_t, const Iteration&)> descend = [&](size_t depth, const Iteration& outer) {
    if (!nest.abreast.empty() && depth + nest.abreast.size() == nest.outer.size()) {
      const auto inside = [&](const Iterations& some) {
        sweep_abreast(frame, nest, depth, some, body, hoist);
      };
      nest.inner ? sweep_inner(frame, nest, outer, inside, hoist) : inside({outer});
    } else if (depth < nest.outer.size()) {
      const LoopAxis& axis = nest.outer[depth];
      frame.loop(axis.extent, [&](const Size& i) { descend(depth + 1, outer.with(axis, i)); }, hoist);
    } else if (nest.inner) {
      sweep_inner(frame, nest, outer, body, hoist);
    } else {
      body(unroll({outer}, nest.unrolled));
    }
  };
  if (nest.sharing != Nest::Sharing::Outer) return descend(0, base);
  const auto turn = [&](const Index& index) {
    Iteration outer = base;
    for (size_t k = 0; k < index.size(); ++k) outer = outer.with(nest.outer[k], index[k]);
    descend(index.size(), outer);
  };
  frame.shared_loop(extents_of(subrange(nest.outer, 0, nest.shared_axes)), turn, hoist);
}

}  // namespace ferrule::lower::cpu
