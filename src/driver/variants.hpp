// What --precision, --batch, --derive and --io make of a model's functions, in that order.
#pragma once

#include <string>
#include <vector>

#include "driver/arrays.hpp"
#include "import/import.hpp"

namespace ferrule::driver {

struct Variants {
  std::vector<std::string> derive;  ///< Kinds of derivative.
  /// Inputs or weights, by name, by the start of their path, or by a pattern with `*`. By default, every
  /// input of floats or complex numbers.
  std::vector<std::string> wrt;
  std::vector<std::string> batch;  ///< Inputs, named likewise.
  std::string precision;           ///< "f32", "f64", or empty for the model's own types.
  std::string io;
  bool casadi = false;

  bool operator==(const Variants&) const = default;
};

/// The derivatives follow the model's own functions, and CasADi's, which are for these `sizes`, come last.
void apply_variants(import::Model& model, const Variants& variants, const std::map<std::string, Dims>& sizes,
                    const Notes& notes);

/// The one port of this name, or else all under this path or that fit this pattern.
std::vector<int> find_ports(const std::vector<ir::Port>& ports, const std::string& pattern);

/// The names that `patterns` stand for, as in `Variants::wrt`.
std::vector<std::string> find_variables(const ir::Function& function,
                                        const std::vector<std::string>& patterns);

}  // namespace ferrule::driver
