// What is fused, stored, tiled and updated in place. A benchmark relies on each of these.
#include <gmock/gmock.h>

#include "helpers/planned.hpp"
#include "ir/builder.hpp"
#include "library/attention.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using Residence = plan::Buffer::Residence;
using ::testing::HasSubstr;

const Size kBatch = Size::variable("b");

size_t call_count(const plan::Plan& plan) { return steps_of<plan::Call>(plan).size(); }
const plan::Entry& entry_of(const plan::Plan& plan) { return plan.entries[0][0]; }

ir::Function network(const Size& rows, int64_t width, int depth) {
  ir::Function f;
  Value x = input(f, {rows, width});
  for (int i = 0; i < depth; ++i)
    x = tanh(matmul(x, weights(f, {width, width})) + broadcast_to(weights(f, {width}), x.shape()));
  f.add_output("y", x);
  return f;
}

TEST(PlannedFusion, AChainOfMapsAndViewsIsOneKernel) {
  ir::Function f;
  const Value x = input(f, {64, 100});
  const Value padded = pad(exp(x), scalar(*f.graph, ElementType::F32, 0), {0, 1}, {0, 1});
  f.add_output("y", tanh(reshape(slice_axis(padded, 1, 2, 100) * x + 1, {6400})));
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(call_count(plan), 1);
  EXPECT_EQ(entry_of(plan).workspace_bytes.constant(), 6400 * 4 + 63);  // Only the input's spare.
}

TEST(PlannedFusion, ACostlyValueWithTwoUsesIsStoredAndACheapOneIsNot) {
  for (const bool is_costly : {false, true}) {
    ir::Function f;
    const Value x = input(f, {1000});
    const Value y = is_costly ? exp(x) : x + 1;
    f.add_output("y", slice_axis(y, 0, 1, 999) * slice_axis(y, 0, 0, 999));
    EXPECT_EQ(call_count(plan_of(f)), is_costly ? 2 : 1);
  }
}

TEST(PlannedFusion, AnOptimisersUpdatesShareOnePassInPlace) {
  ir::Function f;
  const Values old{input(f, {4096}), input(f, {4096}), input(f, {4096})};
  const Value gradient = input(f, {4096});
  const Value m = old[1] * 0.9 + gradient * 0.1;
  const Value v = old[2] * 0.99 + gradient * gradient * 0.01;
  for (const Value y : {old[0] - m / (sqrt(v) + 1e-8), m, v}) f.add_output("y", y);
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(call_count(plan), 1);
  EXPECT_EQ(entry_of(plan).workspace_bytes, 0);
}

TEST(PlannedFusion, SumsOfOneArrayShareAPass) {
  ir::Function f;
  const Value x = input(f, {8, 500});
  f.add_output("sum", sum(x, {1}));
  f.add_output("squares", sum(x * x, {1}));
  const plan::Plan plan = plan_of(f);
  ASSERT_EQ(call_count(plan), 1);
  EXPECT_EQ(plan.kernels[0].work.anchors.size(), 2);
  EXPECT_EQ(plan.kernels[0].fused_products.size(), 1);
  EXPECT_TRUE(plan_of(f, {.reproducible = true}).kernels[0].fused_products.empty());
}

TEST(PlannedFusion, SoftmaxSumsItsTermsAsItMakesThem) {
  ir::Function f;
  const Value x = input(f, {8, 500});
  const Value terms = exp(x - broadcast(reduce(BinaryOp::Max, x, {1}), x.shape(), {0}));
  f.add_output("y", terms / broadcast(sum(terms, {1}), x.shape(), {0}));
  const plan::Plan plan = plan_of(f);
  ASSERT_EQ(call_count(plan), 3);
  EXPECT_EQ(plan.kernels[1].work.terms.size(), 1);
}

TEST(PlannedFusion, ForcesBetweenPairsNeedNoMatrixOfDifferences) {
  ir::Function f;
  const Value x = input(f, {256, 3});
  const Value apart = broadcast(x, {256, 256, 3}, {0, 2}) - broadcast(x, {256, 256, 3}, {1, 2});
  const Value scale = 1 / sqrt(sum(apart * apart, {2}) + 1);
  f.add_output("y", sum(apart * broadcast(scale, apart.shape(), {0, 1}), {1}));
  EXPECT_LT(entry_of(plan_of(f)).workspace_bytes.constant(), 256 * 256 * 4);
}

TEST(PlannedStages, LayersRunTileByTileWithOneKernelEach) {
  const plan::Plan plan = plan_of(network(kBatch, 64, 6));
  ASSERT_EQ(entry_of(plan).body.steps.size(), 1);
  EXPECT_EQ(steps_of<plan::Stage>(plan).size(), 1);
  EXPECT_EQ(loops_of<plan::ProductLoops>(plan).size(), 6);
  EXPECT_EQ(call_count(plan), 6);
  // The first reads the input, the last writes the output, and those between are one.
  EXPECT_EQ(plan.kernels.size(), 3);
  EXPECT_EQ(entry_of(plan).workspace_bytes, 2 * 48 * 64 * 4 + 63);
}

TEST(PlannedStages, AttentionNeverHoldsAllOfItsScores) {
  ir::Function f;
  const Shape shape{4, 1024, 32};
  const Values x{input(f, shape), input(f, shape), input(f, shape)};
  const Value scores = library::attention_scores(x[0], x[1], std::nullopt);
  f.add_output("y", library::weigh_values(library::masked_softmax(scores, 2), x[2]));
  const plan::Plan plan = plan_of(f);
  ASSERT_EQ(steps_of<plan::Stage>(plan).size(), 1);
  EXPECT_EQ(steps_of<plan::Stage>(plan)[0]->as<plan::Stage>()->tile.fixed, Shape{4});
  EXPECT_LT(entry_of(plan).workspace_bytes.constant(), 1024 * 1024 * 4);
}

TEST(PlannedThreads, ShareOnlyWhatRepaysIt) {
  const auto workers = [](const Size& rows, int64_t width) {
    const plan::Plan plan = plan_of(network(rows, width, 2), {.threads = 2});
    const auto stages = steps_of<plan::Stage>(plan);
    return stages.empty() ? plan.kernels[0].workers : stages[0]->as<plan::Stage>()->workers;
  };
  EXPECT_EQ(workers(1, 32), 1);
  EXPECT_EQ(workers(1, 2048), 2);
  EXPECT_EQ(workers(4096, 64), 2);
  EXPECT_EQ(workers(kBatch, 64), 2);
}

TEST(PlannedLoops, ASmallStateStaysInRegisters) {
  ir::Function f;
  const auto turn = [](Value, const Values& state) {
    const Value x = state[0];
    return Values{x + concat({slice_axis(x, 0, 2, 2), sin(slice_axis(x, 0, 0, 2))}, 0) * 0.01,
                  matmul(state[1], transpose(state[1], {1, 0})) * 0.1};
  };
  for (const Value y : repeat(*f.graph, 1000, {input(f, {4}), input(f, {3, 3})}, turn)) f.add_output("y", y);
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(call_count(plan), 0);
  EXPECT_EQ(entry_of(plan).workspace_bytes, 0);
  for (const plan::Access& state : steps_of<plan::Repeat>(plan).at(0)->writes)
    EXPECT_EQ(entry_of(plan).buffers[state.buffer()].residence, Residence::Registers);
}

TEST(PlannedLoops, EvenOneWhoseLastValueAKernelReads) {
  ir::Function f;
  const auto turn = [](Value, const Values& state) { return Values{state[0] * state[0] - 1}; };
  const Value last = repeat(*f.graph, 1000, {input(f, {})}, turn)[0];
  f.add_output("y", input(f, {1000}) * last);
  const plan::Plan plan = plan_of(f);
  const int state = steps_of<plan::Repeat>(plan).at(0)->writes[0].buffer();
  EXPECT_EQ(entry_of(plan).buffers[state].residence, Residence::Registers);
}

TEST(PlannedLoops, AScanStacksItsResultsStraightInTheOutput) {
  ir::Function f;
  const Value x = input(f, {64});
  const auto turn = [](Value i, const Values& state) {
    const Value next = tanh(state[0]);
    return Values{next, put(state[1], 0, i, next)};
  };
  f.add_output("y", repeat(*f.graph, 100, {x, full(*f.graph, {ElementType::F32, {100, 64}}, 0)}, turn)[1]);
  const plan::Plan plan = plan_of(f);
  const plan::Step& loop = *steps_of<plan::Repeat>(plan).at(0);
  EXPECT_EQ(entry_of(plan).buffers[loop.writes[1].buffer()].role, plan::Buffer::Role::Output);
  EXPECT_EQ(loop.reads.size(), 1);  // The stack needs no first value.
  EXPECT_EQ(entry_of(plan).workspace_bytes, 64 * 4 + 63);
  EXPECT_THAT(to_string(plan), HasSubstr("in place"));
}

TEST(PlannedLoops, AStencilAlternatesBetweenTwoGrids) {
  ir::Function f;
  const auto turn = [](Value, const Values& grid) {
    const auto at = [&](int64_t i, int64_t j) { return slice(grid[0], {i, j}, {126, 126}); };
    const Value one = integer(grid[0].graph(), ElementType::I32, 1);
    const Value next = (at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2)) * 0.25;
    return Values{scatter(grid[0], {0, 1}, {one, one}, next, std::nullopt, OutOfRange::Drop)};
  };
  f.add_output("y", repeat(*f.graph, 100, {input(f, {128, 128})}, turn)[0]);
  const plan::Plan plan = plan_of(f);
  const plan::Step& loop = *steps_of<plan::Repeat>(plan).at(0);
  EXPECT_EQ(loop.as<plan::Repeat>()->count, 50);
  EXPECT_EQ(loop.blocks[0].steps.size(), 2);
  EXPECT_TRUE(loops_of<plan::MapLoops>(plan).back().nest.peeled);
}

TEST(PlannedMemory, BuffersThatAreNeverLiveTogetherShareRoom) {
  for (const Size& length : {Size(1024), kBatch * 16}) {
    ir::Function f;
    Value x = input(f, {length});
    for (int i = 0; i < 10; ++i) x = cumulative(BinaryOp::Add, x, 0);
    f.add_output("y", x);
    EXPECT_EQ(entry_of(plan_of(f)).workspace_bytes, 2 * 4 * length + 63);
  }
}

TEST(PlannedMemory, HasShortOffsetsHoweverManySizesVary) {
  ir::Function f;
  for (int i = 0; i < 300; ++i) f.add_output("y", reverse(input(f, {kBatch, 17 + i}), {1}));
  const plan::Plan plan = plan_of(f);
  ASSERT_EQ(entry_of(plan).slots.size(), 300);
  for (const plan::Buffer& buffer : entry_of(plan).buffers) EXPECT_LT(to_string(buffer.offset).size(), 60);
}

TEST(PlannedSizes, EachGivenValueHasStepsOfItsOwn) {
  const plan::Plan plan = plan_of(network(kBatch, 64, 1), {.dims = {{"b", {1}}}});
  EXPECT_EQ(steps_of<plan::Branch>(plan).size(), 1);
  const auto rows = map_each(loops_of<plan::ProductLoops>(plan), std::mem_fn(&plan::ProductLoops::row_count));
  EXPECT_THAT(rows, ::testing::UnorderedElementsAre(Size(1), kBatch));
}

TEST(PrintedPlans, SpeakInTheModelsNames) {
  ir::Function f;
  const Value x = f.add_input("a\n\"b\"", {ElementType::F32, {kBatch, 8}});
  f.graph->set_origin("node 'dense'");
  f.add_output("force", tanh(matmul(x, weights(f, {8, 32}))));
  const std::string text = to_string(plan_of(f));
  EXPECT_THAT(text, HasSubstr(R"("force" = kernel 0 ("a\n\"b\"", c2)  # node 'dense')"));
  EXPECT_THAT(text, HasSubstr("kernel 0: dot, tanh -> f32[b,32]"));
  EXPECT_THAT(to_string(plan_of(network(1, 32, 1))), HasSubstr("packed in the library  # the weight 'w1'"));
  ir::Function turned;
  const Value row = input(turned, {1, 8});
  turned.add_output("y", matmul(row, transpose(weights(turned, {32, 8}), {1, 0})));
  EXPECT_THAT(to_string(plan_of(turned)), HasSubstr("packed in the library  # the weight 'w1'"));
}

}  // namespace
}  // namespace ferrule::testing
