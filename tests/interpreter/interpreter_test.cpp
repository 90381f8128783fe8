// The rules of ir/ops.hpp and ir/scalar_ops.hpp at their edges, with values worked out from those texts.
#include "interpreter/interpreter.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/files.hpp"
#include "ir/builder.hpp"

namespace ferrule::interpreter {
namespace {

using namespace ir;
using enum ElementType;
using ferrule::testing::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

class Interpreter : public ::testing::Test {
 protected:
  Value ints(ElementType type, const std::vector<int64_t>& values) {
    return constant(graph(), Tensor::from_integers(type, {std::ssize(values)}, values));
  }
  Value floats(ElementType type, const std::vector<double>& values) {
    return constant(graph(), Tensor::from_doubles(type, {std::ssize(values)}, values));
  }
  Tensor value_of(Value x, const std::vector<Tensor>& inputs = {}) {
    function_.output_names = {"y"};
    graph().set_results({x});
    return run(function_, inputs)[0];
  }
  std::vector<double> of(Value x) { return value_of(x).doubles(); }
  Graph& graph() const { return *function_.graph; }

  Function function_;
};

TEST_F(Interpreter, IntegersWrapAndNeverTrap) {
  const Value a = ints(I8, {-128, -7, 7, 100});
  const Value b = ints(I8, {-1, 2, 0, 100});
  EXPECT_THAT(of(a / b), ElementsAre(-128, -3, -1, 1));
  EXPECT_THAT(of(a % b), ElementsAre(0, -1, 7, 0));
  EXPECT_THAT(of(a + b), ElementsAre(127, -5, 7, -56));
  EXPECT_THAT(of(abs(a)), ElementsAre(-128, 7, 7, 100));
  EXPECT_THAT(of(a >> b), ElementsAre(-1, -2, 7, 0));
  EXPECT_THAT(of(binary(BinaryOp::ShiftRightLogical, a, b)), ElementsAre(0, 62, 7, 0));
  EXPECT_THAT(of(unary(UnaryOp::LeadingZeros, b)), ElementsAre(0, 6, 8, 1));
  EXPECT_THAT(of(pow(ints(I32, {2, -1, -1, 3}), ints(I32, {-1, -3, -2, 4}))), ElementsAre(0, -1, 1, 81));
  EXPECT_THAT(of(ints(U64, {-1}) > ints(U64, {1})), ElementsAre(1));
}

TEST_F(Interpreter, FloatsKeepNanAndSignedZeros) {
  EXPECT_THAT(of(maximum(floats(F32, {NAN, 1}), floats(F32, {1, NAN}))), ElementsAre(IsNan(), IsNan()));
  const Value zeros = floats(F32, {-0.0, 0.0});
  EXPECT_THAT(of(1 / maximum(zeros, -zeros)), ElementsAre(INFINITY, INFINITY));
  EXPECT_THAT(of(1 / minimum(zeros, -zeros)), ElementsAre(-INFINITY, -INFINITY));
  EXPECT_THAT(of(1 / sum(floats(F32, {-0.0}), {0})), ElementsAre(INFINITY));
  EXPECT_THAT(of(convert(floats(F32, {NAN, -1e9, 300, -2.9}), I8)), ElementsAre(0, -128, 127, -2));
}

TEST_F(Interpreter, HalvesRoundAfterEachOpButOnceInAReduction) {
  EXPECT_THAT(of(floats(F16, {2048}) + 1 + 1), ElementsAre(2048));
  EXPECT_THAT(of(sum(floats(F16, {2048, 1, 1}), {0})), ElementsAre(2050));
}

TEST_F(Interpreter, ComplexFunctionsAreAccurateNearZero) {
  const Value z = binary(BinaryOp::Complex, floats(F64, {1e-20}), floats(F64, {2e-20}));
  EXPECT_EQ(value_of(expm1(z)).complex_at(0), std::complex(1e-20, 2e-20));
  EXPECT_EQ(value_of(log1p(z)).complex_at(0), std::complex(1e-20, 2e-20));
}

TEST_F(Interpreter, ViewsMoveElements) {
  const Value x = ints(I32, {1, 2, 3, 4, 5});
  EXPECT_THAT(of(pad(x, integer(graph(), I32, 9), {-3}, {1}, {1})), ElementsAre(9, 3, 9, 4, 9, 5, 9));
  EXPECT_THAT(of(slice(x, {4}, {3}, {-2})), ElementsAre(5, 3, 1));
  EXPECT_THAT(of(windows(x, {0}, {2}, {2}, {2})), ElementsAre(1, 3, 3, 5));
  EXPECT_THAT(of(cumulative(BinaryOp::Add, x, 0, true)), ElementsAre(15, 14, 12, 9, 5));
}

TEST_F(Interpreter, WindowsOutOfRangeAreMovedOrDropped) {
  const Value x = ints(I32, {1, 2, 3, 4});
  const Value starts = ints(I32, {-5, 1, 3});
  const Value updates = reshape(ints(I32, {10, 20, 30, 40, 50, 60}), {3, 2});
  EXPECT_THAT(of(gather(x, {0}, {starts}, {2})), ElementsAre(1, 2, 2, 3, 3, 4));
  EXPECT_THAT(of(take(x, 0, ints(U64, {-1}))), ElementsAre(4));
  EXPECT_THAT(of(scatter(x, {0}, {starts}, updates, std::nullopt, OutOfRange::Clamp)),
              ElementsAre(10, 30, 50, 60));
  EXPECT_THAT(of(scatter(x, {0}, {starts}, updates, BinaryOp::Add, OutOfRange::Drop)),
              ElementsAre(1, 32, 43, 4));
  EXPECT_THAT(of(x), ElementsAre(1, 2, 3, 4));
}

TEST_F(Interpreter, UpdatesLoopStateInPlace) {
  // With a copy on each turn this would move 400 GB.
  const Values state{full(graph(), {I32, {5'000'000}}, 0)};
  const Value filled = repeat(graph(), 20'000, state, [](Value index, const Values& s) {
    return Values{put(s[0], 0, index, convert(index, I32))};
  })[0];
  EXPECT_THAT(of(slice(filled, {19'999}, {2})), ElementsAre(19'999, 0));
}

TEST_F(Interpreter, ChecksConstraintsOnlyWhereTheyAreReached) {
  const Size n = Size::variable("n");
  const Value x = function_.add_input("x", {F32, {n}});
  const Value is_taken = function_.add_input("taken", {Bool, {}});
  require(graph(), at_least(n, 2), "n is only {0}", {n});
  const Value y = if_else(
      is_taken, [&] { return Values{x + reshape(floats(F32, {1, 2, 3}), {n})}; },
      [&] { return Values{x}; })[0];
  const auto call = [&](int64_t extent, int64_t taken) {
    return error_of([&] { value_of(y, {Tensor(F32, {extent}), Tensor::from_integers(Bool, {}, {taken})}); });
  };
  EXPECT_EQ(call(3, 1), "no error");
  EXPECT_EQ(call(4, 0), "no error");
  EXPECT_THAT(call(4, 1), HasSubstr("cannot reshape"));
  EXPECT_EQ(call(1, 0), "n is only 1");
  EXPECT_EQ(call(0, 1), "no error");
  EXPECT_THAT(error_of([&] { value_of(y, {Tensor(F64, {3}), Tensor(Bool, {})}); }),
              HasSubstr("input 'x' must be f32[n]"));
}

}  // namespace
}  // namespace ferrule::interpreter
