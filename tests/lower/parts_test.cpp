// Entries that are cut into several functions, and entries with many arrays.
#include <gmock/gmock.h>

#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/planned.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "lower/lower.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

target::Target with_small_functions(int64_t most) {
  target::Target target = target::find_target("native");
  target.largest_function = most;
  return target;
}

void expect_agreement(const ir::Function& function, const Model& model, uint32_t seed) {
  const std::vector<Tensor> inputs = random_inputs(function, seed);
  const std::vector<Tensor> want = interpreter::run(function, inputs);
  ASSERT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(function);
  ASSERT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(function);
}

TEST(Parts, OfRandomProgramsAgreeWithTheInterpreter) {
  for (const uint32_t seed : test_seeds(100)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed + 5000);
    target::Target target = with_small_functions(16 << seed % 4);
    target.cost_worth_sharing = 1;
    const Model model = compile_function(function, target, {.threads = seed % 5 == 0 ? 2 : 1});
    ASSERT_NO_FATAL_FAILURE(expect_agreement(function, model, seed));
  }
}

TEST(Parts, KeepEveryFunctionSmall) {
  ir::Function f;
  const auto turn = [](Value, Values x) {
    for (int i = 0; i < 20000; ++i) x.push_back(x.back() * x[x.size() - 2] + x[x.size() - 3]);
    return subrange(x, x.size() - 3);
  };
  f.add_output("y", repeat(*f.graph, 5, {input(f, {}), input(f, {}), input(f, {})}, turn)[0]);
  const lower::Lowered lowered = lower::lower(plan_of(f));
  const int64_t most = target::find_target("x86-64-v4").largest_function;
  ASSERT_FALSE(lowered.program.functions.empty());
  for (const loop::Function& each : joined(lowered.program.functions, lowered.entries[0].bodies))
    EXPECT_LT(each.instructions.size(), 2 * most);
}

TEST(Parts, CutAWideExpressionToo) {
  ir::Function f;
  Values layer = map_each(axis_range(0, 100), [&](int) { return input(f, {}); });
  for (int depth = 0; depth < 99; ++depth) {
    for (size_t i = 0; i + 1 < layer.size(); ++i) layer[i] = layer[i] * layer[i + 1] - layer[i];
    layer.pop_back();
  }
  f.add_output("y", layer[0]);
  const plan::Plan plan = plan_of(f);
  for (const plan::Step* step : steps_of<plan::Scalars>(plan)) EXPECT_LT(step->code, 3500);
}

TEST(Parts, PassAFailureOn) {
  ir::Function f;
  Value x = input(f, {});
  for (int i = 0; i < 10; ++i) x = tanh(x) + x;
  const auto turn = [](const Values& state) { return Values{state[0] + tanh(state[0]) * 0 + 1}; };
  f.add_output("y", while_loop({x}, [](const Values& state) { return state[0] < 50; }, turn)[0]);
  const auto run = [&](int64_t limit) {
    return run_guarded(compile_function(f, with_small_functions(16), {.max_iterations = limit}),
                       {Tensor(ElementType::F32, {})});
  };
  EXPECT_EQ(run(50)[0].double_at(0), 50);
  EXPECT_THAT([&] { run(49); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("more than 49 iterations")));
}

TEST(ManyArrays, MayEachBeAnOutput) {
  const Size n = Size::variable("n");
  for (const uint32_t seed : test_seeds(8)) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ir::Function f;
    const Shape lengths{20, 33, n, n * 2, 0};
    const Values x = map_each(axis_range(0, 60), [&](int i) { return input(f, {lengths[i % 5]}); });
    for (int i = 0; i < 60; ++i) {
      const Value other = x[random() % 12 * 5 + i % 5];
      f.add_output("y", i % 3 == 0 ? x[i] * 2 + other : reverse(x[i], {0}) + other);
    }
    EXPECT_TRUE(plan_of(f).entries[0][0].input_table);
    ASSERT_NO_FATAL_FAILURE(expect_agreement(f, compile_function(f, with_small_functions(64 << seed)), seed));
  }
}

}  // namespace
}  // namespace ferrule::testing
