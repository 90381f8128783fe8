// That the passes do their work, and leave alone what they must. random_test.cpp checks that results are
// kept.
#include "optimize/optimize.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/verifier.hpp"
#include "support/error.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using namespace ferrule::testing;
using enum ElementType;
using ::testing::HasSubstr;

const Size n = Size::variable("n");

/// "exp repeat{add}": the ops in order, but for constants and their broadcasts.
std::string outline(const Region& region) {
  std::vector<std::string> names;
  for (const Node* node : region.nodes) {
    if (node->as<Constant>() || (node->as<Broadcast>() && node->operands[0].as<Constant>())) continue;
    names.emplace_back(name_of(node->op));
    for (const Region* inner : node->regions) names.back() += "{" + outline(*inner) + "}";
  }
  return fmt::to_string(fmt::join(names, " "));
}

class Optimize : public ::testing::Test {
 protected:
  Value input(const Type& type) { return function_.add_input("x", type); }
  Graph& graph() const { return *function_.graph; }

  std::string simplified(Value result) {
    function_.output_names = {"y"};
    graph().set_results({result});
    const Function after = simplify(function_);
    verify(after);
    const std::vector<Tensor> inputs = random_inputs(function_, 3);
    expect_close(interpreter::run(after, inputs), interpreter::run(function_, inputs));
    return outline(after.body());
  }

  Function function_;
};

TEST_F(Optimize, AppliesOnlyExactAlgebra) {
  const Value x = input({F32, {n}});
  const Value k = input({I32, {n}});
  EXPECT_EQ(simplified(-(-(x * 1 / 1 - 0)) + -0.0), "");
  EXPECT_EQ(simplified(x * 0 + 0), "multiply add");
  EXPECT_EQ(simplified(x / 4 / 3), "multiply divide");
  EXPECT_EQ(simplified(pow(x, 3)), "multiply multiply");
  EXPECT_EQ(simplified(k * 0 + k + 2 - 2), "");
  EXPECT_EQ(simplified(convert(convert(x, F64), F32)), "");
  EXPECT_EQ(simplified(convert(convert(x, F16), F32)), "convert convert");
  EXPECT_EQ(simplified(exp(x) + exp(x)), "exp add");
}

TEST_F(Optimize, KeepsTheEdgeCasesOfPowers) {
  const Value x = input({F64, {5}});
  for (const double exponent : {0.0, 0.5, -0.5, -1.0, -2.0, 3.0})
    function_.add_output("y", 1 / pow(x, exponent));
  const std::vector<Tensor> inputs{Tensor::from_doubles(F64, {5}, {-0.0, -INFINITY, INFINITY, NAN, -2})};
  expect_close(interpreter::run(simplify(function_), inputs), interpreter::run(function_, inputs));
}

TEST_F(Optimize, ComposesViews) {
  const Value x = input({F32, {4, 6}});
  const Value row = input({F32, {6}});
  EXPECT_EQ(simplified(transpose(transpose(reshape(reshape(x, {24}), {4, 6}), {1, 0}), {1, 0})), "");
  EXPECT_EQ(simplified(slice_axis(concat({exp(x), x}, 1), 1, 6, 6)), "");
  EXPECT_EQ(simplified(exp(broadcast_to(reshape(row, {1, 6}), {4, 6}))), "exp broadcast");
  EXPECT_EQ(simplified(matmul(x, transpose(x, {1, 0}))), "dot");
  EXPECT_EQ(simplified(gather(x, {0}, {integer(graph(), I32, 9)}, {2, 6})), "slice");
}

TEST_F(Optimize, MakesEvenlySpacedIndicesASlice) {
  const Value x = input({F32, {n}});
  const Value y = input({F32, {2, 6}});
  const auto listed = [&](const std::vector<int64_t>& indices) {
    return take(y, 1, constant(graph(), Tensor::from_integers(I32, {3}, indices)));
  };
  EXPECT_EQ(simplified(listed({5, 3, 1})), "slice");
  EXPECT_THAT(simplified(listed({2, 4, 6})), HasSubstr("gather"));
  EXPECT_THAT(simplified(listed({0, 1, 3})), HasSubstr("gather"));
  const Value odd = iota(graph(), {I32, {floor_div(n, 2)}}, 0) * 2 + 1;
  EXPECT_THAT(simplified(gather(x, {0}, {odd}, {min(n, 1)})), HasSubstr("gather"));
  EXPECT_THAT(simplified(take(x, 0, odd)), ::testing::StartsWith("slice"));
}

TEST_F(Optimize, FoldsConstantsButNeitherWeightsNorExpansions) {
  const Value table = constant(graph(), Tensor::from_doubles(F32, {3}, {1, 2, 3}));
  EXPECT_EQ(simplified(sum(exp(table), {0})), "");
  EXPECT_EQ(simplified(pad(table, scalar(graph(), F32, 0), {0}, {100'000})), "pad");
  EXPECT_EQ(simplified(exp(weight(graph(), "w", Tensor(F32, {3})))), "weight exp");
  EXPECT_EQ(outline(simplify(embed_weights(function_)).body()), "");
}

TEST_F(Optimize, CountsAScanAndStripsItToItsWork) {
  const Value xs = input({F32, {n + 1, 3}});
  const Value gain = input({F32, {3}});
  const Value length = size_value(graph(), n, I32);
  const Values start{integer(graph(), I32, 0), gain, gain, gain};
  const Values end = while_loop(
      start, [&](const Values& s) { return s[0] < length; },
      [&](const Values& s) {
        const Value index = select(s[0] < 0, s[0] + length, s[0]);
        const Value kept = s[1] * logistic(s[2]);
        return Values{s[0] + 1, kept + take(xs, 0, index), s[2], sin(s[3])};
      });
  EXPECT_EQ(simplified(end[1]), "logistic repeat{convert multiply gather reshape add}");
}

TEST_F(Optimize, LeavesALoopWhoseCounterWraps) {
  const Value end = while_loop(
      {integer(graph(), I8, 0)}, [](const Values& s) { return s[0] < 127; },
      [](const Values& s) { return Values{s[0] + 3}; })[0];
  EXPECT_EQ(simplified(end), "while{less}{add}");
}

TEST_F(Optimize, HoistsNothingThatAConstraintGuards) {
  const Value x = input({F32, {n}});
  const Value total = repeat(
      graph(), max(n - 2, 0), {scalar(graph(), F32, 0)},
      [&](Value /*index*/, const Values& s) { return Values{s[0] + sum(slice_axis(x, 0, 0, 3), {0})}; })[0];
  EXPECT_EQ(simplified(total), "repeat{slice require reduce add}");
}

TEST_F(Optimize, HandlesLongPrograms) {
  Value x = input({F32, {2, 3}});
  for (int i = 0; i < 20'000; ++i) x = reshape(reshape(x, {6}) * 1, {2, 3}) - i * 1e-9;
  EXPECT_THAT(simplified(x), HasSubstr("subtract subtract"));
}

TEST_F(Optimize, FixesSizes) {
  const Value x = input({F32, {n}});
  function_.add_output("y", x + sum(slice_axis(x, 0, 0, 3), {0}));
  EXPECT_EQ(fix_sizes(function_, {{"n", 5}}).body().results[0].shape(), Shape{5});
  EXPECT_EQ(fix_sizes(function_, {{"n", 0}}).body().results[0].shape(), Shape{0});
  EXPECT_THAT(error_of([&] { fix_sizes(function_, {{"n", 2}}); }), HasSubstr("leaves an axis of 2"));
  EXPECT_THAT(error_of([&] { fix_sizes(function_, {{"n", -1}}); }), HasSubstr("must be from 0"));
  EXPECT_THAT(error_of([&] { specialize_sizes(function_, {{"b", {1}}}); }), HasSubstr("are: n"));
}

TEST_F(Optimize, SpecializesSizesAndKeepsTheOthersWorking) {
  const Value x = input({F32, {n}});
  function_.add_output("y", x / size_value(graph(), n, F32));
  const Function after = simplify(specialize_sizes(function_, {{"n", {1, 4}}}));
  EXPECT_EQ(outline(after.body()), "size branch{}{reshape multiply reshape}{size convert broadcast divide}");
  for (const int64_t extent : {1, 3, 4}) {
    const std::vector<Tensor> inputs{Tensor::from_doubles(F32, {extent}, std::vector<double>(extent, 6))};
    expect_close(interpreter::run(after, inputs), interpreter::run(function_, inputs));
  }
}

}  // namespace
}  // namespace ferrule::optimize
