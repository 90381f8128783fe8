#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "lower/interface/entry.hpp"
#include "target/target.hpp"

namespace ferrule::lower {

using target::Target;

/// Fuses, tiles, vectorises and plans the memory of functions that hold no Composite or complex number. Each
/// of their Weights is an output of `preparation`, whose inputs are among the weights of `residents`.
Lowered lower(const std::vector<ir::Function>& functions, const Target& target, bool profiles = false,
              const ir::Residents& residents = {}, const ir::Function* preparation = nullptr);

}  // namespace ferrule::lower
