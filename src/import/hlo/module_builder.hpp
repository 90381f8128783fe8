// Turns HLO instructions, however they were stored, into the StableHLO ops that mean the same.
#pragma once

#include <unordered_map>

#include "import/stablehlo/module.hpp"

namespace ferrule::import::hlo {

/// Instructions and computations refer to one another by key: a name in text, a number in a proto.
struct Instruction {
  std::string key;
  std::string name;
  std::string opcode;
  stablehlo::ValueType type;
  std::vector<std::string> operands;
  /// The condition before the body, the true case before the false one, and selection before scattering.
  std::vector<std::string> computations;
  /// Under StableHLO's names, but for `dimensions`, whose name depends on the op.
  stablehlo::Dictionary attributes;
  int64_t parameter_number = 0;
  std::string label;  ///< The framework's name for it.
  std::string position;
  std::string source;

  void set(std::string_view attribute, const Dims& integers);
  /// `field` is HLO text's name for one of a window's lists: "size", "stride", "pad".
  void set_window(std::string_view field, const Dims& integers);
  /// Keeps the options of a custom call, if they are an MLIR dictionary.
  void set_backend_config(std::string_view text);
};

/// The tables through which newer HLO gives source lines. All count from 1.
struct StackFrames {
  std::vector<std::string> files;
  Dims location_files;
  Dims location_lines;
  Dims frame_locations;

  /// "policy.py:40", or nothing.
  std::string source_of(int64_t frame) const;
};

class ModuleBuilder {
 public:
  /// Adds to the computation under way, after its operands and the computations that it calls.
  void add(Instruction instruction);
  void end_computation(const std::string& key, const std::string& root);
  stablehlo::Module finish(const std::string& entry);

 private:
  stablehlo::ValueId value(const std::string& key) const;
  void add_cases(const Instruction& instruction, stablehlo::Operation& op);

  stablehlo::Module module_;
  std::map<std::string, int> depths_;  ///< Of the computations within each.
  int depth_ = 0;                      ///< Of the one under way.
  stablehlo::Block block_;
  std::unordered_map<std::string, stablehlo::ValueId> values_;
  std::map<int64_t, std::pair<stablehlo::ValueId, std::string>> parameters_;
};

}  // namespace ferrule::import::hlo
