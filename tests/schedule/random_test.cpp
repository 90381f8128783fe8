#include <gtest/gtest.h>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/printer.hpp"

namespace ferrule::testing {
namespace {

TEST(CompiledRandomPrograms, AgreeWithTheInterpreter) {
  const std::vector<std::string> targets = runnable_targets();
  for (const uint32_t seed : test_seeds(300)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    Model model = compile_function(function, targets[seed % targets.size()]);
    for (uint32_t trial = 0; trial < 3; ++trial) {
      const std::vector<Tensor> inputs = random_inputs(function, 3 * seed + trial);
      const std::vector<Tensor> want = interpreter::run(function, inputs);
      ASSERT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(function);
      ASSERT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(function);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
