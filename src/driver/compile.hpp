// From a model file to a library, for the public API and the command alike.
#pragma once

#include <string>
#include <vector>

#include "driver/loading.hpp"
#include "driver/pipeline.hpp"
#include "package/package.hpp"

namespace ferrule::driver {

/// The job's files, with its constants, outputs, state and `params`, before any pass. `free_inputs` receives
/// the names of the inputs that stay inputs, even if the reading then fails.
Program read_program(const Job& job, std::vector<std::string>* free_inputs = nullptr);
/// The same after `derive`, so with all its functions and their signatures.
Program import_model(const Job& job, std::vector<std::string>* free_inputs = nullptr);
package::Contents compile_model(Program model, const Job& job);

}  // namespace ferrule::driver
