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
  loop::Address device;  ///< The `struct program` of a GPU, or null.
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

/// NAME_`suffix` calls the runtime's `symbol`, with `tables` before its own arguments.
loop::Address export_forwarder(Symbols& symbols, const std::string& suffix, const std::string& symbol,
                               const std::vector<loop::Address>& tables, loop::Type result,
                               const std::vector<loop::Type>& arguments, const char* c_type);

/// Adds all that ferrule/resident.h describes. `prepare` is the preparation's checked call, or null. Returns
/// the state's layout, or null.
loop::Address export_residents(Symbols& symbols, const Lowered& lowered, loop::Address key,
                               loop::Address prepare, loop::Address device);

/// Makes the GPU's part of the interface, and returns its `struct program`.
loop::Address describe_device(Symbols& symbols, const DeviceCode& code, const std::string& kind,
                              std::optional<DeviceInterface>& result);
/// Adds all that ferrule/device.h describes.
void export_device(Symbols& symbols, const std::string& kind, loop::Address program,
                   loop::Address state_layout);

/// `library` is the ferrule_library_info.
void export_to_casadi(Symbols& symbols, const casadi::External& external, const std::vector<Entry>& entries,
                      loop::Address library);

/// Turns each Spread into a call of runtime/threads.c. False if there was none.
bool connect_threads(Symbols& symbols);

}  // namespace ferrule::lower
