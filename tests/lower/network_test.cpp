// Seeded networks and stencils on a CPU with tiny caches, where blocking, row tiles, layouts and threads all
// come into play at sizes that the interpreter can check.
#include <gtest/gtest.h>

#include <random>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "library/convolution.hpp"
#include "library/spectra.hpp"
#include "library/statistics.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

class RandomNetwork {
 public:
  explicit RandomNetwork(uint32_t seed)
      : random_(seed), type_(seed % 5 == 4 ? ElementType::F64 : ElementType::F32) {}

  void convolutions() {
    const Shape shape{varying("b", {1, 2, 5}), one_of({1, 3, 8, 20}), varying("h", {7, 9, 14}),
                      one_of({6, 13, 17})};
    Value x = input(shape);
    for (int64_t layer = one_of({2, 3}); layer > 0; --layer) {
      const int64_t features = x.extent(1).constant();
      const int64_t groups = one_of({1, 1, 1, features, features % 2 == 0 ? 2 : 1});
      const int64_t window = one_of({1, 3, 3});
      const int64_t outputs = chance(2) ? features : groups * one_of({1, 2, groups > 2 ? 1 : 18});
      const auto axes = library::ConvolutionAxes::features_first(4);
      const library::Convolution form{
          axes, axes, axes,  Dims(2, one_of({1, 1, 2})), Shape(2, window / 2), Shape(2, window / 2),
          {},   {},   groups};
      Value y = library::convolution(x, operand({outputs, features / groups, window, window}), form);
      y = y * 0.3 + broadcast(operand({outputs}), y.shape(), {1});
      if (y.shape() == x.shape()) y = y + x;
      x = chance(2) ? maximum(y, 0) : tanh(y);
      if (chance(4)) x = concat({x, tanh(x)}, 1);
      if (chance(4)) function_.add_output("side", x);
    }
    if (chance(2)) x = reduce(BinaryOp::Max, windows(x, {3}, {1}, {2}, {1}), {4});
    function_.add_output("y", chance(2) ? x : library::mean(x, {2, 3}));
  }

  void attention() {
    const Size batch = varying("b", {1, 2, 3});
    const Size length = varying("t", {1, 7, 33, 100});
    const int64_t heads = one_of({1, 2, 3});
    const int64_t depth = one_of({4, 16, 20});
    const Value x = input({batch, length, heads * depth});
    const Value normal = library::standardize(x, {2}, 1e-3).value;
    const auto project = [&] {
      return transpose(reshape(dense(normal, heads * depth), {batch, length, heads, depth}), {0, 2, 1, 3});
    };
    const Value queries = project();
    const Value weights = library::softmax(matmul(queries, transpose(project(), {0, 1, 3, 2})) * 0.5, {3});
    const Value mixed = chance(2)
                            ? transpose(matmul(weights, project()), {0, 2, 1, 3})
                            : transpose(dot(project(), weights, {{2}, {3}, {0, 1}, {0, 1}}), {0, 3, 1, 2});
    const Value y = x + dense(reshape(mixed, x.shape()), heads * depth);
    const Value hidden =
        tanh(dense(y - broadcast(library::mean(y, {2}), y.shape(), {0, 1}), one_of({17, 70, 150})));
    function_.add_output("y", y + dense(hidden, heads * depth));
    function_.add_output("spread", library::mean(y * y, {2}) - library::mean(y, {2}));
  }

  void long_product() {
    const Size rows = varying("m", {1, 2, 5, 23, 50});
    const Size terms = varying("k", {37, 130, 301});
    const Size columns = varying("n", {5, 17, 40, 133});
    const Value left = input({rows, terms});
    const auto right = [&](const Shape& shape) { return is_static(shape) ? operand(shape) : input(shape); };
    const Value y =
        matmul(left, chance(2) ? right({terms, columns}) : transpose(right({columns, terms}), {1, 0})) * 0.1;
    function_.add_output("y", chance(3) ? transpose(y, {1, 0}) : tanh(y));
    function_.add_output("turned", transpose(left, {1, 0}) + 1);
  }

  void stencil() {
    const Shape shape{one_of({12, 33}), chance(3) ? varying("w", {90, 131}) : one_of({90, 128, 131})};
    const Shape inner{shape[0] - 2, shape[1] - 2};
    const Value start = input(shape);
    const auto combine = chance(2) ? std::optional(BinaryOp::Add) : std::nullopt;
    const auto turn = [&](Value index, const Values& state) {
      const auto at = [&](int64_t i, int64_t j) { return slice(state[0], {i, j}, inner); };
      const Value one = integer(start.graph(), ElementType::I32, 1);
      const Value change = (at(0, 1) + at(2, 1) + at(1, 0) - at(1, 2)) / (convert(index, type_) + 3);
      return Values{scatter(state[0], {0, 1}, {one, one}, change, combine, OutOfRange::Drop)};
    };
    function_.add_output("y", repeat(start.graph(), one_of({2, 3, 6}), {start}, turn)[0]);
  }

  /// Depthwise layers, and the normalisation of groups of channels in the forms that exporters give it.
  void grouped_layers() {
    const int64_t channels = one_of({3, 12, 24, 40});
    Value x = input({varying("b", {1, 2}), channels, varying("h", {5, 9}), one_of({7, 10, 19})});
    const auto axes = library::ConvolutionAxes::features_first(4);
    if (chance(2)) x = library::convolution(x, operand({channels, channels, 1, 1}), {axes, axes, axes}) * 0.3;
    const int64_t window = one_of({3, 3, 5});
    const library::Convolution form{axes,
                                    axes,
                                    axes,
                                    Dims(2, one_of({1, 1, 2})),
                                    Shape(2, window / 2),
                                    Shape(2, one_of({1, 2})),
                                    {},
                                    Dims(2, one_of({1, 1, 2})),
                                    channels};
    x = library::convolution(x, operand({channels * one_of({1, 1, 2}), 1, window, window}), form);
    const Shape shape = x.shape();
    const int64_t groups = channels % 4 == 0 ? 4 : 3;
    const Shape within = joined({floor_div(shape[1], groups)}, subrange(shape, 2));
    const Value grouped =
        reshape(x, joined({shape[0], groups}, chance(2) ? within : Shape{element_count(within)}));
    function_.add_output(
        "y", tanh(reshape(library::standardize(grouped, axis_range(2, grouped.rank()), 1).value, shape)));
  }

  /// A batch of small problems, with a loop, a table and a matrix that they share.
  void small_problems() {
    const Size count = varying("b", {33, 64, 100});
    const int64_t order = one_of({2, 3, 6, 9});
    const Value a = input({count, order, order}) * 0.3;
    const Value turn = operand({order, order});
    const Value picks = constant(a.graph(), Tensor::from_integers(ElementType::I32, {4}, {1, 0, 1, 1}));
    const Value last = repeat(a.graph(), 5, {input({count, order, 4})}, [&](Value, const Values& state) {
      const Value x = matmul(a, state[0]) + transpose(dot(state[0], turn, {{1}, {0}}), {0, 2, 1}) * 0.2;
      const Value length = sqrt(sum(x * x, {2}) + 1);
      const Value mixed = concat({slice_axis(x, 2, 1, 3), expand_axes(length, {2})}, 2);
      return Values{tanh(mixed - take(cumulative(BinaryOp::Add, x, 2), 2, picks))};
    })[0];
    function_.add_output("y", matmul(last, transpose(last, {0, 2, 1})));
  }

  /// What threads share although it has an order: scatters, running totals and folds.
  void ordered_work() {
    const Size rows = varying("n", {7, 50, 300});
    const int64_t width = one_of({3, 32, 70});
    const Value x = input({rows, width});
    const Value places = convert(input({rows}) * 14 + 9, ElementType::I32);
    const auto combine = chance(2) ? std::optional(BinaryOp::Add) : std::nullopt;
    function_.add_output("sums", scatter(input({20, width}), {0}, {places}, expand_axes(x, {1}), combine,
                                         chance(2) ? OutOfRange::Drop : OutOfRange::Clamp));
    function_.add_output(
        "block", scatter(input({rows + 3, width}), {0}, {convert(input({}) * 3 + 2, ElementType::I32)}, x,
                         combine, OutOfRange::Drop));
    function_.add_output("totals", cumulative(BinaryOp::Add, x, static_cast<int>(one_of({0, 1})), chance(2)));
    function_.add_output("folded",
                         fold({x}, {scalar(x.graph(), type_, 0)}, {static_cast<int>(one_of({0, 1}))},
                              [](const Values& v) { return Values{v[0] * 0.5 + v[1]}; })[0]);
    const Value a = input({rows, 7, 7});
    function_.add_output("values", library::hermitian_eigen(matmul(a, transpose(a, {0, 2, 1})))[1]);
  }

  /// On one thread and on three, which must give the same bits.
  void check(target::Target cpu) const {
    cpu.l1_bytes = 2048;
    cpu.l2_bytes = 32768;
    cpu.cost_worth_sharing = 1;
    const Model model = compile_function(function_, cpu);
    const std::vector<Tensor> got = run_guarded(model, inputs_);
    EXPECT_TRUE(are_close(got, interpreter::run(function_, inputs_))) << to_string(function_);
    EXPECT_EQ(run_aliased(model, inputs_), got);
    EXPECT_EQ(run_guarded(compile_function(function_, cpu, {.threads = 3}), inputs_), got)
        << to_string(function_);
  }

 private:
  bool chance(unsigned in) { return random_() % in == 0; }
  int64_t one_of(const Dims& choices) { return choices[random_() % choices.size()]; }

  Size varying(const char* name, const Dims& choices) {
    sizes_[name] = one_of(choices);
    return chance(2) ? Size::variable(name) : sizes_[name];
  }

  Tensor values(const Shape& shape) {
    Tensor tensor(type_, to_dims(substitute(shape, sizes_)));
    for (int64_t i = 0; i < tensor.count(); ++i)
      tensor.set_double(i, std::uniform_real_distribution(-1.0, 1.0)(random_));
    return tensor;
  }

  Value input(const Shape& shape) {
    inputs_.push_back(values(shape));
    return function_.add_input("x", {type_, shape});
  }

  Value operand(const Shape& shape) {
    return chance(5) ? input(shape) : weight(*function_.graph, "w", values(shape));
  }
  Value dense(Value x, int64_t width) { return matmul(x, operand({x.shape().back(), width})) * 0.2; }

  std::mt19937 random_;
  ElementType type_;
  ir::Function function_;
  SizeBindings sizes_;
  std::vector<Tensor> inputs_;
};

void check_networks(void (RandomNetwork::*build)(), uint32_t count) {
  const std::vector<std::string> targets = runnable_targets();
  for (const uint32_t seed : test_seeds(count)) {
    SCOPED_TRACE(seed);
    RandomNetwork network(seed);
    (network.*build)();
    network.check(target_named(targets[seed % targets.size()]));
    if (::testing::Test::HasFailure()) return;
  }
}

TEST(RandomNetworks, OfConvolutions) { check_networks(&RandomNetwork::convolutions, 24); }
TEST(RandomNetworks, OfGroupedLayers) { check_networks(&RandomNetwork::grouped_layers, 24); }
TEST(RandomNetworks, OfSmallProblems) { check_networks(&RandomNetwork::small_problems, 12); }
TEST(RandomNetworks, OfOrderedWork) { check_networks(&RandomNetwork::ordered_work, 10); }
TEST(RandomNetworks, OfAttention) { check_networks(&RandomNetwork::attention, 10); }
TEST(RandomNetworks, OfLongProducts) { check_networks(&RandomNetwork::long_product, 30); }
TEST(RandomNetworks, OfStencils) { check_networks(&RandomNetwork::stencil, 12); }

}  // namespace
}  // namespace ferrule::testing
