// Compares compiled code with the interpreter.
#pragma once

#include <gtest/gtest.h>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/printer.hpp"

namespace ferrule::testing {

inline void expect_agreement(const ir::Function& function, const std::vector<std::vector<Tensor>>& calls,
                             const std::string& target) {
  const Model model = compile_function(function, target);
  for (const std::vector<Tensor>& inputs : calls) {
    const std::vector<Tensor> want = interpreter::run(function, inputs);
    EXPECT_TRUE(are_close(run_guarded(model, inputs), want)) << describe(inputs[0]) << to_string(function);
    EXPECT_TRUE(are_close(run_aliased(model, inputs), want)) << describe(inputs[0]) << to_string(function);
  }
}

}  // namespace ferrule::testing
