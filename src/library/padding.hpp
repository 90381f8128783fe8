#pragma once

#include "ir/graph.hpp"

namespace ferrule::library {

/// How `a b c` goes on to the right.
enum class Extension : uint8_t {
  Edge,     ///< `c c c`
  Reflect,  ///< `b a b`
  Wrap,     ///< `a b c`
};

/// Pads `x` with its own elements, by any amount. A negative amount crops first.
ir::Value extend(ir::Value x, const ir::Shape& low, const ir::Shape& high, Extension extension);

}  // namespace ferrule::library
