#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace ferrule {

struct Finished {
  int status;  ///< As a shell gives it: 128 and more for a signal.
  std::string output;
  std::string errors;
};

/// A program from the PATH, run with no shell. It is killed if it outlasts the object.
class Process {
 public:
  /// It reads the file `input`. One that `is_apart` inherits no descriptor, such as a client's socket.
  Process(const std::vector<std::string>& words, const std::filesystem::path& input, bool is_apart);
  ~Process();

  /// Empty while it runs, unless it `waits`. The result is given once.
  std::optional<Finished> result(bool waits = false);

 private:
  TemporaryFolder folder_;
  int id_ = 0;
};

/// Waits for it.
Finished run_process(const std::vector<std::string>& words, const std::filesystem::path& input = "/dev/null");

}  // namespace ferrule
