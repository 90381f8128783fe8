#include <gtest/gtest.h>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"

namespace ferrule::testing {
namespace {

void check(const ir::Function& function, const std::string& target, uint32_t seed) {
  const Model model = compile_function(function, target);
  for (uint32_t trial = 0; trial < 3; ++trial) {
    const std::vector<Tensor> inputs = random_inputs(function, 3 * seed + trial);
    const std::vector<Tensor> want = interpreter::run(function, inputs);
    ASSERT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(function);
    ASSERT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(function);
  }
}

TEST(CompiledRandomPrograms, AgreeWithTheInterpreter) {
  const std::vector<std::string> targets = runnable_targets();
  for (const uint32_t seed : test_seeds(300)) {
    SCOPED_TRACE(seed);
    ASSERT_NO_FATAL_FAILURE(check(random_program(seed), targets[seed % targets.size()], seed));
  }
}

/// A vector that spans one element and its gap has one address for all lanes.
TEST(CompiledPadding, ReadsNothingBeforeOrBehindItsOperand) {
  for (const std::string& target : runnable_targets()) {
    for (const int64_t step : {2, 3, 4, 8}) {
      ir::Function function;
      const ir::Value x = function.add_input("x", {ElementType::F32, {33}});
      const ir::Value fill = scalar(x.graph(), x.element(), 2);
      function.add_output("y", pad(x, fill, {step}, {2 * step - 1}, {step - 1}));
      check(function, target, 0);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
