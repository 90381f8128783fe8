// Arrays that are updated in place, by a loop or by a caller whose output is an input.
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
    target::Target cpu = target_named(targets[seed % targets.size()]);
    cpu.cost_worth_sharing = 1;
    const Model model = compile_function(function, cpu, {.threads = random() % 3 == 0 ? 3 : 1});
    EXPECT_TRUE(are_close(run_guarded(model, inputs), want)) << seed;
    EXPECT_TRUE(are_close(run_aliased(model, inputs), want)) << seed;
  }
}

void expect_agreement_in_place(const ir::Function& function) {
  const std::vector<Tensor> inputs = random_inputs(function, 1);
  const std::vector<Tensor> want = interpreter::run(function, inputs);
  for (const std::string& target : runnable_targets())
    EXPECT_TRUE(are_close(run_aliased(compile_function(function, target), inputs), want)) << target;
}

TEST(InPlace, AnInputOutlastsTheLoopThatReadsIt) {
  ir::Function function;
  const Value x = function.add_input("x", {ElementType::F32, {40}});
  const auto turn = [&](Value i, const Values& state) {
    const Value first = cumulative(BinaryOp::Max, x + convert(i, x.element()), 0);
    return Values{put(state[0], 0, i * 13, sum(cumulative(BinaryOp::Min, -first, 0), {0})), first};
  };
  const Values results = repeat(*function.graph, 3, {full_like(x, 1), full_like(x, 2)}, turn);
  function.add_output("y", results[0]);
  function.add_output("z", results[1]);
  expect_agreement_in_place(function);
}

/// Two products in row tiles. At 192 rows, the output is as long as the first one's left operand, or else its
/// right.
ir::Function tiled_products(const Size& rows, bool reads_by_rows) {
  ir::Function function;
  const auto input = [&](const Shape& shape) { return function.add_input("x", {ElementType::F32, shape}); };
  const int64_t depth = reads_by_rows ? 8 : 24;
  const Value left = input({rows, depth});
  const Value hidden = matmul(left, input({depth, 64}));
  const Value last =
      weight(*function.graph, "w",
             Tensor::from_integers(ElementType::I32, {64, 8},
                                   map_each(axis_range(0, 512), [](int i) { return int64_t{i % 5}; })));
  function.add_output("y", matmul(abs(hidden), convert(last, ElementType::F32)));
  return function;
}

TEST(InPlace, RowTilesCopyOnlyAnInputThatEachOfThemReads) {
  expect_agreement_in_place(tiled_products(192, false));
  expect_agreement_in_place(tiled_products(192, true));
  std::vector<ir::Function> functions;
  functions.push_back(tiled_products(Size::variable("b"), true));
  EXPECT_TRUE(driver::build_library(std::move(functions), {}).functions[0].workspace_bytes.is_constant());
}

}  // namespace
}  // namespace ferrule::testing
