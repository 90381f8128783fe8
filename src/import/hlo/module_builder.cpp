#include "import/hlo/module_builder.hpp"

#include <utility>

#include "import/stablehlo/text_attributes.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::import::hlo {
namespace {

using namespace stablehlo;

struct Counterpart {
  std::string name;
  std::string_view dimensions = "dimensions";
};

Counterpart counterpart_of(const Instruction& instruction) {
  static const std::map<std::string, Counterpart> kRenamed{
      {"broadcast", {"stablehlo.broadcast_in_dim", "broadcast_dimensions"}},
      {"call", {"func.call"}},
      {"concatenate", {"stablehlo.concatenate", "dimension"}},
      {"conditional", {"stablehlo.case"}},
      {"copy", {"stablehlo.optimization_barrier"}},
      {"dot", {"stablehlo.dot_general"}},
      {"fusion", {"func.call"}},
      {"get-dimension-size", {"stablehlo.get_dimension_size", "dimension"}},
      {"iota", {"stablehlo.iota", "iota_dimension"}},
      {"opt-barrier", {"stablehlo.optimization_barrier"}},
      {"sort", {"stablehlo.sort", "dimension"}},
      {"topk", {"chlo.top_k"}},
      {"transpose", {"stablehlo.transpose", "permutation"}}};
  static const std::vector<std::string> kFromChlo{"acos", "acosh", "asin",  "asinh", "atanh",
                                                  "cosh", "erf",   "mulhi", "sinh"};
  if (const auto found = kRenamed.find(instruction.opcode); found != kRenamed.end()) return found->second;
  std::string name = instruction.opcode;
  std::ranges::replace(name, '-', '_');
  return {(contains(kFromChlo, name) ? "chlo." : "stablehlo.") + name};
}

/// "x" for "x.1". The names that XLA makes up say nothing.
std::string parameter_name(const Instruction& instruction) {
  if (!instruction.label.empty()) return instruction.label;
  const std::string name = instruction.name.substr(0, instruction.name.rfind('.'));
  return name == "parameter" || name.starts_with("Arg_") ? "" : name;
}

}  // namespace

void Instruction::set(std::string_view attribute, const Dims& integers) {
  attributes.emplace_back(attribute, Attribute::of_integers(integers));
}

void Instruction::set_window(std::string_view field, const Dims& integers) {
  const bool convolves = opcode == "convolution";
  const std::map<std::string_view, std::string_view> names{
      {"size", "window_dimensions"},
      {"stride", "window_strides"},
      {"pad", "padding"},
      {"lhs_dilate", convolves ? "lhs_dilation" : "base_dilations"},
      {"rhs_dilate", convolves ? "rhs_dilation" : "window_dilations"},
      {"rhs_reversal", "window_reversal"}};
  if (!names.contains(field)) fail("{}: a window has no field '{}'", position, field);
  set(names.at(field), integers);
}

void Instruction::set_backend_config(std::string_view text) {
  if (!text.starts_with('{') || text.starts_with("{\""))
    return;  // The second is JSON, for one of XLA's back ends.
  Scanner scanner(text, "$.");
  attributes.emplace_back("backend_config", AttributeParser(scanner).attribute());
}

std::string StackFrames::source_of(int64_t frame) const {
  const auto entry = [](const Dims& table, int64_t id) {
    return id >= 1 && id <= table.size() ? table[id - 1] : 0;
  };
  const int64_t location = entry(frame_locations, frame);
  const int64_t file = entry(location_files, location);
  return file >= 1 && file <= files.size()
             ? fmt::format("{}:{}", files[file - 1], entry(location_lines, location))
             : "";
}

ValueId ModuleBuilder::value(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end())
    fail("the instruction '{}' is used before it is defined; export the model again", key);
  return found->second;
}

void ModuleBuilder::add(Instruction instruction) {
  const auto [name, dimensions] = counterpart_of(instruction);
  Operation op{name,
               map_each(instruction.operands, [&](const std::string& key) { return value(key); }),
               {module_.add_value(instruction.type)},
               std::move(instruction.attributes),
               {},
               instruction.position,
               instruction.source};
  values_[instruction.key] = op.results[0];
  if (instruction.opcode == "parameter") {
    parameters_[instruction.parameter_number] = {op.results[0], parameter_name(instruction)};
    return;
  }
  for (NamedAttribute& attribute : op.attributes) {
    if (attribute.name == "dimensions") attribute.name = dimensions;
  }
  if (instruction.opcode == "triangular-solve" || instruction.opcode == "cholesky") {
    // Text leaves out what is false. These come last, so they count only then.
    for (const char* flag : {"left_side", "lower", "unit_diagonal"})
      op.attributes.emplace_back(flag, Attribute{int64_t{0}});
  }
  if (op.name == "stablehlo.case") {
    add_cases(instruction, op);
  } else if (op.name == "func.call" && !instruction.computations.empty()) {
    op.attributes.emplace_back("callee", Attribute{instruction.computations[0]});
  } else {
    op.regions = map_each(instruction.computations, [&](const std::string& key) {
      // Freeing a block frees those in it, by recursion, even if no lowering ever reaches them.
      int depth = depths_[key];
      const limits::NestingLevel level(depth);
      depth_ = std::max(depth_, depth);
      return module_.function(key).body;
    });
  }
  block_.operations.push_back(std::move(op));
}

/// HLO hands each case an operand, where a StableHLO case uses outer values.
void ModuleBuilder::add_cases(const Instruction& instruction, Operation& op) {
  if (op.operands.size() != instruction.computations.size() + 1)
    fail("{}: a conditional needs an operand for each case", op.place());
  for (size_t i = 0; i < instruction.computations.size(); ++i) {
    Operation call{
        "func.call", {op.operands[i + 1]}, {module_.add_value(instruction.type)}, {}, {}, op.position,
        op.source};
    call.attributes.emplace_back("callee", Attribute{instruction.computations[i]});
    op.regions.push_back(std::make_shared<Block>(Block{{}, {call}, call.results}));
  }
  op.operands.resize(1);
  if (module_.value_types[op.operands[0]].element == ElementType::Bool) op.name = "stablehlo.if";
}

void ModuleBuilder::end_computation(const std::string& key, const std::string& root) {
  ModuleFunction function;
  for (const auto& [number, parameter] : std::exchange(parameters_, {})) {
    if (number != block_.arguments.size())
      fail("the computation '{}' lacks parameter {}", key, block_.arguments.size());
    block_.arguments.push_back(parameter.first);
    function.argument_names.push_back(parameter.second);
  }
  block_.results = {value(root)};
  function.body = std::make_shared<Block>(std::exchange(block_, {}));
  module_.functions[key] = std::move(function);
  depths_[key] = std::exchange(depth_, 0);
  values_.clear();
}

Module ModuleBuilder::finish(const std::string& entry) {
  if (!module_.functions.contains(entry)) {
    fail("the HLO has no entry computation, so it is truncated; export or download the model again");
  }
  module_.entry = entry;
  return std::move(module_);
}

}  // namespace ferrule::import::hlo
