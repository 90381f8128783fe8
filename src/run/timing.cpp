#include "run/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace ferrule::run {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// Reading the clock takes about 0.03 us, which is lost in a group this long.
constexpr double kGroupMicroseconds = 20;

/// The time a call, in microseconds, of each group of calls that fits in `budget`; sorted, and at least one.
std::vector<double> sample(Call& call, int64_t group, Clock::duration budget) {
  std::vector<double> times;
  const Clock::time_point deadline = Clock::now() + budget;
  for (Clock::time_point end; end < deadline;) {
    const Clock::time_point start = Clock::now();
    for (int64_t i = 0; i < group; ++i) call();
    end = Clock::now();
    times.push_back(std::chrono::duration<double, std::micro>(end - start).count() /
                    static_cast<double>(group));
  }
  std::ranges::sort(times);
  return times;
}

double quantile(const std::vector<double>& sorted, double share) {
  return sorted[static_cast<size_t>(share * static_cast<double>(sorted.size()))];
}

}  // namespace

Timing time_calls(Call& call) {
  const double estimate = std::max(quantile(sample(call, 1, 50ms), 0.5), 0.01);
  const auto group = static_cast<int64_t>(std::ceil(kGroupMicroseconds / estimate));
  const std::vector<double> singles = sample(call, 1, group > 1 ? 300ms : 900ms);
  Timing timing{quantile(singles, 0.5), quantile(singles, 0.99), singles.back(), std::ssize(singles)};
  if (group > 1) {
    const std::vector<double> groups = sample(call, group, 500ms);
    timing.median_us = std::min(quantile(groups, 0.5), timing.p99_us);
    timing.calls += group * std::ssize(groups);
  }
  return timing;
}

}  // namespace ferrule::run
