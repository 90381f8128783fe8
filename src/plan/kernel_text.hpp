// Kernels and their work in words, for a printed plan.
#pragma once

#include "plan/plan.hpp"

namespace ferrule::plan {

/// Its operations down to what is read, each once: "dot, add x2, tanh".
std::string operations_of(const Work& work, const Accesses& reads);

/// What it computes, and then a line for each decision on how.
std::vector<std::string> describe(const Kernel& kernel);

/// With the planner's own variables under readable names.
std::string readable(const Size& size);

}  // namespace ferrule::plan
