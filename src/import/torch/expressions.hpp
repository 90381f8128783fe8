#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ir/graph.hpp"

namespace ferrule::import::torch {

/// Gives the size that a name stands for: "s31", or "L['x'].size()[0]".
using SizeLookup = std::function<std::optional<ir::Size>(const std::string& name)>;

/// Reads a size or a condition, as SymPy's `srepr` or as Python. Gives nothing for what is no such size.
/// `checks` is for `rounded_product`.
std::optional<ir::Size> parse_size(std::string_view text, const SizeLookup& lookup,
                                   ir::Graph* checks = nullptr);

}  // namespace ferrule::import::torch
