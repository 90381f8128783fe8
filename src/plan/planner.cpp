#include "plan/planner.hpp"

#include "plan/device/launches.hpp"
#include "plan/finishing.hpp"
#include "plan/regions.hpp"
#include "plan/resident_places.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {
namespace {

using Role = Buffer::Role;
using Residence = Buffer::Residence;
using SharedFunction = std::shared_ptr<const ir::Function>;

std::vector<int> add_ports(Draft& draft, const std::vector<ir::Port>& ports, Role role,
                           const std::map<int, int64_t>& in_state) {
  std::vector<int> added;
  int position = 0;
  for (int i = 0; i < ports.size(); ++i) {
    Buffer buffer{role, ports[i].type, byte_count(ports[i].type), ports[i].name, Residence::Caller, position};
    if (in_state.contains(i)) {
      buffer.residence = Residence::State;
      buffer.offset = in_state.at(i);
    } else {
      ++position;
    }
    added.push_back(draft.add(std::move(buffer)));
  }
  return added;
}

class Planner {
 public:
  Planner(const target::Target& target, const Options& options, const ir::Residents& residents)
      : tiers_(target.tiers()), options_(options), residents_(residents) {}

  Plan run(std::vector<ir::Function> functions, std::optional<ir::Function> preparation) {
    Plan plan{.tiers = map_each(tiers_, std::mem_fn(&target::Target::name)), .residents = residents_};
    for (ir::Function& function : functions) {
      const auto shared = std::make_shared<const ir::Function>(std::move(function));
      std::vector<Entry>& entries = plan.entries.emplace_back();
      for (int tier = 0; tier < tiers_.size(); ++tier) entries.push_back(plan_function(shared, tier));
    }
    if (preparation) {
      plan.preparation = plan_preparation(std::make_shared<const ir::Function>(std::move(*preparation)));
      plan.prepared_bytes = prepared_.bytes();
    }
    plan.kernels = kernels_.take();
    const std::optional<target::Gpu>& gpu = tiers_[0].gpu;
    plan.is_for_gpu = gpu.has_value();
    plan.avoids_doubles = gpu && !gpu->has_doubles && !options_.is_reproducible;
    return plan;
  }

 private:
  Entry plan_function(const SharedFunction& function, int tier) {
    const StatePlaces state = find_state_places(*function, residents_);
    const ir::Signature whole = signature_of(*function);
    Entry entry{function, without_state(whole, state), tier};
    Draft draft(entry, kernels_, tiers_[tier], options_);
    const std::vector<int> inputs = add_ports(draft, whole.inputs, Role::Input, state.inputs);
    const std::vector<int> outputs = add_ports(draft, whole.outputs, Role::Output, state.outputs);
    // The caller has room for findings on the host, which fetches them at the end.
    for (size_t i = outputs.size() - whole.findings.output_count(); draft.target.gpu && i < outputs.size();
         ++i)
      entry.buffers[outputs[i]].residence = Residence::Workspace;
    entry.body = plan_region(draft, function->body(), inputs, outputs);
    prepared_.place(entry);
    finish(entry, options_);
    return entry;
  }

  /// After all other entries, which have by then asked for each form of each prepared value that they read.
  Entry plan_preparation(const SharedFunction& function) {
    const StatePlaces state = find_weight_places(*function, residents_);
    const ir::Signature whole = signature_of(*function);
    Entry entry{function, without_state(whole, state)};
    entry.signature.outputs.clear();
    Options plain = options_;
    plain.threads = 1;
    plain.profiles = false;
    Draft draft(entry, kernels_, tiers_[0], plain);
    const std::vector<int> inputs = add_ports(draft, whole.inputs, Role::Input, state.inputs);
    entry.body = plan_region(draft, function->body(), inputs, prepared_.destinations(draft));
    prepared_.add_packings(draft, kernels_);
    finish(entry, plain);
    return entry;
  }

  void finish(Entry& entry, const Options& options) const {
    const std::optional<target::Gpu>& gpu = tiers_[entry.tier].gpu;
    if (gpu) device::gather_launches(entry, kernels_, *gpu, options);
    cut_into_parts(entry.body, static_cast<target::Cost>(tiers_[entry.tier].largest_function));
    std::vector<bool> suits_registers = find_lifetimes(entry);
    if (move_state_to_registers(entry)) suits_registers = find_lifetimes(entry);
    if (gpu) {
      device::give_teams_memory(entry, *gpu);
      choose_device_spares(entry, device::surplus_inputs(entry, *gpu));
    } else {
      choose_spares(entry, suits_registers);
    }
    lay_out_workspace(entry);
  }

  const std::vector<target::Target> tiers_;
  const Options& options_;
  const ir::Residents& residents_;
  KernelTable kernels_;
  PreparedSection prepared_;
};

}  // namespace

bool is_serial(const Step& step, const std::function<const Kernel&(int)>& kernel) {
  if (const auto* call = step.as<Call>()) return kernel(call->kernel).workers == 1;
  return std::ranges::all_of(step.blocks, [&](const Block& block) {
    return std::ranges::all_of(block.steps, [&](const Step& inner) { return is_serial(inner, kernel); });
  });
}

Plan make_plan(std::vector<ir::Function> functions, const target::Target& target, const Options& options,
               const ir::Residents& residents, std::optional<ir::Function> preparation) {
  Plan plan = Planner(target, options, residents).run(std::move(functions), std::move(preparation));
  verify(plan);
  return plan;
}

}  // namespace ferrule::plan
