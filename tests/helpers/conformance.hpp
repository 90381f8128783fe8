// Runs the test programs of the StableHLO project, which state their expected values in `check` ops.
#pragma once

#include <string>
#include <string_view>

namespace ferrule::testing {

/// Runs the program as compiled code and in the interpreter, with its constants fed at run time. Returns a
/// description of the first wrong answer, or nothing. Throws an Error if the program is refused.
std::string wrong_answer_of(std::string_view text);

}  // namespace ferrule::testing
