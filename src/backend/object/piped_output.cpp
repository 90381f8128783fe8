#include "backend/object/piped_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/mapped_file.hpp"

namespace ferrule::backend {
namespace {

/// The pipe's own end would not do as the signal to stop: a child that the host forks meanwhile holds it
/// open.
void read_until(int finished, int source, std::string& bytes) {
  std::array<pollfd, 2> watched{{{finished, POLLIN}, {source, POLLIN}}};
  std::array<char, 16384> chunk{};
  while (watched[0].revents == 0) {
    ::poll(watched.data(), watched.size(), -1);
    for (ssize_t count = 0; (count = ::read(source, chunk.data(), chunk.size())) > 0;)
      bytes.append(chunk.data(), count);
  }
}

std::jthread try_to_start(const std::function<void(const std::stop_token&)>& work) {
  try {
    return std::jthread(work);
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace

std::string piped_output(const std::filesystem::path& fallback,
                         const std::function<void(const std::string& path)>& write) {
  std::array<int, 2> ends{-1, -1};
  const bool has_pipe = ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0;
  const Descriptor source(ends[0]);
  const Descriptor sink(ends[1]);
  const Descriptor finished(::eventfd(0, EFD_CLOEXEC));
  if (!has_pipe || finished.get() < 0) fail_to_write(fallback);
  const std::string path = fmt::format("/proc/self/fd/{}", sink.get());
  std::string bytes;
  const auto read = [&](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { ::eventfd_write(finished.get(), 1); });
    read_until(finished.get(), source.get(), bytes);
  };
  std::jthread reader = ::access(path.c_str(), W_OK) == 0 ? try_to_start(read) : std::jthread();
  if (!reader.joinable()) {
    write(std::filesystem::absolute(fallback));
    return std::string(MappedFile(fallback).bytes());
  }
  write(path);
  reader = {};
  return bytes;
}

}  // namespace ferrule::backend
