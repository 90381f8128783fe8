#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/element_type.hpp"

namespace ferrule::target {

/// Of the workspace, of a library's data and of every buffer in them: a cache line, and the widest vector.
constexpr int64_t kAlignment = 64;

enum class Architecture : uint8_t { X86, Arm64, CortexM, Any };

/// The target of source that suits any CPU.
constexpr std::string_view kPortable = "portable";

/// The facts that all GPUs of one interface have in common.
struct Gpu {
  enum class Kind : uint8_t { Cuda, OpenCl };

  Kind kind;
  int block_threads;     ///< In each block of a launch; a power of 2.
  int64_t shared_bytes;  ///< For each block.
  int most_arguments;    ///< Of a launch, at eight bytes each.
  int tile_bytes;        ///< Of the totals that one thread can keep in registers.
  bool has_doubles;      ///< Otherwise some have none.
};

/// An instruction that multiplies the narrow integers in two words pair by pair, and adds all to a total of
/// 32 bits, exactly.
struct ShortDot {
  ElementType left;
  ElementType right;
  /// It is exact only if no element of the right word is beyond this, either way.
  int largest_right = INT16_MAX;

  int terms() const { return 4 / byte_width(left); }
  bool operator==(const ShortDot&) const = default;
};

/// The facts of a CPU, or of a GPU's thread. What work costs there is in cost.hpp.
struct Target {
  std::string name;
  Architecture architecture;
  int level;  ///< The N of x86-64-vN.
  int vector_bytes;
  int vector_registers;
  /// Loads and stores under a mask cost about as much as plain ones, so loop tails need no scalar code.
  bool has_masks;
  int fused_bytes;  ///< Of the widest float that it has a fused multiply-add for, or 0.
  /// The smallest data caches among common CPUs of this kind.
  int64_t l1_bytes;
  int64_t l2_bytes;
  /// The CPU to order instructions for; "native" is the one that is compiling. It never changes which
  /// instructions are needed.
  std::string tuned_for = "generic";
  /// What one core can count on keeping in a last-level cache that it shares.
  int64_t l3_bytes = 4 << 20;
  /// Addresses this far apart compete for one set of the first-level cache.
  int64_t cache_way_bytes = 4096;
  /// How many multiply-adds are under way at once: two units, with a latency of four cycles.
  int pipelined_sums = 8;
  /// The least work that repays other threads, as a Cost: about 10 us. Handing it to a spinning thread, and
  /// its data to another cache, takes a few.
  int64_t cost_worth_sharing = 1 << 16;
  /// The most code in one function, as a Cost. The time to allocate registers grows faster than the code;
  /// with less, too many values would pass through memory.
  int64_t largest_function = 3000;

  /// Whether its back end makes good code of a vector that is twice as wide as the registers.
  bool splits_vectors = true;
  std::optional<Gpu> gpu;
  /// Its VNNI on x86, or AArch64's dot product, which only some CPUs of a level have.
  bool has_extension = false;
  /// What integer products are planned for. Where `own_short_dot` differs, it is spelt out.
  std::optional<ShortDot> short_dot;
  /// Whether its back end has instructions between F16 and F32.
  bool converts_halves = false;

  bool has_vectors() const {
    return architecture == Architecture::X86 || architecture == Architecture::Arm64;
  }
  bool is_bare_metal() const { return architecture == Architecture::CortexM; }
  bool has_fma(bool of_doubles) const { return fused_bytes >= (of_doubles ? 8 : 4); }
  int lanes_of(int element_bytes) const { return has_vectors() ? vector_bytes / element_bytes : 1; }
  std::optional<ShortDot> own_short_dot() const;
  /// A faster one for small weights, where the usual one takes only two terms.
  std::optional<ShortDot> small_short_dot() const;
  /// One for I8 by numbers from 0 to 15.
  std::optional<ShortDot> nibble_short_dot() const;
  /// "vnni" or "dotprod"
  std::string_view extension_name() const { return architecture == Architecture::X86 ? "vnni" : "dotprod"; }

  /// This target, then any newer ones for which a library of it has code too.
  std::vector<Target> tiers() const;
};

/// Fails, listing the known names, if `name` is not one of them.
Target find_target(std::string_view name);
/// Likewise, for "cuda" and "opencl".
Target find_gpu(std::string_view name);

}  // namespace ferrule::target
