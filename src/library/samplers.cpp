#include "library/samplers.hpp"

#include "library/floats.hpp"
#include "library/random.hpp"
#include "library/slopes.hpp"

namespace ferrule::library {
namespace {

using namespace ir;
using enum ElementType;

Value parameter(Value x) { return with_no_slope(convert(x, F64)); }

/// False for a parameter with which a loop would never end.
Value is_pending(Value x) { return (x > 0) & (x < kInfinity); }

/// Runs `step` until no element of the first array is pending.
Values until_settled(const Values& start, const RegionBuilder& step) {
  const auto goes_on = [](const Values& state) {
    return reduce(BinaryOp::Or, is_pending(state[0]), axis_range(0, state[0].rank()));
  };
  return while_loop(start, goes_on, step);
}

/// For a shape of 1 or more, by rejection (Marsaglia and Tsang, 2000). Any other that is not positive is
/// kept.
Value gamma_from_one(Value shape) {
  return until_settled({shape, shape}, [](const Values& state) {
    const Value level = state[0] - 1.0 / 3;
    const Value normal = random_normal(level.graph(), level.type());
    const Value root = 1 + normal / sqrt(level * 9);
    const Value cube = root * root * root;
    const Value excess = level * (cube - 1 - log(cube)) - normal * normal * 0.5;
    const Value is_taken = is_pending(state[0]) & (excess < random_exponential(level.graph(), level.type()));
    return Values{select(is_taken, 0, state[0]), select(is_taken, level * cube, state[1])};
  })[1];
}

}  // namespace

Value random_log_gamma(Value shape) {
  const Value given = parameter(shape);
  const Value is_small = (given >= 0) & (given < 1);
  const Value raised = log(gamma_from_one(select(is_small, given + 1, given)));
  const Value drawn = raised - select(is_small, random_exponential(given.graph(), given.type()) / given, 0);
  return with_slope_of(drawn, mark_missing(convert(shape, F64), "the concentration of a random draw"));
}

/// Of uniform numbers, one for each trial, the middle one is beta-distributed. It settles half of the trials.
Value random_binomial(Value trials, Value probability) {
  const Value count = floor(parameter(trials));
  const Value share = parameter(probability);
  return until_settled({count, share, count * share * 0}, [](const Values& state) {
    const Value left = select(is_pending(state[0]), state[0], 0);
    const Value rank = ceil(left * 0.5);
    const Value below = gamma_from_one(rank);
    const Value middle = below / (below + gamma_from_one(left + 1 - rank));
    const Value succeed = middle < state[1];
    return Values{select(succeed, left - rank, rank - 1),
                  select(succeed, (state[1] - middle) / (1 - middle), state[1] / middle),
                  state[2] + select(succeed, rank, 0)};
  })[2];
}

/// Counts the events of a process of rate 1. The time of the n-th is gamma-distributed, and if that is past
/// the end, the earlier ones are uniform before it.
Value random_poisson(Value mean) {
  const Value time = parameter(mean);
  const Value zeros = full_like(time, 0);
  const Values last = until_settled({time, time * 0, zeros, zeros}, [](const Values& state) {
    const Value is_open = is_pending(state[0]);
    const Value events = select(is_open, maximum(floor(state[0]), 1), 0);
    const Value taken = gamma_from_one(events);
    const Value fit = is_open & (taken < state[0]);
    const Value overshoot = is_open & ~fit;
    return Values{select(fit, state[0] - taken, 0), state[1] + select(fit, events, 0),
                  select(overshoot, events - 1, state[2]), select(overshoot, state[0] / taken, state[3])};
  });
  return last[1] + random_binomial(last[2], last[3]);
}

}  // namespace ferrule::library
