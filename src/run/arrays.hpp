// Fitting a user's arrays to a function's inputs, and comparing its outputs with expected ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/conversions.hpp"
#include "support/npy.hpp"

namespace ferrule::run {

/// An array for each of `names`: by name, or by position if all are called `arr_0`, `arr_1`, .... `role` is
/// "input" or "output".
std::vector<Tensor> match_arrays(const NpzContents& file, const std::vector<std::string>& names,
                                 std::string_view role, const driver::Notes& notes);

/// Where one is not given, it suits the output's type.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Fails unless `|got - want| <= absolute + relative*|want|` for all floats, NaN being equal to NaN, and all
/// integers are equal. Returns the largest absolute difference.
double check_close(const NamedTensor& got, const Tensor& want, const Tolerance& tolerance);

}  // namespace ferrule::run
