// The C ABI as loop IR and data: all that ferrule/abi.h and ferrule/resident.h describe, round the bodies.
#pragma once

#include "derive/casadi_external.hpp"
#include "lower/interface/entry.hpp"
#include "target/target.hpp"

namespace ferrule::lower {

struct InterfaceOptions {
  std::string name;         ///< A C identifier; it prefixes every exported symbol.
  std::string target_name;  ///< As the library's descriptor gives it.
  bool flushes_subnormals = false;
  bool has_runner = false;  ///< See runtime/runner.h.
  std::vector<casadi::External> externals;
  std::string device;  ///< "cuda" or "opencl", for a program with device code.
};

/// A function as its callers see it.
struct ExportedEntry {
  ir::Signature signature;
  ir::Size workspace_bytes;
  ir::Size flops;
  std::vector<std::string> profile;
  int64_t typed_function;  ///< The number of NAME_F in the program.
};

/// A further symbol for an exported one.
struct Alias {
  std::string symbol;
  std::string original;
};

/// A GPU's part of a program.
struct DeviceInterface {
  std::string kind;
  loop::Program program;  ///< Ready for a back end.
  int64_t text;           ///< The global of the host's program that is to hold the back end's result.
};

struct Interface {
  loop::Program program;  ///< Complete, and ready for a back end.
  std::vector<ExportedEntry> entries;
  std::vector<Alias>
      shared_aliases;  ///< Only for the shared library, since in a static link they would clash.
  ir::Residents residents;
  bool has_threads = false;
  std::optional<DeviceInterface> device;
};

Interface add_interface(Lowered lowered, const target::Target& target, const InterfaceOptions& options);

}  // namespace ferrule::lower
