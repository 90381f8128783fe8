// Fitting a user's arrays to a function's inputs, and comparing its outputs with expected ones.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/signature.hpp"
#include "support/npy.hpp"

namespace ferrule::driver {

/// Receives a one-line remark for the user. It may be empty.
using Notes = std::function<void(const std::string& note)>;

/// `a/b` for each of `a['b']`, `a.b` and `a/b`.
std::string path_of(const std::string& name);
/// The position of `wanted` in `names`: exactly, or else however its path is spelled.
std::optional<size_t> find_name(const std::vector<std::string>& names, const std::string& wanted);

/// The first dozen, for a message.
std::string some_of(const std::vector<std::string>& names);

/// An array for each of `names`: by name, or by position if all are called `arr_0`, `arr_1`, .... `role` is
/// "input" or "output".
std::vector<Tensor> match_arrays(const NpzContents& file, const std::vector<std::string>& names,
                                 std::string_view role, const Notes& notes);

/// Floats may round, with a note. A value that an integer or a real type cannot hold is an error.
Tensor convert_input(const Tensor& given, const std::string& name, ElementType type, const Notes& notes);

/// `3`, `true`, `2,-1` or `[[0.5, 1], [2, 3]]`, in the widest type of its kind.
Tensor parse_literal(std::string_view text);

/// Where one is not given, it suits the output's type.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
};

/// Fails unless `|got - want| <= absolute + relative*|want|` for all floats, NaN being equal to NaN, and all
/// integers are equal. Returns the largest absolute difference.
double check_close(const NamedTensor& got, const Tensor& want, const Tolerance& tolerance);

}  // namespace ferrule::driver
