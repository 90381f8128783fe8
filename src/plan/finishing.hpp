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
/// A GPU's host looks each input up among all outputs, and always copies the `surplus` ones.
void choose_device_spares(Entry& entry, const std::vector<int>& surplus);

/// Gives those of constant size that fit below `limit` an offset from `begin` on, and this residence. They
/// come in order of birth. Returns the end of the room that they take.
int64_t place_fixed(const std::vector<Buffer*>& buffers, int64_t begin, int64_t limit, int64_t alignment,
                    Buffer::Residence residence);
/// Likewise for all of them, which have one residence.
Size lay_out(Entry& entry, const std::vector<Buffer*>& buffers, int64_t begin);
void lay_out_workspace(Entry& entry);

}  // namespace ferrule::plan
