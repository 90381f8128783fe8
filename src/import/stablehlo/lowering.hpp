// From a decoded module to tensor IR. Calls are inlined, and tuples flattened.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "import/import.hpp"
#include "import/stablehlo/module.hpp"

namespace ferrule::import::stablehlo {

class Site;

/// Builds the results of an op, with tuples flattened. They are then checked against the declared types.
using Handler = std::function<ir::Values(Site& site)>;

struct OpTable {
  using Handlers = std::map<std::string, Handler, std::less<>>;

  /// By name, less any "stablehlo." in front: "add", "chlo.erf", "func.call". A handler for a CHLO op also
  /// takes a composite of that name.
  Handlers ops;
  Handlers custom_calls;  ///< By target.
  Handlers composites;    ///< By name. Any other composite is replaced by its decomposition.
};

/// Everything that Ferrule can lower.
const OpTable& standard_ops();

/// Fails, naming them all, if the function needs ops or types that cannot be lowered.
void check_supported(const Module& module, std::string_view function_name,
                     const OpTable& table = standard_ops());

/// Adds the body of a function to `target`, and returns its flattened results.
ir::Values lower_call(const Module& module, std::string_view function_name, ir::Function& target,
                      const ir::Values& arguments, const OpTable& table = standard_ops());

/// Any one function of a module as an entry point, with the names and the sizes that the module gives it.
ir::Function lower_function(const Module& module, std::string_view function_name, const Options& options = {},
                            const OpTable& table = standard_ops());

}  // namespace ferrule::import::stablehlo
