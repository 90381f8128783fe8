// From a model file to a library, for the public API and the command alike.
#pragma once

#include <filesystem>
#include <vector>

#include "driver/arrays.hpp"
#include "driver/pipeline.hpp"
#include "driver/variants.hpp"
#include "ferrule/model.hpp"
#include "import/import.hpp"
#include "package/package.hpp"

namespace ferrule::driver {

struct Job {
  std::filesystem::path model;
  std::vector<NamedTensor> constants;  ///< Inputs that become constants.
  std::filesystem::path params;        ///< A file of weights, or empty.
  PipelineOptions pipeline;
  Notes notes;
  Variants variants;
  std::vector<std::pair<std::string, std::filesystem::path>> signatures;  ///< See CompileOptions.
  std::vector<std::string> state;
  bool separates_weights = false;
  bool keeps_derivative_rules = false;  ///< Even if `variants` asks for no derivative.
  std::vector<std::string> outputs;     ///< Of `main`, the ones to keep; all if there are none.
  int64_t most_extent = 0;              ///< See import::Options.
  ir::SizeBindings call_sizes;          ///< Likewise.
};

/// The functions of all of a job's files, and the arrays that outlast their calls.
struct Program : import::Model {
  ir::Residents residents;
  std::vector<std::string> sizes_of_state;  ///< They are fixed already.
};

/// `free_inputs` receives the names of the inputs that stay inputs, even if the import then fails.
Program import_model(const Job& job, std::vector<std::string>* free_inputs = nullptr);
PipelineOptions options_for(const Program& model, const Job& job);
package::Contents compile_model(Program model, const Job& job);

/// Links a real shared library, as a package has it, and loads that.
Model load_library(const backend::Library& library);

}  // namespace ferrule::driver
