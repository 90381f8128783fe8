#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "support/tensor.hpp"

namespace ferrule::benchmark {

/// One call of a model, on one thread, from inputs and into outputs that exist already and outlive it.
using Runner = std::function<void()>;

Runner onnx_runtime_runner(const std::filesystem::path& model, std::vector<Tensor>& inputs,
                           std::vector<Tensor>& outputs);
std::string onnx_runtime_version();

}  // namespace ferrule::benchmark
