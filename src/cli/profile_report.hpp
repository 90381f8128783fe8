#pragma once

#include "run/profile.hpp"

namespace ferrule::cli {

/// A table, or one JSON object; the kernels stand in the order in which they run.
std::string profile_report(const std::vector<run::KernelTime>& kernels, bool as_json);

}  // namespace ferrule::cli
