#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "ir/size.hpp"

namespace ferrule::import::torch {

/// Gives the size that a name stands for: "s31", or "L['x'].size()[0]".
using SizeLookup = std::function<std::optional<ir::Size>(const std::string& name)>;

/// Reads a size or a condition, as SymPy's `srepr` or as Python. Gives nothing for what is no such size.
std::optional<ir::Size> parse_size(std::string_view text, const SizeLookup& lookup);

}  // namespace ferrule::import::torch
