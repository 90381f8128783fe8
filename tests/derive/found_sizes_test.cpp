// Random programs on the rows that a mask keeps. Each is built twice: with a count that a call finds, and
// with the positions as constants. The second has no padding, so its values and derivatives are the right
// ones.
#include "library/found_sizes.hpp"

#include "derive/properties.hpp"
#include "helpers/compiled.hpp"
#include "import/pad_found_sizes.hpp"
#include "library/activations.hpp"
#include "library/indexing.hpp"
#include "library/slopes.hpp"
#include "library/statistics.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using enum ElementType;

constexpr int64_t kRows = 7;
constexpr int64_t kWidth = 3;

/// From positive rows, [count, kWidth], and a positive square matrix to positive rows. Most are not finite at
/// the zeros and negative numbers that padding may hold.
const std::vector<std::function<Value(Value, Value)>>& steps() {
  const auto zero = [](Value like) { return scalar(like.graph(), F64, 0); };
  const auto first_row = [](Value w, Value x) { return broadcast_to(library::slice_at(w, 0, 0), x.shape()); };
  static const std::vector<std::function<Value(Value, Value)>> kSteps{
      [](Value x, Value) { return sqrt(x); },
      [](Value x, Value) { return 1 / x; },
      [](Value x, Value) { return library::relu(log(x)) + 1; },
      [](Value x, Value) { return x * library::with_no_slope(x); },
      [](Value x, Value) { return library::softmax(log(x), {1}); },
      [](Value x, Value) { return library::softmax(log(x), {0}); },
      [](Value x, Value w) { return matmul(x, w); },
      [=](Value x, Value w) { return pow(x, first_row(w, x)); },
      [](Value x, Value) { return cumulative(BinaryOp::Add, x, 0); },
      [](Value x, Value) { return cumulative(BinaryOp::Add, x, 0, true); },
      [](Value x, Value) { return reverse(x, {0}); },
      [](Value x, Value) { return x / broadcast(sum(x, {0}), x.shape(), {1}); },
      [](Value x, Value) { return matmul(x, dot(x, x, {{0}, {0}})); },
      [](Value x, Value) { return matmul(sqrt(dot(x, x, {{1}, {1}})), x); },
      [](Value x, Value w) { return concat({x, w, sqrt(x)}, 0); },
      [](Value x, Value) { return library::slice_between(x, 0, 1, INT64_MAX, 1); },
      [](Value x, Value) { return reshape(transpose(x, {1, 0}), x.shape()); },
      [=](Value x, Value) { return pad(x, zero(x), {x.extent(0), 0}, {1, 0}) + 0.5; },
      [=](Value x, Value) { return sum(windows(pad(x, zero(x), {1, 0}, {1, 0}), {0}, {3}, {1}, {1}), {2}); },
      [](Value x, Value) {
        return repeat(x.graph(), 2, {x}, [](Value, const Values& s) { return Values{sqrt(s[0]) + s[0]}; })[0];
      },
      [=](Value x, Value w) {
        const auto add_row = [&](Value i, const Values& s) { return Values{s[0] + sqrt(take(x, 0, i))}; };
        return x * broadcast_to(repeat(x.graph(), x.extent(0), {library::slice_at(w, 0, 1)}, add_row)[0],
                                x.shape());
      },
  };
  return kSteps;
}

ir::Function program(uint32_t seed, const std::function<Value(Value)>& positions_of) {
  std::mt19937 engine(seed);
  ir::Function function;
  const Value all = function.add_input("x", {F64, {kRows, kWidth}});
  const Value w = function.add_input("w", {F64, {kWidth, kWidth}});
  const Value positions = positions_of(library::slice_at(all, 1, 0) > 0);
  Value x = take(all, 0, positions);
  for (uint32_t count = 1 + engine() % 4; count > 0; --count) x = steps()[engine() % steps().size()](x, w);
  function.add_output("total", sum(log(x), {0}));
  const Value first = library::with_length(x, 0, positions.extent(0));
  function.add_output("placed", library::put_points(all, {positions}, first, BinaryOp::Add));
  return function;
}

TEST(RandomFoundSizes, HaveTheDerivativesOfFixedOnes) {
  for (const uint32_t seed : test_seeds(60)) {
    SCOPED_TRACE(seed);
    std::mt19937 engine(seed);
    Tensors inputs{Tensor(F64, {kRows, kWidth}), Tensor(F64, {kWidth, kWidth})};
    for (Tensor& input : inputs) {
      for (int64_t i = 0; i < input.count(); ++i) input.set_double(i, 0.5 + engine() % 100 / 100.0);
    }
    Dims kept;
    for (int64_t row = 0; row < kRows; ++row) {
      if (row == 3 || row == 5 || (row > 0 && engine() % 2 == 0)) {
        kept.push_back(row);
        continue;
      }
      for (int64_t k = 0; k < kWidth; ++k)
        inputs[0].set_double(row * kWidth + k, -static_cast<double>(engine() % 2));
    }
    const ir::Function found = import::pad_found_sizes(program(seed, library::true_positions), true);
    const ir::Function fixed = program(seed, [&](Value mask) {
      return constant(mask.graph(), Tensor::from_integers(I64, {std::ssize(kept)}, kept));
    });
    verify(found);
    const Tensors weights = random_like(interpreter::run(fixed, inputs), engine);
    const Tensors tangents = random_like(inputs, engine);
    using enum derive::Kind;
    for (const auto& [kind, more] :
         {std::pair{Jvp, tangents}, {Vjp, weights}, {Hvp, joined(weights, tangents)}}) {
      const Tensors arguments = joined(inputs, more);
      const Tensors want = interpreter::run(derive::derivative(fixed, kind, {fixed.input_names}), arguments);
      ir::Function derived = derive::derivative(found, kind, {found.input_names});
      derived.name = "main";
      const Tensors got = kind == Vjp && seed % 4 == 0 ? run_compiled(derived, arguments)
                                                       : interpreter::run(derived, arguments);
      EXPECT_TRUE(are_close(subrange(got, 0, want.size()), want, 1e-9)) << static_cast<int>(kind);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
