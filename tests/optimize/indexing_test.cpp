// Gathers and scatters whose starts count through an axis, and masks that drop the last rows.
#include <gtest/gtest.h>

#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "optimize/optimize.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using enum ElementType;

/// Along one axis of the batch: a range that may leave the array, a fixed place, or places from data.
Value random_starts(ir::Function& f, const Shape& batch, std::mt19937& random) {
  const auto axis = static_cast<int>(random() % batch.size());
  const Type line{random() % 2 == 0 ? I32 : I64, {batch[axis]}};
  const double step = static_cast<double>(random() % 6) - 2;
  const auto first = static_cast<double>(step < 0 ? 11 - random() % 5 : random() % 5);
  return broadcast(random() % 4 == 0 ? f.add_input("i", line) : iota(*f.graph, line, 0) * step + first, batch,
                   {axis});
}

TEST(Ranges, GatherAndScatterWhatTheirStartsWould) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    std::mt19937 random(seed);
    ir::Function f;
    const Value x = f.add_input("x", {F32, {12, 13, 12}});
    Shape batch(1 + random() % 2);
    for (Size& extent : batch) extent = static_cast<int64_t>(2 + random() % 4);
    const Axes axes = std::vector<Axes>{{0}, {1}, {2}, {0, 1}, {2, 0}, {0, 1, 2}}[random() % 6];
    Shape window{2, 13, 3};
    for (const int axis : axes) window[axis] = random() % 6 == 0 ? 2 : 1;
    const Values starts = map_each(axes, [&](int) { return random_starts(f, batch, random); });
    const auto combine = random() % 2 == 0 ? std::optional(BinaryOp::Add) : std::nullopt;
    const OutOfRange outside = random() % 2 == 0 ? OutOfRange::Drop : OutOfRange::Clamp;
    f.add_output("taken", gather(x, axes, starts, window));
    f.add_output("put",
                 scatter(x, axes, starts, f.add_input("u", {F32, joined(batch, window)}), combine, outside));
    const std::vector<Tensor> inputs = random_inputs(f, seed);
    const std::vector<Tensor> want = interpreter::run(f, inputs);
    ASSERT_EQ(interpreter::run(optimize::simplify(f), inputs), want) << to_string(f);
    if (seed % 20 == 0) ASSERT_EQ(run_compiled(f, inputs), want) << to_string(f);
  }
}

/// Each way in which the rows from `count` on may go unseen, behind work that is done row by row.
ir::Function masked_program(const Size& rows) {
  ir::Function f;
  const Value x = f.add_input("x", {F64, {rows, 3}});
  const Value places = f.add_input("places", {I32, {rows}});
  const Value table = f.add_input("table", {F64, {20, 3}});
  const Value count = f.add_input("count", {I64});
  const auto masked = [&](Value value, double fill) {
    return select(iota(*f.graph, {I64, value.shape()}, 0) < count, value, fill);
  };
  const Value pairs = reshape(concat({x, take(table, 0, places)}, 1), {rows * 2, 3});
  const Value hidden = reshape(tanh(dot(pairs, table, {{1}, {1}})), {rows, 40});
  const Value numbered = hidden + convert(iota(*f.graph, {I32, hidden.shape()}, 0), F64) / 1000;
  const Value zeros = full(*f.graph, {F64, {20, 40}}, 0);
  const Value nodes =
      scatter(zeros, {0}, {masked(places, -1)}, expand_axes(numbered, {1}), BinaryOp::Add, OutOfRange::Drop);
  const Value second = sin(take(nodes, 0, places) * hidden);
  f.add_output("nodes", nodes);
  f.add_output("last", scatter(zeros, {0}, {masked(places, -1)}, expand_axes(second, {1}), std::nullopt,
                               OutOfRange::Drop));
  f.add_output("slopes", scatter(zeros, {0}, {places}, expand_axes(-masked(second, 0), {1}), BinaryOp::Add,
                                 OutOfRange::Clamp));
  f.add_output("total", sum(masked(second, 0), {0, 1}));
  f.add_output("peak", reduce(BinaryOp::Max, masked(numbered, -INFINITY), {0}));
  f.add_output("gram", dot(masked(hidden, 0), masked(x, 0), {{0}, {0}}));
  f.add_output("rows", masked(sum(exp(numbered), {1}), 7));
  return f;
}

std::vector<Tensor> masked_inputs(int64_t rows, int64_t count) {
  std::vector<Tensor> inputs = random_inputs(masked_program(rows), 1);
  inputs[3] = Tensor::from_integers(I64, {}, {count});
  return inputs;
}

/// A network on rows of 64, of which those from a count on are masked.
class MaskedRows : public ::testing::Test {
 protected:
  Value masked(Value y, double fill = 0, int axis = 0) const {
    return select(iota(*f.graph, {I64, y.shape()}, axis) < count, y, fill);
  }
  Value layer(Value y) const { return tanh(matmul(y, weights)); }
  static Value spread(Value row, Value like) { return broadcast(row, like.shape(), {1}); }

  /// The loops that it gets, the products outside them, and those inside.
  Dims arranged(Value result) {
    f.add_output("y", result);
    const ir::Function skipping = optimize::skip_tails(optimize::simplify(f));
    Dims counts(3, 0);
    for (const Node* node : skipping.body().nodes) {
      counts[0] += node->as<While>() ? 1 : 0;
      counts[1] += node->as<Dot>() ? 1 : 0;
      if (node->as<While>())
        counts[2] += std::ranges::count_if(node->regions[1]->nodes,
                                           [](const Node* x) { return x->as<Dot>() != nullptr; });
    }
    return counts;
  }

  ir::Function f;
  Value x = f.add_input("x", {F32, {3000, 64}});
  Value weights = f.add_input("weights", {F32, {64, 64}});
  Value count = f.add_input("count", {I64});
};

TEST_F(MaskedRows, AreSkippedInOneLoopForEachRoundOfSums) {
  const Value y = layer(x);
  const Value first = sum(masked(y), {0}) + sum(masked(y * y), {0});
  EXPECT_EQ(arranged(sum(masked(layer(y - spread(first, y))), {0})), (Dims{2, 0, 3}));
}

TEST_F(MaskedRows, MakeOnceWhatIsComparedWithItsOwnMaximum) {
  const Value y = layer(x);
  const Value is_peak = equal(y, spread(reduce(BinaryOp::Max, masked(y, -INFINITY), {0}), y));
  EXPECT_THAT(arranged(sum(masked(convert(is_peak, F32)), {0})), ::testing::ElementsAre(2, 1, 0));
}

TEST_F(MaskedRows, AreNotMadeAgainForEveryLaterLayer) {
  Value y = x;
  for (int i = 0; i < 8; ++i) {
    y = layer(y);
    y = y - spread(sum(masked(y), {0}), y);
  }
  const Dims counts = arranged(sum(masked(y), {0}));
  EXPECT_EQ(counts[1] + counts[2], 8);
}

TEST_F(MaskedRows, StayWholeWhereTheyAreColumns) {
  EXPECT_EQ(arranged(sum(masked(exp(f.add_input("wide", {F32, {500, 3000}})), 0, 1), {1}))[0], 0);
}

TEST_F(MaskedRows, AreCountedExactlyInANarrowType) {
  f.add_output("y", masked(layer(x) * 0 + convert(iota(*f.graph, {BF16, x.shape()}, 0), F32)));
  std::vector<Tensor> inputs = random_inputs(f, 1);
  inputs[2] = Tensor::from_integers(I64, {}, {2900});
  EXPECT_TRUE(are_close(run_compiled(f, inputs), interpreter::run(f, inputs), 1e-9));
}

TEST(Tails, LeaveEveryResultAsItWas) {
  for (const Size& rows : {Size(2000), Size(2304), Size::variable("n")}) {
    const ir::Function f = masked_program(rows);
    // The loops over rows are the compiler's own, so a limit on the model's loops does not bind them.
    const Model model = compile_function(f, target::find_target("native"), {.max_iterations = 1});
    for (const int64_t bound : rows.is_constant() ? Dims{rows.constant()} : Dims{0, 5, 1000}) {
      for (const int64_t count : Dims{-3, 1, 768, 769, bound - 1, bound + 9}) {
        const std::vector<Tensor> inputs = masked_inputs(bound, count);
        ASSERT_TRUE(are_close(run_guarded(model, inputs), interpreter::run(f, inputs), 1e-9))
            << bound << " " << count;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
