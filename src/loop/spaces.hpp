// OpenCL C has no address that may point into any memory, and in PTX such a one is slower.
#pragma once

#include "loop/program.hpp"

namespace ferrule::loop {

/// A program of these kernels, named `kernel0` and so on, and of what they call. Each address has its Space,
/// so a function stands once for each way in which it is called. A function follows those that it calls.
///
/// All are inlined. The assembler of CUDA 13.0, which NVIDIA's OpenCL uses too, may pass an argument in a
/// register that a warp shares, and overwrite that on one side of a branch while the threads on the other
/// side still need it.
Program with_spaces(const Program& program, const std::vector<int64_t>& kernels);

}  // namespace ferrule::loop
