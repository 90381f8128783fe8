// Writing files so that a failure leaves nothing half-made.
#pragma once

#include <csignal>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// `errno` in words.
std::string last_system_error();

/// Owns a file descriptor, or a negative number.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

/// These signals wait, as far as this thread goes, until the object's end.
class HeldSignals {
 public:
  HeldSignals(std::initializer_list<int> signals);
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

 private:
  sigset_t earlier_{};
};

/// While it lives, a write of this thread that passes `ulimit -f` fails as on a full disk, with no SIGXFSZ.
class FileLimitAsError {
 public:
  ~FileLimitAsError();

 private:
  HeldSignals held_{SIGXFSZ};
};

/// A new, private folder that is removed with all it holds.
class TemporaryFolder {
 public:
  /// In the system's place for temporary files.
  TemporaryFolder();
  /// Hidden inside `parent`, from where its content can be renamed into place.
  explicit TemporaryFolder(const std::filesystem::path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// In order. None if the folder cannot be read just now.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// Reports `errno`, after a failed write.
[[noreturn]] void fail_to_write(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string_view bytes);
/// Afterwards `path` holds all of `bytes`, or what it held before. A pipe or a device is just written to.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace ferrule
