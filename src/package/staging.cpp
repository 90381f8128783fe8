#include "package/staging.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>

#include "support/error.hpp"
#include "support/names.hpp"

namespace ferrule::package {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".ferrule-staging-";
/// Holds the earlier package, under its own name, where two folders cannot be exchanged.
constexpr const char* kAside = "aside";
/// No package takes this long to write.
constexpr std::chrono::hours kLongestUse{24};

/// On a network file system a lock may bind only its own host, so no other host trusts it.
std::string lock_name() {
  std::array<char, 128> host{};
  ::gethostname(host.data(), host.size() - 1);
  return "lock_of_" + to_identifier(host.data(), "host");
}

/// The lock goes last, so that a removal which is cut short can be taken up again. The folder stays if it
/// holds the only copy of a package.
void dismantle(const fs::path& folder, std::optional<Descriptor>& lock) {
  std::error_code error;
  for (const fs::path& earlier : entries_of(folder / kAside)) {
    const fs::path place = folder.parent_path() / earlier.filename();
    if (!fs::exists(place, error) && ::rename(earlier.c_str(), place.c_str()) != 0) return;
  }
  // Half a package must never be put back.
  fs::rename(folder / kAside, folder / "discarded", error);
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.filename() != lock_name()) fs::remove_all(entry, error);
  }
  lock.reset();  // NFS cannot remove an open file.
  fs::remove_all(folder, error);
}

void clear_if_abandoned(const fs::path& folder) {
  struct stat status{};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())
    return;
  std::optional<Descriptor> lock(std::in_place, ::open((folder / lock_name()).c_str(), O_RDWR | O_CLOEXEC));
  const auto age = std::chrono::system_clock::now() - std::chrono::system_clock::from_time_t(status.st_mtime);
  if (lock->get() >= 0 ? ::flock(lock->get(), LOCK_EX | LOCK_NB) == 0 : age > kLongestUse)
    dismantle(folder, lock);
}

void flush_to_disk(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Not every file system can do it for a folder.
  if (file.get() < 0 || (::fsync(file.get()) != 0 && errno != EINVAL && errno != ENOTSUP))
    throw fs::filesystem_error("fsync", path, {errno, std::generic_category()});
}

}  // namespace

Staging::Staging(const fs::path& destination) : destination_(destination) {
  const fs::path parent = destination.parent_path();
  fs::create_directories(parent);
  clear_abandoned_staging(parent);
  std::string pattern = (parent / kPrefix).string() + "XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr)
    throw fs::filesystem_error("mkdtemp", parent, {errno, std::generic_category()});
  folder_ = pattern;
  // The lock gets its name only once it is held. With no lock, age alone tells that a folder is abandoned.
  std::error_code error;
  lock_.emplace(::open((folder_ / "new").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (::flock(lock_->get(), LOCK_EX | LOCK_NB) == 0)
    fs::rename(folder_ / "new", folder_ / lock_name(), error);
  if (fs::create_directory(draft(), error)) return;
  dismantle(folder_, lock_);
  throw fs::filesystem_error("mkdir", draft(), error);
}

Staging::~Staging() { dismantle(folder_, lock_); }

void Staging::commit() const {
  if (!fs::exists(destination_)) return fs::rename(draft(), destination_);
  // After a power cut, a rename may have reached the disk before the data did.
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(draft())) flush_to_disk(entry);
  flush_to_disk(draft());
  if (::renameat2(AT_FDCWD, draft().c_str(), AT_FDCWD, destination_.c_str(), RENAME_EXCHANGE) == 0) return;
  // Some file systems, NFS among them, cannot exchange two folders in one step. Only SIGKILL can come between
  // these two; `dismantle` undoes the first.
  fs::create_directory(folder_ / kAside);
  const HeldSignals held{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  fs::rename(destination_, folder_ / kAside / destination_.filename());
  fs::rename(draft(), destination_);
  std::error_code ignored;
  fs::rename(folder_ / kAside, folder_ / "discarded", ignored);
}

void clear_abandoned_staging(const fs::path& parent) {
  for (const fs::path& entry : entries_of(parent)) {
    if (entry.filename().string().starts_with(kPrefix)) clear_if_abandoned(entry);
  }
}

}  // namespace ferrule::package
