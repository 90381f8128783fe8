#include "schedule/target.hpp"

#include <vector>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::schedule {
namespace {

constexpr int64_t kKiB = 1024;

const std::vector<Target>& known_targets() {
  static const std::vector<Target> kTargets{
      {"x86-64-v3", Architecture::X86, 3, 32, 16, true, 32 * kKiB, 256 * kKiB},
      {"x86-64-v4", Architecture::X86, 4, 64, 32, true, 32 * kKiB, 1024 * kKiB},
      {"aarch64", Architecture::Arm64, 0, 16, 32, false, 32 * kKiB, 512 * kKiB},
  };
  return kTargets;
}

std::string_view host_target() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return "x86-64-v4";
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "x86-64-v3";
#elif defined(__aarch64__)
  return "aarch64";
#endif
  fail("this CPU has neither AVX2 nor NEON; name the CPU that will run the library with --target");
}

}  // namespace

Target find_target(std::string_view name) {
  if (name == "native") {
    Target target = find_target(host_target());
    target.tune_for_host = true;
    return target;
  }
  const auto found = std::ranges::find(known_targets(), name, &Target::name);
  if (found != known_targets().end()) return *found;
  fail("unknown target '{}'; the targets are native, {}", name,
       fmt::join(map_each(known_targets(), [](const Target& target) { return target.name; }), ", "));
}

}  // namespace ferrule::schedule
