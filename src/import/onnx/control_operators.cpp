// Scans, and the table of all operators with subgraphs.
#include "import/draft.hpp"
#include "import/onnx/branches.hpp"
#include "import/onnx/loop.hpp"

namespace ferrule::import::onnx {
namespace {

using ir::Value;
using ir::Values;

Values scan_values(Node& node, const Values& all, std::string_view input_directions) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > all.size()) fail("it cannot scan {} of its {} inputs", count, all.size());
  const auto entry = [&](std::string_view list, size_t i) {
    const Dims entries = node.integers(list, {});
    return i < entries.size() ? entries[i] : 0;
  };
  const Values state = subrange(all, 0, all.size() - count);
  Values inputs = subrange(all, state.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = move_axis(inputs[i], to_axis(entry("scan_input_axes", i), inputs[i].rank()), 0);
    if (entry(input_directions, i) != 0) inputs[i] = reverse(inputs[i], {0});
  }
  const Subgraph body = node.subgraph("body");
  Values results =
      scan_first_axis(state, inputs, [&](const Values& given) { return to_tensors(body(to_items(given))); });
  node.ignore({"scan_output_directions", "scan_output_axes"});  // There may be no scan output.
  for (size_t i = 0; state.size() + i < results.size(); ++i) {
    Value& output = results[state.size() + i];
    if (entry("scan_output_directions", i) != 0) output = reverse(output, {0});
    output = move_axis(output, 0, to_axis(entry("scan_output_axes", i), output.rank()));
  }
  return results;
}

/// In opset 8, every array has a batch axis in front.
Values scan_each_row(Node& node) {
  if (node.has_input(0) || node.items().size() < 2)
    fail("sequence lengths are not supported; export with opset 9 or later");
  return scan_first_axis({}, to_tensors(subrange(node.items(), 1)),
                         [&](const Values& row) { return scan_values(node, row, "directions"); });
}

}  // namespace

OperatorTable control_operators() {
  return {
      {"If", 1, lower_if},
      {"Loop", 1, lower_loop},
      {"Scan", 8, scan_each_row},
      {"Scan", 9, [](Node& node) { return scan_values(node, node.inputs(), "scan_input_directions"); }},
  };
}

}  // namespace ferrule::import::onnx
