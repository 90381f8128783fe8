#pragma once

#include <string>
#include <vector>

#include "driver/arrays.hpp"
#include "driver/remote.hpp"
#include "driver/variants.hpp"

namespace ferrule::cli {

/// The command line, parsed. A text that was not given is empty.
struct Arguments {
  std::string model;
  std::string output;
  std::string name;
  std::string target = "native";
  std::vector<std::string> constants;
  std::string params;
  std::vector<std::string> dims;
  driver::Variants variants;
  std::string inputs;
  std::string function = "main";
  std::string expected;
  driver::Tolerance tolerance;
  std::string after;
  bool interpret = false;
  bool checks_derivatives = false;
  bool json = false;
  bool profiles = false;
  int threads = 1;
  bool is_reproducible = false;
  bool flushes_subnormals = false;
  int64_t most_turns = 0;
  driver::Elsewhere elsewhere;
  std::string weights;
  std::vector<std::string> signatures;
  std::vector<std::string> state;
  std::vector<std::string> outputs;
  int64_t most_extent = 0;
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
