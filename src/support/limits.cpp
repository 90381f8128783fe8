#include "support/limits.hpp"

#include "support/error.hpp"

namespace ferrule::limits {

void check_rank(size_t rank) {
  if (rank > kMostAxes) fail("a tensor would have {} axes, and the limit is {}; merge some", rank, kMostAxes);
}

void check_port_count(std::string_view function, size_t inputs, size_t outputs) {
  if (inputs + outputs <= kMostPorts) return;
  fail(
      "'{}' has {} input(s) and {} output(s), and the limit is {} in all; stack arrays of one shape into "
      "one, "
      "make weights of inputs with --params, or keep fewer outputs with --outputs",
      function, inputs, outputs, kMostPorts);
}

void count_operation(int64_t& count) {
  if (++count <= kMostOperations) return;
  throw Exceeded(
      fmt::format("with its calls written out, the model has more than the limit of {} operations; write "
                  "repeated work as a loop, or split the model",
                  kMostOperations));
}

void check_json_depth(std::string_view text) {
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_quoted = !is_quoted;
    if (!is_quoted) depth += (c == '[' || c == '{' ? 1 : 0) - (c == ']' || c == '}' ? 1 : 0);
    if (depth > kDeepestJson)
      fail("its JSON is nested more than {} levels deep; save it again", kDeepestJson);
  }
}

NestingLevel::NestingLevel(int& depth) : depth_(depth) {
  if (depth_ >= kDeepestNesting) {
    fail(
        "the program is nested more than {} levels deep, or a function calls itself; write recursion as a "
        "loop",
        kDeepestNesting);
  }
  ++depth_;
}

void Unfolding::add(uint64_t bytes) {
  if (bytes > most_ - used_) {
    throw Exceeded(
        fmt::format("{} bytes would unfold into more than their limit of {}; store the data in full, or "
                    "compute it in the model",
                    stored_, most_));
  }
  used_ += bytes;
}

}  // namespace ferrule::limits
