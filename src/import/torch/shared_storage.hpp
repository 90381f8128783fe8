// Stored tensors that have elements in common, such as a buffer and a slice of it.
#pragma once

#include "import/torch/handle.hpp"

namespace ferrule::import::torch {

/// For tensors that have been loaded, so that their layouts are sound.
bool overlap(const StoredTensor& a, const StoredTensor& b);

/// Makes the handles of tensors that overlap into views of one storage, which starts with their values.
void share_storages(const std::vector<std::pair<const StoredTensor*, Handle*>>& tensors);

}  // namespace ferrule::import::torch
