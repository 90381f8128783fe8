// NumPy's .npy and .npz files. Any byte order and memory order is read; bf16 is `V2`, as NumPy stores it.
// Arrays of objects are refused, never unpickled.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.hpp"

namespace ferrule {

struct NamedTensor {
  std::string name;
  Tensor value;
};

struct NpzContents {
  std::vector<NamedTensor> arrays;
  std::map<std::string, std::string> others;  ///< The arrays that hold no numbers, each with its refusal.
};

bool looks_like_npy(std::string_view bytes);
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

/// Errors of these name the file.
Tensor read_npy(const std::filesystem::path& path);
/// In the file's order. A .npy file reads as one array called `arr_0`.
std::vector<NamedTensor> read_npz(const std::filesystem::path& path);
/// For a file that may hold more than is needed, such as names beside the numbers.
NpzContents read_npz_numbers(const std::filesystem::path& path);
/// The file appears whole or not at all. A name that repeats gets a suffix: `y`, `y_2`.
void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& arrays);

}  // namespace ferrule
