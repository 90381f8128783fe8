#pragma once

#include "backend/llvm/partition.hpp"

namespace llvm {
class Module;
}  // namespace llvm

namespace ferrule::backend {

/// Adds the parts of runtime/ whose home is `share`, and those that its code inlines.
void link_runtime(llvm::Module& module, const target::Target& target, const Partition& partition, int share);

}  // namespace ferrule::backend
