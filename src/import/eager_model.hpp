// What ONNX and PyTorch share: their programs may draw random numbers, and have ranks and extents that only
// a call settles.
#pragma once

#include "import/rank_cases.hpp"

namespace ferrule::import {

/// `read` may be called several times. It must ask the options that it is given.
Model read_eager_model(std::string format, const Options& options,
                       const std::function<ir::Function(const Options&, RankCase&)>& read);

}  // namespace ferrule::import
