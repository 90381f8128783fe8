// The steps of `simplify` and `arrange`.
#pragma once

#include <optional>

#include "optimize/folder.hpp"

namespace ferrule::optimize {

/// Rebuilds each node through a Folder, and inlines the branches and loops whose course is known.
ir::Function fold_nodes(const ir::Function& function, Folder::Rules further_rules = {});

/// Drops the nodes, loop state and branch results that no output and no constraint needs.
ir::Function remove_dead_code(const ir::Function& function);

/// Takes invariant state and work out of loops, and makes counted While loops Repeat loops. Gives nothing if
/// there is nothing to do.
std::optional<ir::Function> improve_loops(const ir::Function& function);

ir::Function reform_products(const ir::Function& function);
ir::Function reform_routines(const ir::Function& function);
ir::Function reform_stencils(const ir::Function& function);
/// Lays each of these values out with that axis last, between transposes that folding mostly cancels.
ir::Function move_axes_last(const ir::Function& function, const std::unordered_map<ir::Value, int>& axes);

}  // namespace ferrule::optimize
