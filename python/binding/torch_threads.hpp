#pragma once

#include "ferrule/abi.h"

namespace ferrule::python {

/// The OpenMP threads of PyTorch, or null if it was built without. They spin between its operators, and so
/// would take the cores from a library's own threads.
const ferrule_executor* torch_threads();

}  // namespace ferrule::python
