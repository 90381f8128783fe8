#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "driver/conversions.hpp"
#include "ir/graph.hpp"
#include "support/npy.hpp"

namespace ferrule::driver {

/// Gives each array of an npz or safetensors file to the input or the stored weight of its name. Such an
/// input becomes a weight, and leaves the signature. The names may all lack the first part, which is the
/// argument's: `dense/kernel` for `params['dense']['kernel']`.
/// An input that is among `state` stays, and the array is its initial value. Returns the weights' names.
std::set<std::string> bind_params(std::vector<ir::Function>& functions, std::vector<NamedTensor>& state,
                                  const std::filesystem::path& file, const Notes& notes);

/// Gives each of `state` the array of its name in such a file, whose other arrays are passed over. Arrays
/// called `arr_0`, `arr_1`, ... have the names of `inputs`.
void read_initial_state(std::vector<NamedTensor>& state, const std::filesystem::path& file,
                        const std::vector<std::string>& inputs, const Notes& notes);

}  // namespace ferrule::driver
