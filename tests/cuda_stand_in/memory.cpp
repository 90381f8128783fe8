#include "memory.h"

#include <cstdlib>
#include <cstring>

#include "result.h"

namespace stand_in {

Memory& memory = *new Memory;

uint64_t Memory::allocate(uint64_t size, uint64_t alignment, Space space, uint64_t context) {
  // Addresses are used again only when they run out, so that a stale one faults.
  const bool fresh = regions_.size() < kFirstAddress / kRegionBytes;
  require(size <= kRegionBytes / 2 && (fresh || !freed_.empty()), OUT_OF_MEMORY);
  auto* data = static_cast<uint8_t*>(std::malloc(size));
  require(data != nullptr, OUT_OF_MEMORY);
  std::memset(data, kGarbage, size);
  const uint64_t index = fresh ? regions_.size() : freed_.back();
  fresh ? static_cast<void>(regions_.emplace_back()) : freed_.pop_back();
  // Just below a multiple of 2^32, where arithmetic on half an address goes wrong.
  const uint64_t start = kFirstAddress + index * kRegionBytes + (uint64_t{1} << 32) - alignment;
  regions_[index] = {start, size, data, context, space};
  return start;
}

void Memory::free(uint64_t address) {
  Region& region = regions_[index_of(address)];
  std::free(region.data);
  region = {};
  freed_.push_back(index_of(address));
}

}  // namespace stand_in
