// The arrays of a library that outlast a call: weights that lie apart from the code, and state.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "support/npy.hpp"

namespace ferrule::ir {

/// A function's input that is the state's array of that name. Up to the plan, it is an input like any
/// other.
struct StateLink {
  std::string function;
  std::string input;
  std::string output;  ///< The array's next value; empty if the function only reads it.
};

struct Residents {
  std::vector<NamedTensor> weights;  ///< None if they are embedded.
  std::vector<NamedTensor> state;    ///< With the initial values.
  std::vector<StateLink> links;

  bool empty() const { return weights.empty() && state.empty(); }
};

/// The header of a block of such arrays (runtime/blocks.h), and the alignment of each.
constexpr int64_t kBlockHeaderBytes = 64;

/// Where each array lies in its block, and then the block's length.
Dims block_offsets(const std::vector<NamedTensor>& arrays);

/// True if the elements are there before any call, so that they can be packed beforehand.
inline bool is_known_beforehand(Value value) { return value.as<Constant>() || value.as<Weight>(); }

}  // namespace ferrule::ir
