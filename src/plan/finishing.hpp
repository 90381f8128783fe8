// What is decided once an entry has its steps, in this order.
#pragma once

#include "plan/plan.hpp"

namespace ferrule::plan {

/// Wraps runs of steps in Parts, until no function has more code than `most`.
void cut_into_parts(Block& body, target::Cost most);

/// Gives the steps their times, the buffers their lifetimes, and the temporary ones their residence. Returns,
/// for each buffer, whether the entry's own function could keep it in registers.
std::vector<bool> find_lifetimes(Entry& entry);

/// Gives each loop of scalar code a copy of any tiny state that has to lie in the workspace outside it. If
/// there was any, lifetimes have to be found again.
bool move_state_to_registers(Entry& entry);

void choose_spares(Entry& entry, const std::vector<bool>& suits_registers);

void lay_out_workspace(Entry& entry);

}  // namespace ferrule::plan
