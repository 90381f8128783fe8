#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "library/recurrent.hpp"

namespace ferrule::import::onnx {

/// The activation that an attribute names. It takes its first and its second parameter, as far as it has
/// them, off the front of these lists; an empty list gives the default.
library::Activation named_activation(std::string_view name, std::array<std::vector<double>, 2>& parameters);

}  // namespace ferrule::import::onnx
