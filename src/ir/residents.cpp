#include "ir/residents.hpp"

#include "support/utility.hpp"

namespace ferrule::ir {

Dims block_offsets(const std::vector<NamedTensor>& arrays) {
  Dims offsets{kBlockHeaderBytes};
  for (const NamedTensor& array : arrays)
    offsets.push_back(offsets.back() + round_up(array.value.byte_count(), kBlockHeaderBytes));
  return offsets;
}

}  // namespace ferrule::ir
