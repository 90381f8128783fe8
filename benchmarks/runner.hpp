#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "support/npy.hpp"

namespace ferrule::benchmark {

/// One call of a model, on one thread, from inputs and into outputs that exist already and outlive it.
using Runner = std::function<void()>;

/// It comes first, and returns the version.
std::string open_onnx_runtime(const std::filesystem::path& library);
/// It makes the outputs.
Runner onnx_runtime_runner(const std::filesystem::path& model, std::vector<Tensor>& inputs,
                           std::vector<NamedTensor>& outputs);

/// 12,000 vector multiply-adds, as fast as the core can do them.
Runner peak_runner(std::string_view target);

}  // namespace ferrule::benchmark
