// The list of passes, and running a program through it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/library.hpp"
#include "driver/job.hpp"
#include "plan/plan.hpp"
#include "target/target.hpp"

namespace ferrule::driver {

/// "import", and then each pass.
std::vector<std::string> pass_names();
/// Today's name for a pass that an earlier release called `name`; otherwise `name`.
std::string current_pass_name(const std::string& name);

/// Runs the passes over the tensor IR that `program` has not been through yet, up to and including `last`.
void run_passes(Program& program, const Job& job, std::string_view last);
/// The program as text after `pass`, which is one of `pass_names()`.
std::string text_after(std::string_view pass, Program program, const Job& job);

/// Runs all the passes that are left.
backend::Library build_library(Program program, const Job& job);
/// For functions that came from no file.
backend::Library build_library(std::vector<ir::Function> functions, const CompileOptions& options);
/// Likewise, and for a CPU that has no name.
backend::Library build_library(std::vector<ir::Function> functions, const CompileOptions& options,
                               const target::Target& target);

/// Runs the passes up to and including "plan".
plan::Plan plan_for(Program program, const Job& job, const target::Target& target);

}  // namespace ferrule::driver
