// Tells tests what the driver has been asked to do.
//
// The environment steers it, through variables that begin with FERRULE_STAND_IN_:
//   DEVICES, CAPABILITY, MEMORY, VERSION   the number of devices, their kind and bytes, the driver's version
//   FAULT=1                                every kernel faults
//   BACKWARDS=1                            blocks and threads run in reverse order, which shows races
//   COUNTS                                 a file to which the counts are written at exit, as JSON
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "driver.h"

namespace stand_in {
namespace {

constexpr std::pair<const char*, int64_t Counts::*> kCounts[] = {
    {"launches", &Counts::launches},       {"waits", &Counts::waits},
    {"allocations", &Counts::allocations}, {"uploads", &Counts::uploads},
    {"downloads", &Counts::downloads},     {"copies", &Counts::copies},
    {"live_bytes", &Counts::live_bytes},   {"live_modules", &Counts::live_modules},
    {"retained", &Counts::retained}};

[[gnu::destructor]] void write_counts() {
  const char* path = std::getenv("FERRULE_STAND_IN_COUNTS");
  if (!path || !*path) return;
  std::FILE* file = std::fopen(path, "w");
  if (!file) return std::perror(path);
  const char* separator = "{";
  for (auto [name, count] : kCounts) {
    std::fprintf(file, "%s\"%s\": %lld", separator, name, static_cast<long long>(driver.counts.*count));
    separator = ", ";
  }
  std::fputs("}\n", file);
  std::fclose(file);
}

}  // namespace

// Gives -1 for an unknown name. Captured work counts each time that its graph is launched.
extern "C" int64_t ferrule_stand_in_count(const char* what) {
  const std::lock_guard lock(driver.mutex);
  for (auto [name, count] : kCounts) {
    if (std::string_view(name) == what) return driver.counts.*count;
  }
  return -1;
}

}  // namespace stand_in
