// Emits the loops of a nest.
#pragma once

#include <functional>

#include "lower/frame.hpp"
#include "plan/loops.hpp"

namespace ferrule::lower::cpu {

using plan::LoopAxes;
using plan::LoopAxis;
using plan::Nest;

/// Values for the loop axes' variables, and the lanes that they mention.
struct Iteration {
  ir::SizeBindings values;
  Lanes lanes;
  int strand = 0;  ///< Tells apart the interleaved iterations of one turn.

  const Size& at(const LoopAxis& axis) const { return values.at(axis.variable.name()); }
  Iteration with(const LoopAxis& axis, const Size& value) const;
  /// Its position among all those of `axes`, in row-major order.
  Size position(const LoopAxes& axes) const;
};
using Iterations = std::vector<Iteration>;

/// Calls `body` with the iterations of each turn of the innermost loop, which it should load before it
/// stores.
void sweep(Frame& frame, const Nest& nest, const Iteration& base,
           const std::function<void(const Iterations&)>& body, bool hoist = true);

}  // namespace ferrule::lower::cpu
