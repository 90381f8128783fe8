// Finds the inputs that an output could spoil, were they the same memory, and how a call is to find that out.
#include <algorithm>
#include <bit>

#include "plan/aliases.hpp"
#include "plan/finishing.hpp"
#include "plan/tuning.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using Role = Buffer::Role;
using Residence = Buffer::Residence;

int add_buffer(Entry& entry, const ir::Type& type, Residence residence, Time last) {
  entry.buffers.push_back(
      {.type = type, .bytes = byte_count(type), .residence = residence, .lifetime = {0, last}});
  return static_cast<int>(entry.buffers.size()) - 1;
}

std::vector<int> with_role(const Entry& entry, Role role) {
  std::vector<int> found;
  for (int i = 0; i < entry.buffers.size(); ++i) {
    if (entry.buffers[i].role == role) found.push_back(i);
  }
  return found;
}

std::vector<int> inputs_at_risk(const Entry& entry) {
  EarliestWrites writes;
  for (const int i : with_role(entry, Role::Output))
    writes.add(entry.buffers[i], entry.buffers[i].first_write);
  std::vector<int> inputs = with_role(entry, Role::Input);
  std::erase_if(inputs, [&](int i) { return writes.of(entry.buffers[i]) >= entry.buffers[i].free_from; });
  return inputs;
}

/// False if there would be too many.
bool list_comparisons(Entry& entry, const std::vector<int>& outputs) {
  size_t count = 0;
  for (Spare& spare : entry.spares) {
    if (spare.when == Spare::When::Always) continue;
    const Buffer& input = entry.buffers[spare.input];
    std::ranges::copy_if(outputs, std::back_inserter(spare.outputs), [&](int output) {
      return entry.buffers[output].first_write < input.free_from && may_be_one(input, entry.buffers[output]);
    });
    if ((count += spare.outputs.size()) > tuning::kMostComparisons) return false;
  }
  return true;
}

void look_up_instead(Entry& entry) {
  for (Spare& spare : entry.spares) {
    if (spare.when == Spare::When::Compared) spare = {spare.input, spare.copy, Spare::When::LookedUp};
  }
  entry.lookups_in_function = tuning::kLookupsInFunction;
  // A hash table is fast while it is at most half full.
  const auto places = static_cast<int64_t>(std::bit_ceil(2 * entry.signature.outputs.size()));
  entry.input_table = add_buffer(entry, {ElementType::U64, {std::ssize(entry.signature.inputs)}},
                                 Residence::Workspace, entry.body.steps.back().end);
  entry.output_table =
      add_buffer(entry, {ElementType::U8, {places, kTablePlaceBytes}}, Residence::Workspace, 0);
}

}  // namespace

void choose_spares(Entry& entry, const std::vector<bool>& suits_registers) {
  for (const int i : inputs_at_risk(entry)) {
    const Buffer input = entry.buffers[i];
    // Loading a few scalars early costs less than asking whether that is needed.
    const bool is_loaded = suits_registers[i];
    const int copy = add_buffer(entry, input.type, is_loaded ? Residence::Registers : Residence::Workspace,
                                input.lifetime.last);
    entry.spares.push_back(
        {i, copy,
         is_loaded || input.residence == Residence::State ? Spare::When::Always : Spare::When::Compared});
  }
  if (!list_comparisons(entry, with_role(entry, Role::Output))) look_up_instead(entry);
}

void choose_device_spares(Entry& entry, const std::vector<int>& surplus) {
  std::vector<int> inputs = inputs_at_risk(entry);
  std::erase_if(inputs, [&](int i) { return contains(surplus, i); });
  for (const int i : joined(inputs, surplus)) {
    const Buffer input = entry.buffers[i];
    const bool is_sure = contains(surplus, i) || input.residence == Residence::State;
    entry.spares.push_back({i, add_buffer(entry, input.type, Residence::Workspace, input.lifetime.last),
                            is_sure ? Spare::When::Always : Spare::When::LookedUp});
  }
}

}  // namespace ferrule::plan
