#include "support/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace ferrule {
namespace {

std::shared_ptr<std::string> read_to_end(int descriptor) {
  auto bytes = std::make_shared<std::string>();
  std::array<char, 1 << 16> buffer{};
  while (const ssize_t count = ::read(descriptor, buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) fail("cannot read the file: {}", last_system_error());
    if (count > 0) bytes->append(buffer.data(), count);
  }
  return bytes;
}

}  // namespace

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  const Descriptor file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0 && errno == ENOENT) fail("there is no such file; check the path");
  struct stat status{};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) {
    fail("cannot open the file: {}", last_system_error());
  }
  if (S_ISDIR(status.st_mode)) fail("this is a folder; give the path of a file");
  if (S_ISFIFO(status.st_mode)) {
    const std::shared_ptr<std::string> bytes = read_to_end(file.get());
    bytes_ = *bytes;
    owner_ = bytes;
    return;
  }
  if (!S_ISREG(status.st_mode)) fail("this is a device or a socket; give the path of a file");
  const auto length = static_cast<size_t>(status.st_size);
  if (length == 0) return;
  void* start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) fail("cannot map the file: {}", last_system_error());
  owner_ = std::shared_ptr<void>(start, [length](void* mapping) { ::munmap(mapping, length); });
  bytes_ = {static_cast<const char*>(start), length};
#if __has_feature(address_sanitizer)
  // AddressSanitizer sees a read past the end only on the heap.
  const auto copy = std::make_shared<std::vector<char>>(bytes_.begin(), bytes_.end());
  bytes_ = {copy->data(), length};
  owner_ = copy;
#endif
}

}  // namespace ferrule
