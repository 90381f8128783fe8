#include "target/target.hpp"

#include <sys/auxv.h>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::target {
namespace {

constexpr int64_t kKiB = 1024;
constexpr std::string_view kAnyX86 = "x86-64";
constexpr std::array<std::string_view, 3> kExtended{"x86-64-v3+vnni", "x86-64-v4+vnni", "aarch64+dotprod"};

constexpr bool kHasDotProduct = true;

Target arm(std::string name, int64_t l1_kib, int64_t l2_kib, bool has_dot_product = false) {
  Target target{name, Architecture::Arm64, 0, 16, 32, false, 8, l1_kib * kKiB, l2_kib * kKiB};
  if (name != "aarch64") target.tuned_for = std::move(name);
  target.has_extension = has_dot_product;
  return target;
}

/// The levels of x86-64 stand first, oldest first.
const std::vector<Target>& known_targets() {
  static const std::vector<Target> kTargets{
      {"x86-64-v2", Architecture::X86, 2, 16, 16, false, 0, 32 * kKiB, 256 * kKiB},
      {"x86-64-v3", Architecture::X86, 3, 32, 16, true, 8, 32 * kKiB, 256 * kKiB},
      {"x86-64-v4", Architecture::X86, 4, 64, 32, true, 8, 32 * kKiB, 1024 * kKiB},
      arm("aarch64", 32, 512),
      arm("cortex-a53", 32, 256),
      arm("cortex-a55", 32, 128, kHasDotProduct),
      arm("cortex-a72", 32, 512),
      arm("cortex-a76", 64, 512, kHasDotProduct),
      arm("cortex-a78", 64, 256, kHasDotProduct),
      arm("neoverse-n1", 64, 1024, kHasDotProduct),
      arm("neoverse-v1", 64, 1024, kHasDotProduct),
      arm("neoverse-v2", 64, 1024, kHasDotProduct),
      // With no cache to fill, small tiles keep the workspace small.
      {"cortex-m4f", Architecture::CortexM, 0, 4, 32, false, 4, 4 * kKiB, 64 * kKiB, "cortex-m4"},
      {"cortex-m7", Architecture::CortexM, 0, 4, 32, false, 4, 4 * kKiB, 64 * kKiB, "cortex-m7"},
      // The source itself finds out whether it has a fused multiply-add.
      {std::string(kPortable), Architecture::Any, 0, 4, 16, false, 8, 16 * kKiB, 256 * kKiB},
  };
  return kTargets;
}

std::string_view host_target() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    return __builtin_cpu_supports("avx512vnni") ? "x86-64-v4+vnni" : "x86-64-v4";
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_supports("avxvnni") ? "x86-64-v3+vnni" : "x86-64-v3";
  if (__builtin_cpu_supports("sse4.2")) return "x86-64-v2";
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "aarch64+dotprod" : "aarch64";
#endif
  fail("this CPU has neither SSE4.2 nor NEON; name the CPU that will run the library with --target");
}

}  // namespace

std::optional<ShortDot> Target::own_short_dot() const {
  using enum ElementType;
  // Without VNNI, the product of bytes saturates, so that of pairs of 16 bits stands in for it.
  if (architecture == Architecture::X86) return has_extension ? ShortDot{U8, I8} : ShortDot{I16, I16};
  // Plain NEON and a Cortex-M take the four bytes as two pairs.
  return architecture != Architecture::Any ? std::optional(ShortDot{I8, I8}) : std::nullopt;
}

std::optional<ShortDot> Target::small_short_dot() const {
  if (!short_dot || short_dot->left != ElementType::I16) return std::nullopt;
  return ShortDot{ElementType::U8, ElementType::I8, INT16_MAX / (2 * UINT8_MAX)};
}

std::optional<ShortDot> Target::nibble_short_dot() const {
  if (!short_dot || short_dot->left == ElementType::I8) return short_dot;
  return ShortDot{ElementType::I8, ElementType::U8, 15};
}

std::vector<Target> Target::tiers() const {
  std::vector<Target> all{*this};
  for (const Target& known : known_targets()) {
    if (name == kAnyX86 && known.level > level) all.push_back(find_target(known.name));
  }
  return all;
}

Target find_target(std::string_view name) {
  if (name == "native") {
    Target target = find_target(host_target());
    target.tuned_for = name;
    return target;
  }
  const bool is_extended = contains(kExtended, name);
  const std::string_view plain = is_extended ? name.substr(0, name.find('+')) : name;
  const auto found =
      name == kAnyX86 ? known_targets().begin() : std::ranges::find(known_targets(), plain, &Target::name);
  if (found == known_targets().end()) {
    fail("unknown target '{}'; the targets are native, {}, {}, {}", name, kAnyX86,
         fmt::join(map_each(known_targets(), [](const Target& target) { return target.name; }), ", "),
         fmt::join(kExtended, ", "));
  }
  Target target = *found;
  target.name = plain;
  target.has_extension |= is_extended;
  target.converts_halves = target.architecture == Architecture::Arm64 || target.level >= 3;
  target.short_dot = target.own_short_dot();
  return target;
}

Target find_gpu(std::string_view name) {
  Target target{std::string(name), Architecture::Any, 0, 4, 64, true, 8, 32 * kKiB, 1024 * kKiB};
  if (name == "cuda") {
    target.gpu = {Gpu::Kind::Cuda, 256, 48 * kKiB, 512, 256, true};
  } else if (name == "opencl") {
    // The least that OpenCL's full profile promises, and blocks that embedded GPUs can run.
    target.gpu = {Gpu::Kind::OpenCl, 128, 32 * kKiB, 128, 64, false};
  } else {
    fail("unknown device '{}'; the devices are cpu, cuda and opencl", name);
  }
  return target;
}

}  // namespace ferrule::target
