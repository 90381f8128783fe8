// The loops that each kind of kernel gets. A benchmark relies on each of these.
#include <gtest/gtest.h>

#include "helpers/planned.hpp"
#include "ir/builder.hpp"
#include "library/convolution.hpp"
#include "library/recurrent.hpp"
#include "library/spectra.hpp"
#include "library/statistics.hpp"
#include "lower/scalars.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using plan::ProductLoops;
using Source = ProductLoops::Source;

template <class Loops>
Loops loops_for(const std::function<Value(ir::Function&)>& build, const CompileOptions& options = {},
                const std::string& target = "x86-64-v4") {
  ir::Function f;
  f.add_output("y", build(f));
  const std::vector<Loops> all = loops_of<Loops>(plan_of(f, options, target::find_target(target)));
  EXPECT_EQ(all.size(), 1);
  return all.at(0);
}

ProductLoops dense(const Size& rows, int64_t depth, int64_t width, const std::string& target = "x86-64-v4") {
  return loops_for<ProductLoops>(
      [&](ir::Function& f) { return matmul(input(f, {rows, depth}), weights(f, {depth, width})); }, {},
      target);
}

ProductLoops square(int64_t n, bool is_transposed = false) {
  return loops_for<ProductLoops>([&](ir::Function& f) {
    const Value left = input(f, {n, n});
    return dot(left, input(f, {n, n}), {{1}, {is_transposed ? 1 : 0}});
  });
}

TEST(PlannedProducts, FillMostOfEachTargetsRegisters) {
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const target::Target target = target::find_target(name);
    const ProductLoops p = dense(96, 256, 256, name);
    EXPECT_EQ(p.lanes, target.vector_bytes / 4) << name;
    EXPECT_GE(4 * p.height * p.width, 3 * target.vector_registers) << name;
    EXPECT_LT((p.height + 1) * p.width, target.vector_registers) << name;
    EXPECT_EQ(p.source, Source::Packed) << name;
  }
}

TEST(PlannedProducts, OfOneRowHaveEnoughIndependentSums) {
  EXPECT_EQ(dense(1, 256, 256).width, 8);
  EXPECT_EQ(dense(1, 256, 32).term_loop(1, 2, {16, 16, 1}, 256).sums, 4);
  EXPECT_EQ(dense(Size::variable("b"), 256, 256).lone_row_groups.value().width, 8);
}

TEST(PlannedProducts, FoldTermsIntoANarrowColumn) {
  EXPECT_EQ(dense(96, 64, 4).packing.value().last_fold, 4);
}

TEST(PlannedProducts, FetchAheadOnlyWeightsThatComeFromAfar) {
  EXPECT_TRUE(dense(96, 1024, 1024).fetches_ahead);
  EXPECT_FALSE(dense(96, 128, 128).fetches_ahead);
}

TEST(PlannedProducts, PassOnceOverWhicheverOperandIsLarge) {
  EXPECT_TRUE(dense(8192, 64, 64).rows_outermost);
  EXPECT_FALSE(dense(96, 1024, 1024).rows_outermost);
  EXPECT_GT(dense(96, 8192, 64).block, 0);
}

TEST(PlannedProducts, CopyAPanelOnlyWhereThatPays) {
  EXPECT_EQ(square(32).source, Source::InPlace);
  EXPECT_EQ(square(256).source, Source::Copied);
  EXPECT_EQ(square(256, true).source, Source::CopiedTransposed);
}

TEST(PlannedProducts, OfAMatrixAndAVectorRunAlongTheSum) {
  const auto loops = loops_for<plan::ReductionLoops>([](ir::Function& f) {
    const Value matrix = input(f, {100, 512});
    return matmul(matrix, input(f, {512}));
  });
  EXPECT_EQ(loops.terms.lanes, 16);
}

TEST(PlannedProducts, ConvolveStraightFromTheImage) {
  ir::Function f;
  const library::ConvolutionAxes image{0, 3, {1, 2}};
  const Value x = input(f, {1, 30, 30, 16});
  const library::Convolution form{image, {3, 2, {0, 1}}, image, {1, 1}, {0, 0}, {0, 0}, {1, 1}, {1, 1}};
  f.add_output("y", maximum(convolution(x, weights(f, {3, 3, 16, 32}), form), 0));
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(steps_of<plan::Call>(plan).size(), 1);
  EXPECT_EQ(plan.entries[0][0].workspace_bytes, 0);
  const ProductLoops p = loops_of<ProductLoops>(plan).at(0);
  EXPECT_EQ(p.source, Source::Packed);
  EXPECT_EQ(p.across.extent, 32);
  EXPECT_EQ(extents_of(p.summed), (Shape{3, 48}));
}

TEST(PlannedProducts, OfARecurrentLayersInputsKeepEachStepsRowsTogetherInTallTiles) {
  ir::Function f;
  const Size batch = Size::variable("b");
  const Value x = transpose(input(f, {batch, 60, 32}), {1, 0, 2});
  const Value state = input(f, {batch, 16});
  f.add_output("y",
               library::lstm(x, state, state, {weights(f, {64, 32}), weights(f, {64, 16})}, {0, 1, 2, 3})[0]);
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(loops_of<ProductLoops>(plan).at(0).down.extent, 60);
  EXPECT_TRUE(std::ranges::any_of(plan.entries[0][0].buffers, [&](const plan::Buffer& buffer) {
    return buffer.type.shape == Shape{60 * batch, 64};
  }));
}

TEST(PlannedMaps, PairNarrowVectorsRoundALongFunction) {
  const auto lanes = [](int64_t length, UnaryOp op, const std::string& target) {
    return loops_for<plan::MapLoops>([&](ir::Function& f) { return unary(op, input(f, {length})); }, {},
                                     target)
        .nest.lanes;
  };
  EXPECT_EQ(lanes(1000, UnaryOp::Exp, "x86-64-v3"), 16);
  EXPECT_EQ(lanes(1000, UnaryOp::Exp, "x86-64-v4"), 16);
  EXPECT_EQ(lanes(1000, UnaryOp::Sqrt, "x86-64-v3"), 8);
  EXPECT_EQ(lanes(24, UnaryOp::Exp, "x86-64-v3"), 8);
}

TEST(PlannedMaps, MergeAxesAndTakeWholeVectors) {
  const plan::Nest nest =
      loops_for<plan::MapLoops>([](ir::Function& f) { return input(f, {10, 7, 3}) * 2; }).nest;
  EXPECT_TRUE(nest.outer.empty());
  EXPECT_EQ(nest.inner.value().extent, 210);
  EXPECT_EQ(nest.lanes, 16);
  EXPECT_EQ(nest.interleave, 2);
}

TEST(PlannedMaps, TurnSquaresOverForATranspose) {
  const auto loops =
      loops_for<plan::SquareLoops>([](ir::Function& f) { return transpose(input(f, {100, 50}), {1, 0}); });
  EXPECT_EQ(loops.lanes, 16);
  EXPECT_TRUE(loops.overlap);
}

TEST(PlannedSums, TakeVectorsAlongTheContiguousAxis) {
  const auto over = [](int axis, const CompileOptions& options = {}) {
    return loops_for<plan::ReductionLoops>(
        [&](ir::Function& f) { return sum(input(f, {200, 200000}), {axis}); }, options);
  };
  EXPECT_EQ(over(0).kept.lanes, 16);
  EXPECT_EQ(over(1).terms.lanes, 16);
  EXPECT_EQ(over(1).terms.interleave, 4);
  EXPECT_GT(over(1).block, 0);
  EXPECT_EQ(over(1, {.reproducible = true}).terms.lanes, 1);
}

TEST(PlannedScatters, UpdateRowsInVectors) {
  const auto loops = loops_for<plan::ScatterLoops>([](ir::Function& f) {
    const Values x{input(f, {100, 64}), input(f, {500, 1, 64}), f.add_input("i", {ElementType::I32, {500}})};
    return scatter(x[0], {0}, {x[2]}, x[1], BinaryOp::Add, OutOfRange::Drop);
  });
  EXPECT_EQ(loops.window.lanes, 16);
}

TEST(PlannedScatters, TakeAnIndexThatIsExpandedOverTheFeaturesAsRows) {
  const auto loops = loops_for<plan::ScatterLoops>(
      [](ir::Function& f) {
        const Values x{input(f, {100, 64}), input(f, {500, 64, 1, 1}),
                       f.add_input("i", {ElementType::I32, {500}})};
        const Values starts{broadcast(x[2], {500, 64}, {0}),
                            iota(*f.graph, {ElementType::I32, {500, 64}}, 1)};
        return scatter(x[0], {0, 1}, starts, x[1], BinaryOp::Add, OutOfRange::Drop);
      },
      {.threads = 2});
  EXPECT_EQ(extents_of(loops.batch.outer), Shape{500});
  EXPECT_EQ(loops.window.lanes, 16);
}

TEST(PlannedScatters, TakeARangeAsOneWindow) {
  for (const int step : {1, -1, 3}) {
    const auto loops = loops_for<plan::ScatterLoops>([&](ir::Function& f) {
      const Values x{input(f, {300}), input(f, {60, 1})};
      const Value starts = iota(*f.graph, {ElementType::I32, {60}}, 0) * step + 70;
      return scatter(x[0], {0}, {starts}, exp(x[1]), std::nullopt, OutOfRange::Drop);
    });
    EXPECT_TRUE(loops.batch.outer.empty()) << step;
    EXPECT_EQ(loops.window.lanes, 16) << step;
  }
}

TEST(PlannedThreads, ShareScattersOfRowsRunningTotalsAndProblems) {
  ir::Function f;
  const Value x = input(f, {5000, 64});
  const Value table = input(f, {100, 64});
  f.add_output("sums", scatter(table, {0}, {f.add_input("i", {ElementType::I32, {5000}})},
                               expand_axes(x, {1}), BinaryOp::Add, OutOfRange::Drop));
  f.add_output("totals", cumulative(BinaryOp::Add, x, 0));
  f.add_output("vectors", library::hermitian_eigen(input(f, {64, 50, 50}))[0]);
  int shared = 0;
  for (const plan::Kernel& kernel : plan_of(f, {.threads = 2}).kernels)
    shared += kernel.work.node && kernel.workers == 2 ? 1 : 0;
  EXPECT_EQ(shared, 3);
}

TEST(PlannedConvolutions, MultiplyNoInsertedZero) {
  ir::Function f;
  const library::ConvolutionAxes image{0, 2, {1}};
  const Value x = input(f, {1, 100, 16});
  f.add_output(
      "y", library::convolution(x, weights(f, {8, 16, 8}), {image, {2, 1, {0}}, image, {1}, {7}, {7}, {4}}));
  const ProductLoops p = loops_of<ProductLoops>(plan_of(f)).at(0);
  EXPECT_EQ(p.length(), 2 * 16);
  EXPECT_EQ(p.across.extent, 4 * 8);
}

TEST(PlannedConvolutions, OfEachChannelAloneRunAcrossTheChannelsWithNoPaddedCopy) {
  ir::Function f;
  const auto axes = library::ConvolutionAxes::features_first(4);
  Value x = input(f, {1, 64, 28, 28});
  for (int layer = 0; layer < 3; ++layer)
    x = maximum(library::convolution(x, weights(f, {64, 1, 5, 5}),
                                     {axes, axes, axes, {}, {2, 2}, {2, 2}, {}, {}, 64}),
                0);
  f.add_output("y", x);
  const plan::Plan plan = plan_of(f);
  EXPECT_EQ(steps_of<plan::Call>(plan).size(), 3 + 2);  // With a transpose at each end.
  for (const plan::ReductionLoops& loops : loops_of<plan::ReductionLoops>(plan)) {
    EXPECT_EQ(loops.kept.inner.value().extent, 64);
    EXPECT_EQ(loops.kept.abreast.back(), 14);
    EXPECT_EQ(extents_of(loops.terms.unrolled), Shape{5});
  }
}

TEST(PlannedConvolutions, KeepChannelsLastThroughAGroupNormalisation) {
  ir::Function f;
  const auto axes = library::ConvolutionAxes::features_first(4);
  const auto layer = [&](Value x) {
    return library::convolution(x, weights(f, {32, 32, 1, 1}), {axes, axes, axes});
  };
  const Value x = layer(input(f, {1, 32, 20, 20}));
  const Value normal = library::standardize(reshape(x, {1, 8, 1600}), {2}, 1e-5).value;
  f.add_output("y", layer(tanh(reshape(normal, x.shape()))));
  const plan::Plan plan = plan_of(f);
  int wide_sums = 0;
  for (const plan::ReductionLoops& loops : loops_of<plan::ReductionLoops>(plan))
    wide_sums += loops.kept.inner && loops.kept.inner->extent == 32 && loops.kept.lanes == 16 ? 1 : 0;
  EXPECT_EQ(wide_sums, 2);
}

TEST(PlannedBatches, OfSmallProblemsRunAcrossTheLanes) {
  ir::Function f;
  const Value a = input(f, {64, 6, 6});
  f.add_output("y", repeat(*f.graph, 20, {input(f, {64, 6, 6})},
                           [&](Value, const Values& x) { return Values{matmul(a, x[0])}; })[0]);
  const plan::ReductionLoops loops = loops_of<plan::ReductionLoops>(plan_of(f)).at(0);
  EXPECT_EQ(loops.kept.inner.value().extent, 64);
  EXPECT_EQ(loops.kept.abreast.size(), 2);
  const plan::Plan narrow = plan_of(f, {}, target::find_target("x86-64-v3"));
  const plan::Nest tile = loops_of<plan::ReductionLoops>(narrow).at(0).kept;
  EXPECT_EQ(tile.lanes * tile.interleave, 16) << "a whole cache line";
}

TEST(PlannedBatches, OfLargeProductsStayInRegisterTiles) {
  ir::Function f;
  const Value a = input(f, {64, 48, 48});
  f.add_output("y", matmul(a, tanh(matmul(a, input(f, {64, 48, 48})))));
  EXPECT_EQ(loops_of<ProductLoops>(plan_of(f)).size(), 2);
}

TEST(PlannedKernels, AreOneOnlyIfTheyComputeTheSame) {
  const auto kernels = [](const std::function<Value(Value, int)>& work) {
    ir::Function f;
    for (int i = 0; i < 2; ++i) f.add_output("y", work(input(f, {100}), i));
    return plan_of(f).kernels.size();
  };
  EXPECT_EQ(kernels([](Value x, int) { return exp(x) * 2; }), 1);
  EXPECT_EQ(kernels([](Value x, int i) { return exp(x) * (2 + i); }), 2);
  EXPECT_EQ(kernels([](Value x, int i) { return maximum(x, i == 0 ? 0.0 : -0.0); }), 2);
  EXPECT_EQ(kernels([](Value x, int i) { return exp(slice_axis(x, 0, i, 99)); }), 2);
  EXPECT_EQ(kernels([](Value x, int i) { return i == 0 ? exp(x) - x : x - exp(x); }), 2);
  EXPECT_EQ(kernels([](Value x, int i) { return cumulative(BinaryOp::Add, x, 0, i == 0); }), 2);
}

TEST(CostModel, IsNearTheLengthOfTheInlineMath) {
  for (const ElementType type : {ElementType::F32, ElementType::F64}) {
    for (int op = static_cast<int>(UnaryOp::Cbrt); op <= static_cast<int>(UnaryOp::Tan); ++op) {
      ir::Function f;
      const double cost = target::cost_of(*unary(static_cast<UnaryOp>(op), f.add_input("x", {type})).node);
      loop::Builder builder;
      lower::apply(static_cast<UnaryOp>(op), builder.argument({type, 4}));
      // Only the outermost block counts, since the others hardly ever run.
      const auto length = static_cast<double>(builder.finish().body.size());
      EXPECT_LT(std::max(cost / length, length / cost), 1.6)
          << to_string(static_cast<UnaryOp>(op)) << " " << length;
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
