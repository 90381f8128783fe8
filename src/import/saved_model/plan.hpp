// Sees through the TensorFlow ops with which jax2tf and tf.function wrap a StableHLO module.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/message.hpp"

namespace ferrule::import::saved_model {

/// Where a value comes from.
struct Term {
  enum class Kind : uint8_t { Argument, Constant, Result };

  Kind kind;
  size_t index = 0;                ///< Of the argument, or of the call,
  size_t result = 0;               ///< and of that call's result.
  std::string_view proto;          ///< A constant's TensorProto.
  std::vector<ElementType> casts;  ///< What it is then converted to, in turn.

  bool operator==(const Term&) const = default;
};

/// An XlaCallModule.
struct ModuleCall {
  std::string_view module;  ///< VHLO bytecode.
  std::vector<std::string> platforms;
  std::vector<Term> operands;

  bool operator==(const ModuleCall&) const = default;
};

/// An AssignVariableOp. Keras writes back each variable that is not trained, whether it changed or not.
struct Write {
  Term variable;
  Term value;
  std::string node;

  bool operator==(const Write&) const = default;
};

/// A function with all that it calls inlined. Its last arguments are what it captured.
struct Plan {
  std::vector<ModuleCall> calls;  ///< Each after those whose results it takes.
  std::vector<Term> results;
  std::vector<Write> writes;

  bool operator==(const Plan&) const = default;
};

/// FunctionDefs by name.
using Library = std::map<std::string, std::string_view>;

/// Throws Unsupported if the function needs any other TensorFlow op.
Plan plan_of(const Library& library, const std::string& function);

}  // namespace ferrule::import::saved_model
