#include "support/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "support/error.hpp"

namespace ferrule {
namespace fs = std::filesystem;
namespace {

fs::path system_temporary_folder() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) fail("there is no folder for temporary files ({}); set TMPDIR to one", error.message());
  return folder;
}

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  return set;
}

void write_as(const fs::path& path, std::string_view bytes, const fs::path& shown) {
  const auto check = [&](bool succeeded) {
    if (!succeeded) fail_to_write(shown);
  };
  const FileLimitAsError limit;
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  check(file.get() >= 0);
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    check(count >= 0 || errno == EINTR);
    if (count > 0) bytes.remove_prefix(count);
  }
  // A network file system reports a full disk only on a close.
  check(::close(::dup(file.get())) == 0);
}

}  // namespace

std::string last_system_error() { return std::generic_category().message(errno); }

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

HeldSignals::HeldSignals(std::initializer_list<int> signals) {
  const sigset_t held = set_of(signals);
  ::pthread_sigmask(SIG_BLOCK, &held, &earlier_);
}

HeldSignals::~HeldSignals() { ::pthread_sigmask(SIG_SETMASK, &earlier_, nullptr); }

FileLimitAsError::~FileLimitAsError() {
  const sigset_t dropped = set_of({SIGXFSZ});
  const timespec no_wait{};
  ::sigtimedwait(&dropped, nullptr, &no_wait);
}

TemporaryFolder::TemporaryFolder() : TemporaryFolder(system_temporary_folder()) {}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::string pattern = (parent / ".ferrule-XXXXXX").string();
  if (::mkdtemp(pattern.data()) == nullptr) {
    fail("cannot write in the folder {}: {}; choose another place", parent.empty() ? "." : parent.string(),
         last_system_error());
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error))
    entries.push_back(at->path());
  if (error) return {};
  std::ranges::sort(entries);
  return entries;
}

void fail_to_write(const fs::path& path) {
  const bool lacks_room = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  const std::string cause = last_system_error();
  fail("cannot write {}: {}{}", path.string(), cause,
       lacks_room ? "; make room, or choose another place" : "");
}

void write_file(const fs::path& path, std::string_view bytes) { write_as(path, bytes, path); }

void replace_file(const fs::path& path, std::string_view bytes) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    write_file(path, bytes);
    return;
  }
  // A link stays a link: it is the file behind it that is replaced.
  const fs::path target = fs::exists(status) ? fs::canonical(path) : path;
  const TemporaryFolder staging(target.parent_path());
  write_as(staging / "file", bytes, path);
  fs::rename(staging / "file", target, error);
  if (error) fail("cannot write {}: {}", path.string(), error.message());
}

}  // namespace ferrule
