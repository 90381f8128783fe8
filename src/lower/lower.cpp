#include "lower/lower.hpp"

#include <span>

#include "lower/cpu/steps.hpp"
#include "lower/device/host.hpp"
#include "plan/flops.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

Entry lower_entry(std::span<const plan::Entry> tiers, ProgramBuilder& program, device::Kernels& kernels) {
  const plan::Entry& oldest = tiers[0];
  Entry entry{oldest.signature, oldest.workspace_bytes, plan::count_flops(oldest.function->body())};
  entry.profile = oldest.profile;
  entry.uses_state = contains(map_each(oldest.buffers, std::mem_fn(&plan::Buffer::residence)),
                              plan::Buffer::Residence::State);
  for (const plan::Entry& tier : tiers) {
    entry.workspace_bytes = max(entry.workspace_bytes, tier.workspace_bytes);
    entry.bodies.push_back(program.plan().is_for_gpu ? device::lower_body(tier, program, kernels)
                                                     : cpu::lower_body(tier, program));
  }
  return entry;
}

bool is_all_zeros(const Tensor& tensor) {
  return std::all_of(tensor.data(), tensor.data() + tensor.byte_count(),
                     [](std::byte b) { return b == std::byte{}; });
}

}  // namespace

Lowered lower(const plan::Plan& plan) {
  ProgramBuilder program(plan);
  device::Kernels kernels{ProgramBuilder(plan, true)};
  Lowered lowered{.residents = plan.residents, .prepared_bytes = plan.prepared_bytes};
  for (const std::vector<plan::Entry>& tiers : plan.entries)
    lowered.entries.push_back(lower_entry(tiers, program, kernels));
  if (plan.preparation) lowered.preparation = lower_entry({&*plan.preparation, 1}, program, kernels);
  if (plan.is_for_gpu) lowered.device = {kernels.program.take(), kernels.launched, program.data_bytes()};
  lowered.initial_state = map_each(plan.residents.state, [&](const NamedTensor& array) {
    return is_all_zeros(array.value) ? std::nullopt : std::optional(program.data_offset(array.value));
  });
  lowered.program = program.take();
  return lowered;
}

}  // namespace ferrule::lower
