// The pieces that `add_interface` puts together.
#pragma once

#include "lower/interface/interface.hpp"
#include "lower/interface/symbols.hpp"

namespace ferrule::lower {

/// A ferrule_array_info for each port.
std::vector<loop::Field> describe_arrays(Symbols& symbols, const std::vector<ir::Port>& ports,
                                         const ir::Findings& findings = {});

/// The members of a ferrule_function_info that are functions.
struct EntryFunctions {
  loop::Address call;
  loop::Address workspace_bytes;
  loop::Address dims_from_sizes;
  loop::Address sizes_from_dims;
};

/// What a call checks of its context's weights and state.
struct ResidentChecks {
  loop::Address key;  ///< Of the library's hash, with which its blocks begin.
  const std::vector<NamedTensor>& state;
  bool has_weights;
};

/// Moves the bodies out of `entry`, and puts the checks of a call in front of them.
EntryFunctions add_checked_call(Symbols& symbols, Entry& entry, const target::Target& target,
                                const ResidentChecks& residents);

struct EntryExports {
  loop::Address info;  ///< The ferrule_function_info.
  loop::Address typed;
};

/// Adds NAME_F and NAME_F_workspace_bytes.
EntryExports export_entry(Symbols& symbols, const ir::Signature& signature, EntryFunctions functions);

/// Adds all that ferrule/resident.h describes. `prepare` is the preparation's checked call, or null.
void export_residents(Symbols& symbols, const Lowered& lowered, loop::Address key, loop::Address prepare);

/// `library` is the ferrule_library_info.
void export_to_casadi(Symbols& symbols, const casadi::External& external, const std::vector<Entry>& entries,
                      loop::Address library);

/// Turns each Spread into a call of runtime/threads.c. False if there was none.
bool connect_threads(Symbols& symbols);

}  // namespace ferrule::lower
