#include "run/profile.hpp"

#include <chrono>

#include "loop/program.hpp"
#include "support/utility.hpp"

extern "C" int64_t ferrule_ticks();

namespace ferrule::run {

std::vector<KernelTime> profile(Request request) {
  using Clock = std::chrono::steady_clock;
  request.job.profiles = true;
  BoundModel bound = bind_model(request);
  const backend::Library library = compile_for_sizes(std::move(bound.model), bound.sizes, request.job);
  Invocation invocation =
      prepare(driver::load_library(library).function(request.function), std::move(bound.passed));
  const std::vector<std::string>& labels = library.functions[bound.function].profile;
  const auto address = reinterpret_cast<uintptr_t>(invocation.call.context().workspace);
  auto* counters = reinterpret_cast<int64_t*>(address + (-address & (loop::kAlignment - 1)));

  // The fastest of many short rounds is the one that the rest of the machine disturbed least.
  std::vector<KernelTime> best;
  double shortest = INFINITY;
  for (const auto deadline = Clock::now() + std::chrono::seconds(1); Clock::now() < deadline;) {
    std::fill_n(counters, labels.size() * plan::kCounters, 0);
    const auto start = Clock::now();
    const int64_t first_tick = ferrule_ticks();
    double calls = 0;
    for (; calls == 0 || Clock::now() < start + std::chrono::milliseconds(1); ++calls) invocation.call();
    const auto ticks = static_cast<double>(ferrule_ticks() - first_tick);
    const double total = std::chrono::duration<double, std::micro>(Clock::now() - start).count() / calls;
    if (total >= shortest) continue;
    shortest = total;
    best.clear();
    double rest = total;
    for (size_t i = 0; i < labels.size(); ++i) {
      const auto counter = [&](size_t k) { return static_cast<double>(counters[i * plan::kCounters + k]); };
      if (counter(1) == 0) continue;
      rest -= best.emplace_back(KernelTime{labels[i], total * counter(0) / ticks, counter(1) / calls,
                                           counter(2) / calls})
                  .microseconds;
    }
    best.push_back({"outside kernels", rest, 0, 0});
  }
  return best;
}

}  // namespace ferrule::run
