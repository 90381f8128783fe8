// Chooses the vector axis of a domain, and the loops round it.
#pragma once

#include "plan/loops.hpp"
#include "target/target.hpp"

namespace ferrule::plan::cpu {

struct Vectorization {
  std::optional<LoopAxis> axis;  ///< None if scalar code is cheapest.
  int lanes = 1;
  bool masked_tail = false;
};

/// What vectors along an axis add to each element's cost, or none to rule them out.
using AxisCost = std::function<std::optional<target::Cost>(const LoopAxis&)>;

/// The axis along which vectors do the most work for each instruction.
Vectorization choose_vectors(const Domain& domain, const target::Target& target, const AxisCost& extra = {});

/// An inline function is a long chain of steps that each wait for the last, and a core does not look far
/// enough ahead to overlap many turns of it. Vectors of twice the registers' width make two chains side by
/// side.
bool has_chain_to_pair(const Survey& survey, const target::Target& target);

/// Loops over `axes`, with vectors if the chosen axis is among them, and short trailing axes unrolled.
Nest nest_of(const LoopAxes& axes, const Vectorization& vectors, int interleave);

/// With enough of its turns divided between the workers, if there are several.
Nest shared(Nest nest, int workers);

}  // namespace ferrule::plan::cpu
