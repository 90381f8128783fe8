#include "cli/profile_report.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::cli {

std::string profile_report(const std::vector<run::KernelTime>& kernels, bool as_json) {
  double total = 0;
  for (const run::KernelTime& kernel : kernels) total += kernel.microseconds;
  nlohmann::ordered_json report{{"total_us", total}};
  std::string table = fmt::format("{:>10} {:>6} {:>8} {:>6}  kernel\n", "us", "share", "GFLOP/s", "calls");
  for (const auto& [label, microseconds, launches, flops] : kernels) {
    const double speed = flops > 0 ? flops / microseconds / 1000 : 0;
    report["kernels"].push_back(
        {{"name", label}, {"us", microseconds}, {"gflops", speed}, {"calls", launches}});
    table += fmt::format("{:>10.3f} {:>5.1f}% {:>8.1f} {:>6.0f}  {}\n", microseconds,
                         100 * microseconds / total, speed, launches, printable(label));
  }
  if (as_json) return report.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  return table + fmt::format("{:>10.3f} us a call, with the clock's own time\n", total);
}

}  // namespace ferrule::cli
