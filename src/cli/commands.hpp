#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/job.hpp"
#include "run/arrays.hpp"
#include "run/remote.hpp"

namespace ferrule::cli {

/// The command line, parsed. A text that was not given is empty.
struct Arguments {
  std::string model;
  std::string output;
  CompileOptions options;
  /// The flags for those of `options` that have a syntax of their own.
  std::vector<std::string> constants;
  std::vector<std::string> dims;
  std::vector<std::string> signatures;
  /// For each flag for compiling, whether it asks for anything but the default.
  std::vector<std::function<bool()>> changed_options;
  std::string inputs;
  std::string function = "main";
  std::string expected;
  run::Tolerance tolerance;
  std::string after;
  bool interpret = false;
  bool checks_derivatives = false;
  bool json = false;
  bool profiles = false;
  run::Elsewhere elsewhere;
};

/// Flags that are malformed, or make no sense together.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The last part of a path such as `a/b/` or `.`.
std::string folder_name(const std::string& path);

void compile(const Arguments& arguments);
void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void inspect(const Arguments& arguments);

}  // namespace ferrule::cli
