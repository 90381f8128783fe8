// Each way in which a GPU covers some work, against the interpreter. Each test asserts on its plan too, so it
// cannot drift to another way.
#include <gtest/gtest.h>

#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/planned.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using plan::Launch;
using Form = Launch::Form;

class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  /// Small multiples of 1/4, so that sums are exact in any order; integers are indices below `limit`.
  Tensor numbers(const Type& type, int64_t limit) {
    Tensor tensor(type.element, to_dims(substitute(type.shape, sizes_)));
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const auto draw = static_cast<double>(random_() % (is_float(type.element) ? 9 : limit));
      tensor.set_double(i, is_float(type.element) ? (draw - 4) / 4 : draw);
    }
    return tensor;
  }

  /// Returns the plan.
  plan::Plan check(const SizeBindings& sizes = {}, int64_t limit = 2) {
    sizes_ = sizes;
    const auto inputs =
        map_each(function_.body().parameters, [&](Value x) { return numbers(x.type(), limit); });
    const std::vector<Tensor> want = interpreter::run(function_, inputs);
    options_.device = GetParam();
    plan::Plan plan = plan_of(function_, options_);
    const Model model = compile_function(function_, GetParam(), options_);
    EXPECT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(plan);
    EXPECT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(plan);
    return plan;
  }

  Value add(const Shape& shape, ElementType type = ElementType::F32) {
    return function_.add_input("x" + std::to_string(function_.input_names.size()), {type, shape});
  }
  Value known(const Shape& shape) {
    return constant(*function_.graph, numbers({ElementType::F32, shape}, 0));
  }
  void give(const Values& values) {
    for (const Value x : values) function_.add_output("y" + std::to_string(function_.output_names.size()), x);
  }

  static std::vector<Form> forms_of(const plan::Plan& plan) {
    return map_each(steps_of<Launch>(plan), [](const plan::Step* step) { return step->as<Launch>()->form; });
  }

  ir::Function function_;
  CompileOptions options_;
  const Size n_ = Size::variable("n");

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc51-cpp)
  SizeBindings sizes_;
};

TEST_P(OnDevice, RandomProgramsAgreeWithTheInterpreter) {
  for (const uint32_t seed : test_seeds(GetParam() == "cuda" ? 40 : 3)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    const Model model = compile_function(function, GetParam(), {.reproducible = seed % 5 == 4});
    for (uint32_t trial = 0; trial < 2; ++trial) {
      const std::vector<Tensor> inputs = random_inputs(function, 3 * seed + trial);
      const std::vector<Tensor> want = interpreter::run(function, inputs);
      ASSERT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(function);
      ASSERT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(function);
    }
  }
}

/// They bring the runtime's own text into the kernels.
TEST_P(OnDevice, HugeAnglesAndRemaindersTakeTheSlowPaths) {
  const Value x = add({9}, ElementType::F64) * 1e30;
  give({sin(x), x % 7});
  check();
}

TEST_P(OnDevice, LargeProductsPassThroughSharedMemory) {
  const Value a = add({n_, 37});
  const Value b = add({2, 45, 130}, ElementType::F64);
  give({tanh(matmul(a, add({37, 130})) / 16),
        dot(b, add({2, 70, 45}, ElementType::F64), {{1}, {2}, {0}, {0}})});
  const auto products = loops_of<plan::ThreadProduct>(check({{"n", 133}}));
  ASSERT_EQ(products.size(), 2);
  EXPECT_TRUE(products[0].staging && products[1].staging);
}

TEST_P(OnDevice, AConvolutionIsAStagedProduct) {
  const Value image =
      pad(add({1, 11, 12, 6}), scalar(*function_.graph, ElementType::F32, 0), {0, 1, 1, 0}, {0, 1, 1, 0});
  give({dot(windows(image, {1, 2}, {3, 3}, {1, 1}, {1, 1}), known({40, 6, 3, 3}), {{3, 4, 5}, {1, 2, 3}})});
  EXPECT_TRUE(loops_of<plan::ThreadProduct>(check()).at(0).staging);
}

TEST_P(OnDevice, ANetworkIsOneLaunchWithItsActivationsInSharedMemory) {
  Value x = add({n_, 7});
  for (const int64_t width : {50, 33, 3}) x = maximum(matmul(x, known({x.extent(1), width})), 0);
  give({x - broadcast(reduce(BinaryOp::Max, x, {1}), x.shape(), {0})});
  check({{"n", 3}});
  const plan::Plan plan = check({{"n", 271}});
  // One case for a few rows, and one for many.
  EXPECT_TRUE(plan.entries[0][0].body.steps.at(0).as<plan::Branch>());
  EXPECT_EQ(forms_of(plan), std::vector(2, Form::Blocks));
  for (const plan::Step* step : steps_of<Launch>(plan)) {
    EXPECT_GT(step->as<Launch>()->team_bytes, 0);
    EXPECT_FALSE(step->as<Launch>()->room);
  }
}

/// The last tile is partial, and the lines of the weights are padded.
TEST_P(OnDevice, EqualLayersOverwriteTheirInputsInALoop) {
  Value x = add({n_, 9});
  for (const int64_t width : {37, 37, 37, 37, 6}) {
    const Value sums = floor(matmul(x, known({x.extent(1), width})));
    x = (x.extent(1) == width ? sums + x : sums) % 3;
  }
  give({x});
  for (const int64_t n : {1, 263}) {
    const plan::Plan plan = check({{"n", n}});
    EXPECT_TRUE(std::ranges::any_of(plan.kernels, &plan::Kernel::stores_last)) << to_string(plan);
    EXPECT_TRUE(std::ranges::any_of(loops_of<plan::ThreadProduct>(plan), [](const plan::ThreadProduct& p) {
      return p.run > 1 && (p.readable_rows > 0) == (GetParam() == "cuda");
    })) << to_string(plan);
  }
}

TEST_P(OnDevice, NetworksOfAnyShapeAgreeWithTheInterpreter) {
  for (const uint32_t seed : test_seeds(GetParam() == "cuda" ? 8 : 1)) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<int64_t>(random() % most); };
    function_ = {};
    options_.reproducible = seed % 5 == 4;
    const ElementType type =
        std::array{ElementType::F32, ElementType::F64, ElementType::F32, ElementType::I32}[seed % 4];
    const Shape rows = std::array{Shape{n_}, Shape{up_to(3)}, Shape{n_, up_to(3)}}[seed % 3];
    const auto whole = [&](Value y) { return is_float(type) ? floor(y) : y; };
    Value x = add(joined(rows, {up_to(70)}), type);
    for (int64_t layers = 1 + up_to(4); layers > 0; --layers) {
      const Size width = up_to(3) == 1 ? x.shape().back() : up_to(3) == 1 ? 4 * up_to(30) : up_to(130);
      const Type matrix{type, {x.shape().back(), width}};
      const Value weights =
          up_to(4) == 1 ? add(matrix.shape, type) : constant(*function_.graph, numbers(matrix, 3));
      const Value sums = whole(dot(x, weights, {{x.rank() - 1}, {0}}));
      x = (width == x.shape().back() ? sums + reverse(x, {x.rank() - 1}) : sums) % 5;
      if (up_to(5) == 1) give({x});
    }
    give({x + 1});
    check({{"n", seed % 7 == 6 ? up_to(9) : 256 + up_to(60)}}, 3);
  }
}

TEST_P(OnDevice, LayersOfHalvesRoundEachResult) {
  Value x = add({n_, 8}, ElementType::BF16);
  for (const int64_t width : {34, 34, 6, 3})
    x = floor(matmul(x, constant(*function_.graph, numbers({x.element(), {x.extent(1), width}}, 0)))) % 3;
  give({x});
  const plan::Plan plan = check({{"n", 259}});
  EXPECT_TRUE(std::ranges::any_of(plan.kernels, &plan::Kernel::stores_last)) << to_string(plan);
}

TEST_P(OnDevice, ThreadsShareTheTermsOfAFewTotals) {
  const Value hidden = floor(matmul(add({1, 123}), known({123, 70}))) % 4;
  give({matmul(hidden, known({70, 5}))});
  const auto count_shared = [&] {
    return std::ranges::count_if(loops_of<plan::ThreadProduct>(check()), &plan::ThreadProduct::share);
  };
  EXPECT_EQ(count_shared(), 2);
  options_.reproducible = true;
  EXPECT_EQ(count_shared(), 0);
}

TEST_P(OnDevice, GroupsOfThreadsShareLongSums) {
  const Value x = add({700, 37});
  const Value flags = add({3, 1100}, ElementType::Bool);
  give({sum(x, {0}), reduce(BinaryOp::Max, x, {0, 1}),
        reduce(BinaryOp::And, flags | equal(iota(x.graph(), {ElementType::I32, flags.shape()}, 0), 1), {1})});
  const auto reductions = loops_of<plan::ThreadReduction>(check());
  ASSERT_EQ(reductions.size(), 3);
  for (const auto& loops : reductions) EXPECT_GT(loops.group, 1);
}

TEST_P(OnDevice, TheLongestSumsTakeTwoLaunches) {
  const Value x = add({4200, 5});
  give({sum(add({2, n_}), {1}), dot(x, add({4200, 3}), {{0}, {0}})});
  const plan::Plan plan = check({{"n", 1001}});
  EXPECT_EQ(steps_of<plan::Call>(plan).size(), 4);
}

TEST_P(OnDevice, LongProductsAreCutAtAnyLength) {
  const Value x = add({n_, 3}, ElementType::BF16);
  const Value y = add({2, 4099});
  give({dot(x, x, {{0}, {0}}), dot(y, y, {{1}, {1}}), sum(x, {0})});
  for (const int64_t n : {0, 5, 300}) {
    const plan::Plan plan = check({{"n", n}});
    EXPECT_GE(steps_of<plan::Call>(plan).size(), 6);
  }
}

TEST_P(OnDevice, TheLongestLinesRunInPieces) {
  const Value x = add({66001, 1});
  give({cumulative(BinaryOp::Add, x, 0), cumulative(BinaryOp::Add, x, 0, true)});
  EXPECT_EQ(loops_of<plan::ThreadCumulative>(check()).size(), 4);
}

TEST_P(OnDevice, AnIndexThatWrapsDoesNotCountRows) {
  const Value index = iota(*function_.graph, {ElementType::U8, {300}}, 0);
  give(repeat(*function_.graph, 2, {add({300, 3})}, [&](Value, const Values& state) {
    const Value rows = gather(state[0], {0}, {index}, {1, 3});
    return Values{scatter(state[0], {0}, {index}, rows + 1, BinaryOp::Add, OutOfRange::Drop)};
  }));
  check();
}

TEST_P(OnDevice, LongIntegersAreAddedAtomicallyWithTheirCarries) {
  const Value terms = (add({300, 1}, ElementType::I64) - 4) * 0x7fffffff;
  give({scatter(add({9}, ElementType::I64), {0}, {add({300}, ElementType::I32)}, terms, BinaryOp::Add,
                OutOfRange::Drop)});
  EXPECT_TRUE(loops_of<plan::ThreadScatter>(check({}, 9)).at(0).is_atomic);
}

TEST_P(OnDevice, ABlockRunsThroughALongLine) {
  give({cumulative(BinaryOp::Add, add({2, n_}), 1, true), cumulative(BinaryOp::Max, add({40, 9}), 0)});
  const auto lines = loops_of<plan::ThreadCumulative>(check({{"n", 1003}}));
  EXPECT_NE(lines.at(0).takes_block, lines.at(1).takes_block);
}

TEST_P(OnDevice, WindowsThatMeetAreAddedAtomicallyOrAppliedInOrder) {
  const Value starts = add({300}, ElementType::I32);
  const auto scattered = [&](ElementType type, std::optional<BinaryOp> combine) {
    return scatter(add({9, 5}, type), {0}, {starts}, add({300, 2, 5}, type), combine, OutOfRange::Drop);
  };
  give({scattered(ElementType::F32, BinaryOp::Add), scattered(ElementType::F64, BinaryOp::Add),
        scattered(ElementType::I32, BinaryOp::Add), scattered(ElementType::F32, std::nullopt)});
  const auto count_atomic = [&] {
    return std::ranges::count_if(loops_of<plan::ThreadScatter>(check({}, 11)),
                                 &plan::ThreadScatter::is_atomic);
  };
  EXPECT_EQ(count_atomic(), 3);
  options_.reproducible = true;
  EXPECT_EQ(count_atomic(), 1);
}

TEST_P(OnDevice, ASmallProgramIsOneBlockWithItsLoopsAndBranches) {
  const Value matrix = known({40, 40});
  const Values last = while_loop(
      {add({40}), scalar(*function_.graph, ElementType::I32, 0)},
      [](const Values& state) { return (state[1] < 5) & (reduce(BinaryOp::Max, state[0], {0}) < 1000); },
      [&](const Values& state) {
        const Values next = if_else(
            sum(state[0], {0}) > 0, [&] { return Values{floor(matmul(matrix, state[0]))}; },
            [&] { return Values{reverse(state[0], {0}) + 1}; });
        return Values{next[0], state[1] + 1};
      });
  give(last);
  EXPECT_EQ(forms_of(check()), std::vector{Form::Single});
  options_.max_iterations = 9;
  EXPECT_GT(forms_of(check()).size(), 1);
}

TEST_P(OnDevice, TheHostDrivesALoopThatIsTooLargeForABlock) {
  const Values last = while_loop(
      {add({n_})}, [](const Values& state) { return reduce(BinaryOp::Max, state[0], {0}) < 3; },
      [](const Values& state) { return Values{reverse(state[0], {0}) + 1}; });
  give(if_else(sum(last[0], {0}) > 0, [&] { return Values{last[0] * 2}; }, [&] { return last; }));
  const plan::Plan plan = check({{"n", 300}});
  EXPECT_TRUE(std::ranges::any_of(plan.entries[0][0].body.steps,
                                  [](const plan::Step& step) { return step.as<plan::While>(); }));
}

TEST_P(OnDevice, EachRowOfARolloutHasAThread) {
  const Value gain = add({3, 3});
  const Value history = full(*function_.graph, {ElementType::F32, {n_, 200, 3}}, 0);
  const Values last =
      repeat(*function_.graph, 200, {add({n_, 3}), history}, [&](Value i, const Values& state) {
        const Value next = floor(matmul(state[0], gain) * 8) % 5 + 1;
        return Values{next, put(state[1], 1, i, next)};
      });
  give({last[0], last[1], sum(last[0], {0, 1})});
  const plan::Plan plan = check({{"n", 70}});
  EXPECT_EQ(forms_of(plan).at(0), Form::Threads) << to_string(plan);
  EXPECT_TRUE(steps_of<Launch>(plan)[0]->as<Launch>()->room);
}

/// As `vmap` writes a While, and an index for each row.
TEST_P(OnDevice, EachRowOfAMappedSolverHasABlockAndStopsAlone) {
  constexpr int64_t kRows = 18;
  const Value matrix = known({30, 30});
  const Value place = add({kRows}, ElementType::I32);
  const auto goes_on = [](const Values& state) { return state[1] < 3; };
  give(while_loop(
      {add({kRows, 30}), place},
      [&](const Values& state) { return reduce(BinaryOp::Or, goes_on(state), {0}); },
      [&](const Values& state) {
        const Values starts{iota(*function_.graph, {ElementType::I32, {kRows}}, 0), state[1]};
        const Value picked = gather(state[0], {0, 1}, starts, {1, 1});
        const Value next = scatter(floor(matmul(state[0], matrix)), {0, 1}, starts, picked + 1, BinaryOp::Add,
                                   OutOfRange::Drop);
        return Values{select(broadcast(goes_on(state), next.shape(), {0}), next, state[0]),
                      select(goes_on(state), state[1] + 1, state[1])};
      }));
  EXPECT_EQ(forms_of(check({}, 5)), std::vector{Form::Blocks});
}

TEST_P(OnDevice, RowsThatMeetAreNotTakenApart) {
  give(repeat(*function_.graph, 3, {add({20, 3})}, [&](Value, const Values& state) {
    return Values{state[0] + broadcast(sum(state[0], {0}), state[0].shape(), {1})};
  }));
  EXPECT_EQ(forms_of(check()), std::vector{Form::Single});
}

TEST_P(OnDevice, NoLaunchHasTooManyArguments) {
  const int count = target::find_gpu(GetParam()).gpu->most_arguments + 10;
  Values terms;
  for (int i = 0; i < count; ++i) terms.push_back(add({17}));
  for (size_t i = 0; i + 1 < terms.size(); i += 2) terms.push_back(terms[i] + terms[i + 1]);
  give({terms.back(), terms[0] * 2});
  const plan::Plan plan = check();
  EXPECT_TRUE(forms_of(plan).size() > 1 || plan.entries[0][0].spares.size() > 2);
}

INSTANTIATE_TEST_SUITE_P(Devices, OnDevice, ::testing::Values("cuda", "opencl"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace ferrule::testing
