// What a profile says of a kernel.
#pragma once

#include "plan/kernel.hpp"

namespace ferrule::plan {

/// The float operations in one call of a map, a reduction or a product; 0 for other kernels.
Size flops_of(const Kernel& kernel);

/// "dot f32[n,64]: node 'dense_1' (Gemm)"
std::string label_of(const ir::Node& node);

}  // namespace ferrule::plan
