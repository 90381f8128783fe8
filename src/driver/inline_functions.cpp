#include "driver/inline_functions.hpp"

#include "driver/pipeline.hpp"
#include "lower/lower.hpp"
#include "optimize/optimize.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {
namespace {

/// Each of a GPU's many threads has its own copy, and CUDA allows one 512 KiB in all.
constexpr int64_t kMostScratchBytes = 64 << 10;
/// Each file that includes the header compiles them.
constexpr int64_t kMostWeightBytes = 8 << 20;

/// Few rows at a time keep the scratch small.
target::Target inline_target() {
  target::Target target = target::find_target(target::kPortable);
  target.l1_bytes = 4 << 10;
  target.l2_bytes = 32 << 10;
  return target;
}

/// One that the header itself may use, or nothing.
std::string taken_name(const ir::Signature& signature, const Program& program, const std::string& name) {
  for (const ir::Function& function : program.functions) {
    if (function.name.starts_with("inline_") || function.name.ends_with("_inline") ||
        function.name == "DEVICE")
      return function.name;
  }
  for (const std::string& array : package::ParameterNames(signature).arrays) {
    if (array.starts_with(name + "_inline_") || array == name + "_DEVICE") return array;
  }
  return "";
}

std::string obstacle_before_planning(const ir::Signature& signature, const Program& program, const Job& job) {
  if (!program.residents.empty())
    return "it has no context for separate weights or state; embed the weights, and pass the state as an "
           "input and an output";
  if (const std::string name = taken_name(signature, program, job.library_name()); !name.empty())
    return fmt::format("the header needs names like '{}' for itself; rename that", name);
  if (job.flush_subnormals) return "it cannot flush subnormal numbers; leave out --flush-subnormals";
  if (signature.findings.output_count() > 0)
    return "it cannot report a size that depends on data; give the outputs fixed shapes";
  for (const ir::Size& size : signature.sizes) {
    if (job.dims.contains(size.name()) && job.dims.at(size.name()).size() > 1)
      return fmt::format("the size '{}' has several values in --dim; give it one", size.name());
    if (!job.dims.contains(size.name()))
      return fmt::format("the size '{0}' is open; give it one value, as with --dim {0}=1", size.name());
  }
  return "";
}

std::string obstacle_in(const plan::Entry& entry) {
  if (const int64_t scratch = entry.workspace_bytes.constant(); scratch > kMostScratchBytes) {
    return fmt::format(
        "it would need {} bytes of stack, and the limit is {}; compile it for one cell at a time, or call "
        "the function that takes a workspace",
        scratch, kMostScratchBytes);
  }
  int64_t weights = 0;
  for (const plan::Buffer& buffer : entry.buffers) {
    if (buffer.residence == plan::Buffer::Residence::Library) weights += buffer.contents.byte_count();
  }
  if (weights <= kMostWeightBytes) return "";
  return fmt::format(
      "it has {} bytes of weights, and a header's limit is {}; call the function that takes a workspace",
      weights, kMostWeightBytes);
}

plan::Plan plan_at_fixed_sizes(const std::vector<const ir::Function*>& functions, const Program& program,
                               const Job& job) {
  Job own = job;
  own.dims.clear();
  own.threads = 1;
  own.profiles = false;
  own.on_stage = nullptr;
  Program copy;
  copy.is_for_xla = program.is_for_xla;
  copy.passes_done = program.passes_done;
  for (const ir::Function* function : functions) {
    std::map<std::string, int64_t> sizes;
    for (const ir::Size& size : signature_of(*function).sizes)
      sizes[size.name()] = job.dims.at(size.name())[0];
    copy.functions.push_back(optimize::fix_sizes(*function, sizes));
  }
  return plan_for(std::move(copy), own, inline_target());
}

}  // namespace

backend::InlineFunctions make_inline_functions(const Program& program, const Job& job) {
  backend::InlineFunctions result;
  std::vector<const ir::Function*> candidates;
  for (const ir::Function& function : program.functions) {
    const ir::Signature signature = signature_of(function);
    result.functions.push_back({signature, obstacle_before_planning(signature, program, job)});
    if (result.functions.back().refusal.empty()) candidates.push_back(&function);
  }
  if (candidates.empty()) return result;
  const auto named = [&](const ir::Signature& signature) -> backend::InlineFunction& {
    return *std::ranges::find(result.functions, signature.name,
                              [](const auto& each) { return each.signature.name; });
  };
  plan::Plan plan = plan_at_fixed_sizes(candidates, program, job);
  for (const std::vector<plan::Entry>& tiers : plan.entries)
    named(tiers[0].signature) = {
        tiers[0].signature, obstacle_in(tiers[0]), {}, tiers[0].workspace_bytes.constant()};
  std::erase_if(plan.entries, [&](const auto& tiers) { return !named(tiers[0].signature).refusal.empty(); });
  result.code = backend::inline_code(lower::lower(plan), job.library_name(), inline_target(),
                                     {.is_reproducible = job.reproducible});
  for (size_t i = 0; i < plan.entries.size(); ++i)
    named(plan.entries[i][0].signature).body = result.code.bodies[i];
  return result;
}

}  // namespace ferrule::driver
