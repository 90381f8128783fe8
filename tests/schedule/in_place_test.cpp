// Updates that must not copy the array that they change.
#include <gtest/gtest.h>

#include "driver/pipeline.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

ir::Function recurrence(int64_t length) {
  ir::Function function;
  const Value x = function.add_input("x", {ElementType::F32, {length}});
  const auto turn = [](Value i, const Values& u) {
    return Values{put(u[0], 0, i + 1, sin(take(u[0], 0, i)) + take(u[0], 0, i + 1))};
  };
  function.add_output("y", repeat(*function.graph, length - 1, {x}, turn)[0]);
  return function;
}

TEST(InPlace, ALoopMayReadTheArrayThatItUpdates) {
  const std::vector inputs{Tensor::from_doubles(ElementType::F32, {40}, std::vector(40, 0.25))};
  expect_close(run_compiled(recurrence(40), inputs), interpreter::run(recurrence(40), inputs));
  std::vector<ir::Function> functions;
  functions.push_back(recurrence(100000));
  EXPECT_EQ(driver::build_library(std::move(functions), {}).functions[0].workspace_bytes, 0);
}

}  // namespace
}  // namespace ferrule::testing
