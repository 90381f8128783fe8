// What a model's file itself says about values that last from call to call.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "support/npy.hpp"

namespace ferrule::import {

/// A stored array that the model changes is imported as an input of its name, and an output with this ending.
constexpr std::string_view kNextValue = ".next";

/// Those arrays of `function`, which was read from `path`, with their stored values.
std::vector<NamedTensor> read_changed_buffers(const std::filesystem::path& path,
                                              const ir::Function& function);

/// An input whose memory the framework would reuse for an output. Inputs that became constants count too.
struct Donation {
  int input;
  int output;
};
std::vector<Donation> read_donations(const std::filesystem::path& path);

}  // namespace ferrule::import
