// The device's addresses. Every allocation and variable, of whichever state space, has a region to itself,
// far from all others and outside what the host can map. An address is the same in its space and as a
// generic one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace stand_in {

// State spaces are bits, so that an instruction can name all that it may reach.
enum Space : uint32_t { kGlobal = 1, kShared = 2, kLocal = 4, kConstant = 8, kParameter = 16 };

// What fresh memory holds: a NaN in every floating-point type.
constexpr int kGarbage = 0xff;

struct Region {
  uint64_t start = 0, size = 0;
  uint8_t* data = nullptr;
  uint64_t context = 0;
  uint32_t space = 0;

  bool holds(uint64_t address, uint64_t bytes) const {
    return address - start < size && bytes <= size - (address - start);
  }
};

class Memory {
 public:
  static constexpr uint64_t kFirstAddress = uint64_t{1} << 54, kRegionBytes = uint64_t{1} << 34;
  static constexpr uint64_t kLocalStart = kFirstAddress, kParameterStart = kFirstAddress + kRegionBytes;

  // The address is aligned to `alignment` and to nothing larger.
  uint64_t allocate(uint64_t size, uint64_t alignment, Space space, uint64_t context);
  void free(uint64_t address);

  // The region that holds all of these bytes, or null.
  const Region* find(uint64_t address, uint64_t bytes) const {
    const uint64_t index = index_of(address);
    return index < regions_.size() && regions_[index].holds(address, bytes) ? &regions_[index] : nullptr;
  }

  // Points the local or the parameter space at the bytes of the thread that runs.
  void show(Space space, std::vector<uint8_t>& bytes) {
    const uint64_t start = space == kLocal ? kLocalStart : kParameterStart;
    regions_[index_of(start)] = {start, bytes.size(), bytes.data(), running_context, space};
  }

  uint64_t running_context = 0;

 private:
  static uint64_t index_of(uint64_t address) { return (address - kFirstAddress) / kRegionBytes; }

  std::vector<Region> regions_ = std::vector<Region>(2);
  std::vector<uint64_t> freed_;
};

// Never destroyed, since a library may call the driver while the process exits.
extern Memory& memory;

inline uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

}  // namespace stand_in
