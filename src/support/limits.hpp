// How much a file may ask of the compiler. docs/limits.md has the same figures. They lie far above what real
// models bring; their job is to turn a crash, a hang or a full memory into a quick refusal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferrule/error.hpp"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace ferrule::limits {

/// A fuzzer's build is far slower, and would take work that is within a limit for a hang.
constexpr int64_t work(int64_t amount) { return __has_feature(coverage_sanitizer) ? amount / 64 : amount; }

/// Of regions, subgraphs, calls, types, attributes and written expressions. Their readers recurse.
constexpr int kDeepestNesting = 200;
/// A subgraph of a .pt2 file takes several levels of JSON.
constexpr int kDeepestJson = 1000;
/// NumPy allows 64, and windows or tiles double a rank. Much of the work on shapes is quadratic in it.
constexpr int kMostAxes = 256;
/// Of one tensor, with extents of 0 left out. Its bytes and its strides then fit in 64 bits with room to
/// spare.
constexpr int64_t kMostElements = int64_t{1} << 56;

/// Of a model's function, with each call written out. Functions that each call the next twice double it.
constexpr int64_t kMostOperations = work(1'000'000);
/// A function's inputs and outputs together. Each is an argument in the generated headers and modules, and a
/// call checks each.
constexpr size_t kMostPorts = 1 << 16;
/// Of one function's tensor IR, after any pass. A node takes about 400 bytes.
constexpr int64_t kMostNodes = work(4'000'000);
/// That limit is halved for a node with this many axes, cut to a third for twice as many, and so on.
constexpr int kAxesPerNode = 8;
/// The variables and operators in a size when it is written out. Sizes share their parts, so each operation
/// can double that.
constexpr int64_t kMostSizeParts = work(100'000);
/// A size is a level deeper for each layer that crops or pools a varying axis. All work on sizes recurses.
constexpr int kDeepestSize = 2000;
/// The tensors that one split gives.
constexpr int64_t kMostSplitParts = work(1 << 16);
/// Along one axis. The library holds tables as long as the transform.
constexpr int64_t kLongestTransform = work(1 << 24);

/// Elements that may be folded from nothing while compiling. What would take more is left to the call.
constexpr int64_t kFreeElements = work(1 << 24);
/// The same for the values that sizes depend on, which cannot be left to it.
constexpr int64_t kElementsForSizes = work(1 << 26);
/// Further ones, for each element that the file stores. Quantised weights pass through a dozen ops.
constexpr int64_t kElementsPerStored = 64;

/// What any file may unfold into, through compression, strides or parts that it refers to again and again.
constexpr int64_t kFreeBytes = work(int64_t{1} << 27);
/// Further bytes for each of the file's own. Deflate never passes 1032, so any ordinary ZIP archive is read.
constexpr int64_t kBytesPerStored = 1100;
/// The same for a graph in JSON, which takes ten times its length once parsed, and deflates to about 1/30.
constexpr int64_t kJsonBytesPerStored = 100;

/// An error that is no reason to try another way of reading the model.
class Exceeded : public Error {
 public:
  using Error::Error;
};

void check_rank(size_t rank);
void check_port_count(std::string_view function, size_t inputs, size_t outputs);
/// Adds one to `count`.
void count_operation(int64_t& count);
/// For a text that is yet to be parsed, since what is done with its values recurses.
void check_json_depth(std::string_view text);

/// Counts one level of nesting for as long as it lives, and fails if there are too many.
class NestingLevel {
 public:
  explicit NestingLevel(int& depth);
  NestingLevel(const NestingLevel&) = delete;
  NestingLevel& operator=(const NestingLevel&) = delete;
  ~NestingLevel() { --depth_; }

 private:
  int& depth_;
};

/// Counts the bytes that a file unfolds into, and fails if there are too many.
class Unfolding {
 public:
  explicit Unfolding(size_t stored_bytes, int64_t bytes_per_stored = kBytesPerStored)
      : stored_(stored_bytes), most_(kFreeBytes + bytes_per_stored * stored_bytes) {}

  /// Call it before the memory is taken.
  void add(uint64_t bytes);

 private:
  uint64_t stored_;
  uint64_t most_;
  uint64_t used_ = 0;
};

}  // namespace ferrule::limits
