// The cost model. Whatever weighs one way of doing some work against another asks here.
#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace ferrule::target {

/// The one unit: the time of a simple instruction, on a scalar or a vector, in a busy loop. That is about
/// half a cycle.
using Cost = double;

/// A load or a store that finds its data in the first-level cache.
constexpr Cost kAccess = 1;
/// Testing on which side of an edge an index lies, and choosing by that.
constexpr Cost kEdgeTest = 2;
/// Dividing an index, which is mostly by a constant.
constexpr Cost kIndexDivision = 3;
/// Combining the lanes of a vector into one.
constexpr Cost kLaneSum = 10;
/// A call of a kernel, with the trip through memory that its operands make.
constexpr Cost kCall = 250;
/// Strides up to this are loaded as whole vectors and shuffled.
constexpr int64_t kLongestShuffledStride = 4;

/// An array that is used again and again stays in a cache that has room for as much again.
inline bool stays_in(int64_t cache_bytes, double bytes) {
  return 2 * bytes <= static_cast<double>(cache_bytes);
}
/// For each of a few arrays that pass through a cache side by side.
inline int64_t room_for_stream(int64_t cache_bytes) { return cache_bytes / 4; }

/// Of one element of the result, or of one term of a sum, without its operands.
Cost cost_of(const ir::Node& node);

/// For each element of an array of `bytes`: storing it, and loading it again in a later pass.
Cost cost_of_storing(const Target& target, double bytes);

/// What a vector of elements that lie `stride` apart costs beyond a contiguous one. With no stride, each lane
/// has an address of its own.
Cost cost_of_stride(const std::optional<ir::Size>& stride, int lanes);
/// A store costs about twice that.
inline Cost cost_of_strided_store(const std::optional<ir::Size>& stride, int lanes) {
  return 2 * cost_of_stride(stride, lanes);
}
/// Likewise, for addresses that come from data.
Cost cost_of_scattering(int lanes);

/// Of one term of a product's register tile. A far panel comes from the second-level cache.
Cost cost_of_tile(int height, int width, bool is_far);

// Of a whole kernel, as a size that a call can work out.

ir::Size cost_of_pass(const ir::Size& elements);
/// Of one of its problems, at least.
ir::Size cost_of_problem(const ir::Routine& op);
ir::Size cost_of_product(const Target& target, const ir::Size& multiply_adds, ElementType type);

}  // namespace ferrule::target
