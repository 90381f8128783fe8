#include "interpreter/known_values.hpp"

#include <gtest/gtest.h>

#include <random>

#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"

namespace ferrule::interpreter {
namespace {

using namespace ir;
using enum ElementType;

const Size n = Size::variable("n");

TEST(KnownValues, FollowsAShapeThroughViewsAndArithmetic) {
  Graph graph;
  KnownValues known;
  const Value shape = size_tensor(graph, {n, 6, n + 1}, {3}, I64);
  EXPECT_EQ(known.sizes(reverse(shape, {0}) * 2), (Shape{2 * n + 2, 12, 2 * n}));
  EXPECT_EQ(known.sizes(reduce(BinaryOp::Multiply, shape, {0})), Shape{6 * n * (n + 1)});
  EXPECT_EQ(known.sizes(select(shape < 0, shape + 9, shape / 2)),
            (Shape{floor_div(n, 2), 3, floor_div(n + 1, 2)}));
  EXPECT_EQ(known.constant(shape), std::nullopt);
  const Value six = take(shape, 0, integer(graph, I32, 1));
  EXPECT_EQ(known.constant(convert(six, F32) / 4), Tensor::from_doubles(F32, {}, {1.5}));
}

TEST(KnownValues, RecognisesDivisionThatRoundsDown) {
  Graph graph;
  KnownValues known;
  const Value a = size_value(graph, n - 5);
  const Value b = integer(graph, I64, 3);
  const Value quotient = a / b;
  const Value remainder = a % b;
  const Value is_inexact = not_equal(remainder, 0);
  EXPECT_EQ(known.sizes(select(not_equal(sign(a), sign(b)) & is_inexact, quotient - 1, quotient)),
            Shape{floor_div(n - 5, 3)});
  EXPECT_EQ(known.sizes(select((remainder < 0) & is_inexact, remainder + b, remainder)),
            Shape{floor_mod(n - 5, 3)});
  EXPECT_NE(known.sizes(select(is_inexact, quotient - 1, quotient)), Shape{floor_div(n - 5, 3)});
}

TEST(KnownValues, AssumesNothingWhenFolding) {
  Graph graph;
  KnownValues shapes;
  KnownValues folding(KnownValues::Purpose::Folding);
  const Value stored = weight(graph, "w", Tensor::from_integers(I64, {}, {3}));
  const Value tripled = size_value(graph, n, I32) * 3;
  EXPECT_EQ(shapes.sizes(stored), Shape{3});
  EXPECT_EQ(shapes.sizes(tripled), Shape{3 * n});
  EXPECT_EQ(shapes.sizes(size_value(graph, n, I8)), std::nullopt);
  EXPECT_EQ(folding.sizes(stored), std::nullopt);
  EXPECT_EQ(folding.sizes(tripled), std::nullopt);
}

TEST(KnownValues, NamesTheInputThatIsInTheWayOfAnyLongChain) {
  Function function;
  const Value x = function.add_input("x", {F32, {n}});
  Value unknown = function.add_input("count", {I64, {}});
  Value total = size_value(*function.graph, x.extent(0));
  for (int i = 0; i < 50'000; ++i) {
    unknown = unknown + total;
    total = total + 1;
  }
  KnownValues known;
  EXPECT_EQ(known.sizes(total), Shape{n + 50'000});
  EXPECT_EQ(known.sizes(unknown), std::nullopt);
  EXPECT_EQ(known.deciding_input(function, unknown), "count");
}

Value random_step(std::mt19937& random, Value a, Value b) {
  using enum BinaryOp;
  const std::vector<BinaryOp> ops{Add, Subtract, Multiply, Divide, Divide, Remainder, Max, Min, And};
  const ElementType narrow = std::vector{I8, U8, I32, U64, Bool}[random() % 5];
  switch (random() % 8) {
    case 0: return convert(convert(a, narrow), I64);
    case 1:
      return select(compare(static_cast<CompareOp>(random() % 6), a, b), a,
                    b - static_cast<int>(random() % 2));
    case 2: return unary(static_cast<UnaryOp>(random() % 4), a);
    default: return binary(ops[random() % ops.size()], a, b);
  }
}

TEST(KnownValues, AgreesWithTheInterpreterOnRandomArithmetic) {
  int answers = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Function function;
    function.add_input("x", {Bool, {n}});
    Graph& graph = *function.graph;
    Values values{size_value(graph, n), size_value(graph, n - 4),
                  integer(graph, I64, static_cast<int>(random() % 9) - 3)};
    for (int step = 0; step < 6; ++step) {
      const Value first = values[random() % values.size()];
      values.push_back(random_step(random, first, values[random() % values.size()]));
      function.add_output("y", values.back());
    }
    KnownValues known(KnownValues::Purpose::Folding);
    for (const int64_t size : {0, 1, 3, 4, 5, 300}) {
      const std::vector<Tensor> want = run(function, {Tensor(Bool, {size})});
      for (size_t i = 0; i < want.size(); ++i) {
        const auto got = known.sizes(function.body().results[i]);
        if (!got) continue;
        ASSERT_EQ(substitute(*got, {{"n", size}})[0].constant(), want[i].integer_at(0)) << "seed " << seed;
        ++answers;
      }
    }
  }
  EXPECT_GT(answers, 5000);
}

}  // namespace
}  // namespace ferrule::interpreter
