// Inputs that become separate weights or state must give what the interpreter gives for them as inputs.
#include <gtest/gtest.h>

#include "derive/regions.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "ir/rewriter.hpp"
#include "optimize/optimize.hpp"
#include "run/invoke.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using Tensors = std::vector<Tensor>;

class WeightBinder : ir::Rewriter {
 public:
  ir::Function bind(const ir::Function& function, const std::vector<NamedTensor>& weights) {
    ir::Function result{.output_names = function.output_names};
    set_graph(*result.graph);
    const ir::Values inputs = map_each(signature_of(function).inputs, [&](const ir::Port& input) {
      const auto found = std::ranges::find(weights, input.name, &NamedTensor::name);
      return found == weights.end() ? result.add_input(input.name, input.type)
                                    : weight(graph(), found->name, found->value);
    });
    graph().set_results(inline_region(function.body(), inputs));
    return result;
  }
};

Model compile_with(const ir::Function& function, const ir::Residents& residents, const std::string& target) {
  driver::Program program{{}, residents};
  program.functions.push_back(WeightBinder().bind(optimize::embed_weights(function), residents.weights));
  CompileOptions options;
  (target_named(target).gpu ? options.device : options.target) = target;
  return driver::load_library(driver::build_library(std::move(program), {options}));
}

Tensors call_once(const Model& model, const Tensors& inputs) {
  run::Invocation invocation = run::prepare(model, inputs);
  invocation.call();
  return map_each(invocation.results(), std::mem_fn(&NamedTensor::value));
}

/// Compiles with other values than it runs with, so that none of those can have been folded in.
void check_with_weights(const ir::Function& function, const std::vector<int>& chosen, uint32_t seed,
                        const std::string& target) {
  const Tensors first = random_inputs(function, seed + 1);
  const Tensors inputs = random_inputs(function, seed);
  ir::Residents residents;
  std::vector<Input> arrays;
  for (const int i : chosen) {
    residents.weights.push_back({function.input_names[i], first[i]});
    arrays.emplace_back(static_cast<ferrule_type>(inputs[i].type()), inputs[i].data(), inputs[i].dims());
  }
  Model model = compile_with(function, residents, target);
  model.set_weights(model.make_weights(arrays));
  const Tensors passed = pick(inputs, ir::other_axes(static_cast<int>(inputs.size()), chosen));
  ASSERT_TRUE(are_close(call_once(model, passed), interpreter::run(function, inputs))) << to_string(function);
}

TEST(SeparateWeights, AgreeWithTheInterpreterOnRandomPrograms) {
  const std::vector<std::string> targets = runnable_targets();
  int checked = 0;
  for (const uint32_t seed : test_seeds(80)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    std::vector<int> chosen =
        derive::positions_where(function.body().parameters, [](ir::Value x) { return is_static(x.shape()); });
    if (seed % 2 == 0 && chosen.size() > 1) chosen.erase(chosen.begin());
    if (chosen.empty()) continue;
    ASSERT_NO_FATAL_FAILURE(check_with_weights(function, chosen, seed, targets[seed % targets.size()]));
    ++checked;
  }
  EXPECT_GT(checked, 20);
}

TEST(SeparateWeights, ArePackedForProductsOfAnyWidthAndType) {
  using enum ElementType;
  const std::vector<std::string> targets = runnable_targets();
  uint32_t seed = 0;
  for (const ElementType type : {F32, F64, BF16, I8}) {
    for (const int64_t width : {1, 3, 16, 37, 130}) {
      SCOPED_TRACE(++seed);
      const int64_t depth = 5 + 7 * (seed % 6);
      const bool is_transposed = seed % 3 == 0;
      ir::Function function;
      const ir::Value x = function.add_input("x", {type, {2, ir::Size::variable("n"), depth}});
      const ir::Value w = function.add_input(
          "w", {type, is_transposed ? ir::Shape{2, width, depth} : ir::Shape{2, depth, width}});
      function.add_output("y", dot(x, w, {{2}, {is_transposed ? 2 : 1}, {0}, {0}}));
      ASSERT_NO_FATAL_FAILURE(check_with_weights(function, {1}, seed, targets[seed % targets.size()]));
    }
  }
}

TEST(State, AgreesWithTheInterpreterOnRandomPrograms) {
  const std::vector<std::string> targets = runnable_targets();
  int checked = 0;
  for (const uint32_t seed : test_seeds(150)) {
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    const ir::Signature signature = signature_of(function);
    const Tensors inputs = random_inputs(function, seed);
    ir::Residents residents;
    std::vector<int> kept_inputs;
    std::vector<int> kept_outputs;
    for (int i = 0; i < inputs.size(); ++i) {
      for (int k = 0; k < signature.outputs.size() && !contains(kept_inputs, i); ++k) {
        const auto& [name, type] = signature.inputs[i];
        if (contains(kept_outputs, k) || !is_static(type.shape) || signature.outputs[k].type != type)
          continue;
        residents.state.push_back({name, inputs[i]});
        residents.links.push_back({"main", name, signature.outputs[k].name});
        kept_inputs.push_back(i);
        kept_outputs.push_back(k);
      }
    }
    if (kept_inputs.empty()) continue;
    const Model model = compile_with(function, residents, targets[seed % targets.size()]);
    Tensors got =
        call_once(model, pick(inputs, ir::other_axes(static_cast<int>(inputs.size()), kept_inputs)));
    for (size_t i = 0; i < model.state().size(); ++i) {
      const Output array = model.state().array(i);
      got.push_back(Tensor::from_bytes(static_cast<ElementType>(array.type), array.shape, array.data));
    }
    const Tensors want = interpreter::run(function, inputs);
    const auto order = joined(ir::other_axes(static_cast<int>(want.size()), kept_outputs), kept_outputs);
    ASSERT_TRUE(are_close(got, pick(want, order))) << to_string(function);
    ++checked;
  }
  EXPECT_GT(checked, 10);
}

}  // namespace
}  // namespace ferrule::testing
