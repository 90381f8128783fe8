#pragma once

#include <string_view>

namespace ferrule::import::torch {

/// The way out for an operator that has no lowering, such as "aten.rare.default".
std::string_view way_around(std::string_view target, bool is_decomposed);

}  // namespace ferrule::import::torch
