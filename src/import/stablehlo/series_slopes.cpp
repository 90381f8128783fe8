#include "import/stablehlo/series_slopes.hpp"

#include "library/floats.hpp"
#include "library/special.hpp"
#include "support/utility.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ir;
using library::digamma;
using library::lgamma;

/// The terms that count grow in number with the root of a parameter, or for the beta function with a ratio.
constexpr double kMostTerms = 100'000;

double epsilon_of(Value x) { return x.element() == ElementType::F64 ? 0x1p-52 : 0x1p-23; }

/// Takes the number of the turn, from 0, and the state. Gives the next state, and last where that still
/// changes.
using Step = std::function<Values(Value number, const Values& state)>;

/// Repeats `step` until each element has settled. Any that does not is NaN.
Values settled(const Values& initial, const Step& step) {
  Graph& graph = initial[0].graph();
  const Values start{scalar(graph, initial[0].element(), 0),
                     full(graph, {ElementType::Bool, initial[0].shape()}, 1)};
  const auto goes_on = [](const Values& all) {
    const Value changes = reduce(BinaryOp::Or, all[1], axis_range(0, all[1].rank()));
    return changes & (all[0] < kMostTerms);
  };
  const Values last = while_loop(joined(start, initial), goes_on, [&](Values all) {
    const Values next = step(all[0], subrange(all, 2));
    for (size_t i = 2; i < all.size(); ++i) all[i] = select(all[1], next[i - 2], all[i]);
    all[0] = all[0] + 1;
    all[1] = all[1] & next.back();
    return all;
  });
  return map_each(subrange(last, 2), [&](Value x) { return select(last[1], library::kNaN, x); });
}

/// Legendre's continued fraction `f`, for which the upper incomplete gamma function is `x^a exp(-x) / f`, and
/// the slope of its logarithm. It is a product of the ratios of successive numerators and denominators.
SumAndSlope legendre_fraction(Value a, Value x) {
  const Value first = x + 1 - a;
  const Value zeros = full_like(x, 0);
  const Value inverse = 1 / first;
  const Values last =
      settled({first, -inverse, inverse, -inverse, zeros, zeros}, [&](Value number, const Values& state) {
        const Value n = number + 1;
        const Value above = (a - n) * n;
        const Value below = first + n * 2;
        // From the last ratio's inverse and logarithmic slope, those of the next.
        const auto advanced = [&](Value earlier, Value growth) {
          const Value next = 1 / (below + above * earlier);
          return std::pair(next, ((n - above * growth) * earlier - 1) * next);
        };
        const auto [top, top_growth] = advanced(state[2], state[3]);
        const auto [bottom, bottom_growth] = advanced(state[4], state[5]);
        const Value factor = bottom / top;
        const Value change = top_growth - bottom_growth;
        const Value changes = maximum(abs(factor - 1), abs(change)) > epsilon_of(x);
        return Values{state[0] * factor, state[1] + change, top, top_growth, bottom, bottom_growth, changes};
      });
  return {last[0], last[1]};
}

}  // namespace

SumAndSlope hypergeometric(const std::vector<SeriesParameter>& upper,
                           const std::vector<SeriesParameter>& lower, Value x) {
  const Value ones = full_like(x, 1);
  const Value zeros = full_like(x, 0);
  const Values last = settled({ones, zeros, ones, zeros}, [&](Value k, const Values& state) {
    const Value scale = x / (k + 1);
    Value term = state[2] * scale;
    Value slope = state[3] * scale;
    for (const auto& [value, rate] : lower) {
      term = term / (value + k);
      slope = slope / (value + k);
      if (rate != 0) slope = slope - term * rate / (value + k);
    }
    for (const auto& [value, rate] : upper) {
      slope = slope * (value + k);
      if (rate != 0) slope = slope + term * rate;
      term = term * (value + k);
    }
    const Value sum = state[0] + term;
    const Value total = state[1] + slope;
    const double epsilon = epsilon_of(x);
    return Values{sum, total, term, slope,
                  (abs(term) > abs(sum) * epsilon) | (abs(slope) > abs(total) * epsilon)};
  });
  return {last[0], last[1]};
}

Value incomplete_gamma_slope(Value a, Value x) {
  const Value is_far = x > a + 1;
  const SumAndSlope series = hypergeometric({{full_like(x, 1)}}, {{a + 1, 1}}, select(is_far, 0, x));
  const SumAndSlope fraction = legendre_fraction(select(is_far, a, 1), select(is_far, x, 1e4));
  const Value scale = exp(a * log(x) - x - lgamma(a + 1));
  const Value near = (log(x) - digamma(a + 1)) * series.sum + series.slope;
  const Value far = (fraction.slope + digamma(a) - log(x)) * a / fraction.sum;
  const Value slope =
      select(equal(x, 0) | equal(x, library::kInfinity), 0, scale * select(is_far, far, near));
  return select(a > 0, slope, library::kNaN);
}

Value incomplete_beta_slope(Value a, Value b, Value x, bool by_a) {
  // Past about the mean, the series of the other tail is the quick one.
  const Value is_near = x < (a + 1) / (a + b + 2);
  const auto tail = [](Value p, Value q, Value z, bool by_p) {
    const SumAndSlope series =
        hypergeometric({{p + q, 1}, {full_like(z, 1)}}, {{p + 1, by_p ? 1.0 : 0.0}}, z);
    const Value scale = exp(p * log(z) + q * log1p(-z) + lgamma(p + q) - lgamma(p + 1) - lgamma(q));
    const Value growth = digamma(p + q) + (by_p ? log(z) - digamma(p + 1) : log1p(-z) - digamma(q));
    return select(equal(z, 0), 0, scale * (growth * series.sum + series.slope));
  };
  const Value near = tail(a, b, select(is_near, x, 0), by_a);
  return near - tail(b, a, select(is_near, 0, 1 - x), !by_a);
}

}  // namespace ferrule::import::stablehlo
