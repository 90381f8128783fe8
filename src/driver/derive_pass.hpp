// What --precision, --batch, --derive, --casadi and --io make of a model's functions.
#pragma once

#include <string>
#include <vector>

#include "driver/job.hpp"

namespace ferrule::driver {

/// The value of `weights` that `to_torch` gives. It is as "floats", but those in `wrt` are also each
/// function's last inputs, and are read from there, since an optimiser changes them between calls.
constexpr std::string_view kVariablesAsInputs = "variables as inputs";

/// The derivatives follow the model's own functions, and CasADi's come last. No later pass changes an element
/// type of a signature, so this one also settles the residents.
void derive_functions(Program& program, const Job& job);

/// The inputs and weights that `patterns` stand for: by name, by the start of their path, or with `*`. With
/// no pattern, every input of floats or complex numbers.
std::vector<std::string> find_variables(const ir::Function& function,
                                        const std::vector<std::string>& patterns);

}  // namespace ferrule::driver
