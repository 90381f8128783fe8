#pragma once

#include "lower/device/addresses.hpp"

namespace ferrule::lower::device {

/// The function that a GPU runs for a Launch. `leaves` has the indices of the host's loops.
Callee lower_launch(const plan::Entry& entry, const plan::Step& launch, const plan::Leaves& leaves,
                    DeviceAddresses& addresses, ProgramBuilder& program);

}  // namespace ferrule::lower::device
