// What --outputs makes of a model.
#pragma once

#include "driver/job.hpp"

namespace ferrule::driver {

/// True unless the job surely has no use for an output of this name.
bool may_need_output(const Job& job, const std::string& name);

/// Leaves `main` the outputs that the job names, in that order, and then those that are state. `left_out`
/// names those that the reader has dropped already.
void keep_chosen_outputs(Program& program, const Job& job, const std::vector<std::string>& left_out);

}  // namespace ferrule::driver
