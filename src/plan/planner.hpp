#pragma once

#include "plan/options.hpp"
#include "plan/plan.hpp"
#include "target/target.hpp"

namespace ferrule::plan {

/// Fuses, tiles, vectorises and lays out the memory of functions that hold no Composite or complex number,
/// and verifies the result. Each of their Weights is an output of `preparation`, whose inputs are among the
/// weights of `residents`.
Plan make_plan(std::vector<ir::Function> functions, const target::Target& target, const Options& options = {},
               const ir::Residents& residents = {}, std::optional<ir::Function> preparation = std::nullopt);

}  // namespace ferrule::plan
