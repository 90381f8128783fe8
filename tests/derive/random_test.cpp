// Random programs sit on kinks, so finite differences do not apply; but the kinds must agree with each other.
#include "derive/precision.hpp"
#include "derive/properties.hpp"
#include "derive/transpose.hpp"
#include "helpers/compiled.hpp"
#include "helpers/random_program.hpp"

namespace ferrule::testing {
namespace {

int64_t element_total(const Tensors& arrays) {
  int64_t total = 0;
  for (const Tensor& array : arrays) total += array.count();
  return total;
}

TEST(RandomDerivatives, AgreeWithEachOther) {
  int checked = 0;
  for (const uint32_t seed : test_seeds(250)) {
    SCOPED_TRACE(seed);
    const ir::Function function = derive::with_precision(random_program(seed), ElementType::F64);
    ir::verify(function);
    const Tensors inputs = random_inputs(function, seed);
    const Probe probe(function, inputs, seed);
    if (!probe.has_derivatives() || element_total(inputs) > 5000) continue;
    try {
      probe.expect_adjoint();
    } catch (const derive::NotTransposable&) {
      continue;  // Some of their loops have no bound.
    }
    ++checked;
    ir::Function vjp = probe.derivative(derive::Kind::Vjp);
    vjp.name = "main";
    const Tensors arguments = probe.inputs_of(derive::Kind::Vjp);
    const Tensors want = interpreter::run(vjp, arguments);
    if (seed % 4 == 0) expect_close(run_compiled(vjp, arguments), want);
    if (element_total(inputs) * element_total(want) > 20000) continue;
    probe.expect_jacobian();
    probe.expect_hessian();
  }
  EXPECT_GT(checked, test_seeds(250).size() / 3);
}

/// `whole` is a Jacobian, and `blocks` claims to be all of it that is not zero.
void expect_block_diagonal(const Tensor& whole, const Tensor& blocks, const Tensor& input) {
  const int64_t rows = input.dims()[0];
  for (int64_t i = 0; i < whole.count(); ++i) {
    const int64_t width = input.count() / rows;
    const bool is_inside = i / (whole.count() / rows) == i % input.count() / width;
    const double want = is_inside ? blocks.double_at(i / input.count() * width + i % width) : 0;
    ASSERT_NEAR(whole.double_at(i), want, 1e-9);
  }
}

TEST(RandomRows, AreIndependentWhereThatIsProved) {
  int proved = 0;
  for (const uint32_t seed : test_seeds(250)) {
    SCOPED_TRACE(seed);
    ir::Function function = derive::with_precision(random_program(seed), ElementType::F64);
    const Tensors inputs = random_inputs(function, seed);
    const Tensors results = interpreter::run(function, inputs);
    const ir::Values outputs = function.body().results;
    function.output_names = {"y"};
    for (const int output : inexact_in(results)) {
      function.graph->set_results({outputs[output]});
      for (const int input : inexact_in(inputs)) {
        if (inputs[input].count() * results[output].count() > 20000) continue;
        const derive::Request request{{function.input_names[input]}};
        std::optional<ir::Function> by_rows;
        try {
          by_rows = derive::derivative(function, derive::Kind::BatchJacobian, request);
        } catch (const Error&) {
          continue;
        }
        ++proved;
        const ir::Function whole = derive::derivative(function, derive::Kind::Jacobian, request);
        expect_block_diagonal(interpreter::run(whole, inputs)[1], interpreter::run(*by_rows, inputs)[1],
                              inputs[input]);
      }
    }
  }
  EXPECT_GT(proved, test_seeds(250).size() / 10);
}

TEST(RandomBatches, EqualSingleCalls) {
  for (const uint32_t seed : test_seeds(250)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    std::vector<Tensors> members(3, random_inputs(function, seed));
    std::mt19937 engine(seed);
    std::vector<int> positions =
        derive::positions_where(members[0], [&](const Tensor&) { return engine() % 3 != 0; });
    if (positions.empty()) positions = {0};
    // Other members draw from the same elements, so they are valid inputs too.
    for (Tensors& member : members) {
      for (const int i : positions) {
        const Tensor source = std::exchange(member[i], Tensor(member[i].type(), member[i].dims()));
        const int width = byte_width(source.type());
        for (int64_t k = 0; k < source.count(); ++k)
          std::memcpy(member[i].mutable_data() + k * width, source.data() + engine() % source.count() * width,
                      width);
      }
    }
    expect_batch(function, positions, members);
  }
}

}  // namespace
}  // namespace ferrule::testing
