#pragma once

namespace llvm {
class Module;
}  // namespace llvm

namespace ferrule::backend {

/// For an optimised module, just before instructions are selected.
void avoid_faults(llvm::Module& module);

}  // namespace ferrule::backend
