#include "driver/chosen_outputs.hpp"

#include "driver/port_names.hpp"
#include "driver/residents.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::driver {

bool may_need_output(const Job& job, const std::string& name) {
  // An ONNX sequence becomes several outputs, whose names begin with its own.
  const PortIndex output({ir::Port{name}});
  const auto names_it = [&](const std::string& pattern) {
    return !output.find(pattern).empty() || path_of(pattern).starts_with(path_of(name) + "/");
  };
  const auto keeps_it = [&](const std::string& state) {
    return state == "donated" || names_it(state.substr(state.find('=') + 1));
  };
  return std::ranges::any_of(job.outputs, names_it) || std::ranges::any_of(job.state, keeps_it);
}

void keep_chosen_outputs(Program& program, const Job& job, const std::vector<std::string>& left_out) {
  if (job.outputs.empty()) return;
  ir::Function& function = program.functions[0];
  const std::vector<ir::Port> outputs = public_part(signature_of(function)).outputs;
  const PortIndex index(outputs);
  std::vector<int> kept;
  std::set<int> seen;
  const auto keep = [&](int position) {
    if (seen.insert(position).second) kept.push_back(position);
  };
  for (const std::string& pattern : job.outputs) {
    const std::vector<int> found = index.find(pattern);
    if (found.empty()) {
      fail("--outputs: there is no output '{}'; the outputs are: {}", pattern,
           some_of(joined(subrange(function.output_names, 0, outputs.size()), left_out)));
    }
    std::ranges::for_each(found, keep);
  }
  const std::set<std::string> state = linked_names(program.residents, function.name, &ir::StateLink::output);
  for (int i = 0; i < outputs.size(); ++i) {
    if (state.contains(outputs[i].name)) keep(i);
  }
  const std::vector<ir::Findings::Extent> extents = std::exchange(function.findings.extents, {});
  for (int i = 0, count = static_cast<int>(kept.size()); i < count; ++i) {
    for (int k = 0; k < extents.size(); ++k) {
      if (extents[k].output != kept[i]) continue;
      function.findings.extents.push_back({i, extents[k].axis});
      kept.push_back(static_cast<int>(outputs.size()) + k);
    }
  }
  if (!function.findings.constraints.empty())
    kept.push_back(static_cast<int>(function.output_names.size()) - 1);
  function.output_names = pick(function.output_names, kept);
  function.graph->set_results(pick(function.body().results, kept));
}

}  // namespace ferrule::driver
