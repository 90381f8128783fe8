// The names and the sizes of an entry point's inputs and outputs.
#pragma once

#include <string>
#include <vector>

#include "import/import.hpp"
#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

/// A size as JAX prints it: "2*b + 1", "floordiv(t + 1, 2)".
ir::Size parse_size(std::string_view text);

/// What the framework called each argument of `function`, or nothing.
std::vector<std::string> argument_paths(const Module& module, const ModuleFunction& function);

/// The shape of each argument, with the sizes that JAX's assertions name.
std::vector<ir::Shape> argument_shapes(const Module& module, const ModuleFunction& function);

/// A module for several platforms first takes the index of one; that of the CPU, if it is among them.
ir::Values with_platform_index(ir::Graph& graph, const Module& module,
                               const std::vector<std::string>& platforms, ir::Values arguments);

/// Makes `params['dense'][0]` into `params.dense.0`, numbers the nameless after `stem`, and makes all
/// distinct.
std::vector<std::string> readable_names(std::vector<std::string> paths, size_t count, std::string_view stem);

/// Declares the inputs, or binds them to constants. Sizes that a constant fixes are fixed in the other
/// inputs.
ir::Values add_inputs(ir::Function& function, const std::vector<ir::Port>& inputs, const Options& options);

}  // namespace ferrule::import::stablehlo
