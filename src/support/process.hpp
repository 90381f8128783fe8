#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ferrule {

struct Finished {
  int status;  ///< As a shell gives it: 128 and more for a signal.
  std::string output;
  std::string errors;
};

/// Runs a program from the PATH, with no shell, and waits for it. It reads the file `input`.
Finished run_process(const std::vector<std::string>& words, const std::filesystem::path& input = "/dev/null");

}  // namespace ferrule
