#include "import/declared_state.hpp"

#include <set>

#include "import/jax/exported.hpp"
#include "import/stablehlo/bytecode_parser.hpp"
#include "import/stablehlo/stablehlo.hpp"
#include "import/stablehlo/text_parser.hpp"
#include "import/torch/archive.hpp"
#include "import/torch/torch.hpp"
#include "support/utility.hpp"

namespace ferrule::import {
namespace {

/// The module's own arguments and results, of these counts, come after any platform index and tokens.
std::vector<Donation> donations_of(const stablehlo::Module& module, const jax::Exported* exported = nullptr) {
  const stablehlo::ModuleFunction& main = module.function(module.entry);
  std::vector<Donation> donations;
  for (const auto& [argument, result] : main.aliased_results) {
    if (exported == nullptr) {
      donations.push_back({argument, result});
      continue;
    }
    const size_t kept = argument + exported->kept_inputs.size() - main.body->arguments.size();
    const auto output = static_cast<int>(result + exported->outputs.size() - main.body->results.size());
    if (kept < exported->kept_inputs.size()) donations.push_back({exported->kept_inputs[kept], output});
  }
  return donations;
}

}  // namespace

std::vector<NamedTensor> read_changed_buffers(const std::filesystem::path& path,
                                              const ir::Function& function) {
  const std::set<std::string> outputs(function.output_names.begin(), function.output_names.end());
  std::set<std::string> names(function.input_names.begin(), function.input_names.end());
  std::erase_if(names,
                [&](const std::string& name) { return !outputs.contains(name + std::string(kNextValue)); });
  if (names.empty() || !std::filesystem::is_regular_file(path)) return {};
  const MappedFile file(path);
  if (!torch::recognises(file.bytes())) return {};
  torch::Archive archive(file);
  std::vector<NamedTensor> buffers;
  for (const torch::Role& role : archive.program().input_roles) {
    if (!role.name.empty() && names.contains(role.name))
      buffers.push_back({role.name, archive.load(archive.find(role.name))});
  }
  return buffers;
}

std::vector<Donation> read_donations(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return {};
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  if (stablehlo::looks_like_text(bytes)) return donations_of(stablehlo::parse_text(bytes));
  if (stablehlo::looks_like_bytecode(bytes)) return donations_of(stablehlo::parse_bytecode(bytes));
  if (!jax::looks_like_export(bytes)) return {};
  const jax::Exported exported = jax::decode_export(bytes);
  return donations_of(stablehlo::parse_bytecode(exported.module), &exported);
}

}  // namespace ferrule::import
