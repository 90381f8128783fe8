// Updates that must not copy the array that they change.
#include <gtest/gtest.h>

#include <random>

#include "driver/pipeline.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "support/utility.hpp"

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

/// Each input is changed with the help of a transposed array, `turns` times.
ir::Function transposed_updates(const Type& type, int count, int turns) {
  ir::Function function;
  const Values given = map_each(axis_range(0, count), [&](int) { return function.add_input("x", type); });
  const Value other = function.add_input("other", {type.element, {type.shape[1], type.shape[0]}});
  const auto turn = [&](Value i, const Values& state) {
    const Value turned = transpose(other, {1, 0}) + convert(i, type.element);
    return map_each(axis_range(0, count), [&](int k) { return state[k] * (k + 2) + state[0] * turned; });
  };
  const Values results = turns == 1 ? turn(integer(*function.graph, ElementType::I64, 1), given)
                                    : repeat(*function.graph, turns, given, turn);
  for (const Value y : results) function.add_output("y", y);
  return function;
}

TEST(InPlace, AnUpdateFromATransposeChangesEachElementOnce) {
  const std::vector<std::string> targets = runnable_targets();
  const Shape extents{4, 5, 8, 9, 16, 17, 20, 32, 37, Size::variable("n", 16, kMaxSize)};
  for (const uint32_t seed : test_seeds(60)) {
    std::mt19937 random(seed);
    const Type type{random() % 2 == 0 ? ElementType::F32 : ElementType::F64,
                    {extents[random() % extents.size()], extents[random() % extents.size()]}};
    const int count = 1 + static_cast<int>(random() % 2);
    const ir::Function function = transposed_updates(type, count, random() % 2 == 0 ? 1 : 3);
    const std::vector<Tensor> inputs = random_inputs(function, seed);
    const std::vector<Tensor> want = interpreter::run(function, inputs);
    schedule::Target cpu = schedule::find_target(targets[seed % targets.size()]);
    cpu.threads = random() % 3 == 0 ? 3 : 1;
    cpu.parallel_effort = 1;
    const Model model = compile_function(function, cpu);
    EXPECT_TRUE(are_close(run_guarded(model, inputs), want)) << seed;
    EXPECT_TRUE(are_close(run_aliased(model, inputs), want)) << seed;
  }
}

}  // namespace
}  // namespace ferrule::testing
