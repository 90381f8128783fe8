// The API's calls that allocate, copy and describe memory.
#include <cstring>

#include "driver.h"

namespace stand_in {
namespace {

// All that cuMemAlloc promises.
constexpr uint64_t kAlignment = 256;

uint8_t* device_bytes(uint64_t address, size_t bytes) {
  const Region* region = memory.find(address, bytes);
  require(region && region->space == kGlobal);
  return region->data + (address - region->start);
}

// One end of a copy. A device's is looked up again when a graph runs, since it may have been freed.
struct End {
  uint64_t address;
  bool on_device;

  void* bytes(size_t count) const {
    if (on_device) return device_bytes(address, count);
    require(address != 0 && !memory.find(address, 1));
    return reinterpret_cast<void*>(address);
  }
};

End host(const void* pointer) { return {reinterpret_cast<uintptr_t>(pointer), false}; }
End device(uint64_t address) { return {address, true}; }

Result copy(End to, End from, size_t bytes, Handle stream, bool blocks = false) {
  return call([&] {
    stream_of(stream);
    if (blocks) refuse_while_capturing();
    if (bytes == 0) return;
    to.bytes(bytes), from.bytes(bytes);
    // What overlapping ranges give is undefined.
    require(to.address == from.address || to.address + bytes <= from.address ||
            from.address + bytes <= to.address);
    submit(stream, [=] {
      std::memmove(to.bytes(bytes), from.bytes(bytes), bytes);
      ++(!from.on_device ? driver.counts.uploads
         : !to.on_device ? driver.counts.downloads
                         : driver.counts.copies);
    });
  });
}

// By the numbers of `CUpointer_attribute`. `region` is null for an address that is not the device's.
void write_attribute(int which, uint64_t address, const Region* region, void* place) {
  const auto write = [&](auto value) {
    std::memcpy(&pointee(static_cast<char*>(place)), &value, sizeof value);
  };
  constexpr int kDeviceMemory = 2;
  switch (which) {
    case 1: return write(region ? region->context : 0);                             // CONTEXT
    case 2: return write(region ? kDeviceMemory : 0);                               // MEMORY_TYPE
    case 3: return write(region ? address : 0);                                     // DEVICE_POINTER
    case 8: return write(0);                                                        // IS_MANAGED
    case 9: return write(region ? driver.contexts.at(region->context).device : 0);  // DEVICE_ORDINAL
    case 11: return write(region ? region->start : 0);                              // RANGE_START_ADDR
    case 12: return write(region ? region->size : 0);                               // RANGE_SIZE
    default: throw Failure{INVALID_VALUE};
  }
}

}  // namespace

extern "C" {

Result cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return call([&] {
    Context& context = current_context();
    require(address && bytes > 0);
    refuse_while_capturing();
    const int64_t room = setting("MEMORY", int64_t{8} << 30) - driver.counts.live_bytes;
    require(room > 0 && bytes <= static_cast<uint64_t>(room), OUT_OF_MEMORY);
    *address = memory.allocate(bytes, kAlignment, kGlobal, context.handle);
    context.allocations.insert(*address);
    ++driver.counts.allocations;
    driver.counts.live_bytes += bytes;
  });
}

Result cuMemFree_v2(uint64_t address) {
  return call([&] {
    current_context();
    refuse_while_capturing();
    const Region* region = memory.find(address, 1);
    require(region && region->space == kGlobal &&
            driver.contexts.at(region->context).allocations.erase(address));
    driver.counts.live_bytes -= region->size;
    memory.free(address);
  });
}

Result cuMemsetD8Async(uint64_t address, unsigned char value, size_t bytes, Handle stream) {
  return call([&] {
    stream_of(stream);
    if (bytes == 0) return;
    device_bytes(address, bytes);
    submit(stream, [=] { std::memset(device_bytes(address, bytes), value, bytes); });
  });
}

Result cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return copy(device(to), host(from), bytes, 0, true);
}
Result cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return copy(host(to), device(from), bytes, 0, true);
}

Result cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Handle stream) {
  return copy(device(to), host(from), bytes, stream);
}

Result cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Handle stream) {
  return copy(host(to), device(from), bytes, stream);
}

Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy(device(to), device(from), bytes, stream);
}

Result cuPointerGetAttributes(unsigned count, int* attributes, void** places, uint64_t address) {
  return call([&] {
    require(count > 0 && attributes && places);
    const Region* region = memory.find(address, 1);
    if (region && region->space != kGlobal) region = nullptr;
    for (unsigned i = 0; i < count; ++i) write_attribute(attributes[i], address, region, places[i]);
  });
}

}  // extern "C"

}  // namespace stand_in
