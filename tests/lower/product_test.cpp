// Products at the sizes where tiles, columns, packing and row tiles change form, which random programs are
// too small for.
#include <gtest/gtest.h>

#include <random>

#include "driver/compile.hpp"
#include "helpers/agreement.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

/// Small multiples of 1/8, so that sums are exact in any order.
Tensor eighths(std::mt19937& random, ElementType type, const Dims& dims) {
  Tensor tensor(type, dims);
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set_double(i, (static_cast<double>(random() % 17) - 8) / (is_float(type) ? 8 : 1));
  return tensor;
}

TEST(Products, AgreeWithTheInterpreterInEveryForm) {
  const Dims extents{1, 2, 3, 5, 8, 13, 16, 17, 31, 49, 64, 70, 133, 160};
  const std::vector types{ElementType::F32, ElementType::F32,  ElementType::F64,
                          ElementType::I32, ElementType::BF16, ElementType::I8};
  const std::vector<std::string> targets = runnable_targets();
  for (uint32_t seed = 0; seed < 160; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto chance = [&](unsigned in) { return random() % in == 0; };
    const ElementType type = types[random() % types.size()];
    const int batched = chance(4) ? 1 : 0;
    const int64_t weighted = random() % 3;  // Which operand is a weight; 2 for neither.
    SizeBindings values;
    const auto extent = [&](const char* name, bool may_vary) -> Size {
      values[name] = extents[random() % extents.size()];
      return may_vary && chance(2) ? Size::variable(name) : values[name];
    };
    const Size m = extent("m", weighted != 0);
    const Size k = extent("k", weighted == 2);
    const Size n = extent("n", weighted != 1);
    ir::Function function;
    std::vector<Tensor> inputs;
    const auto operand = [&](int position, const Size& rows, const Size& columns) {
      const bool transposed = chance(2);
      const Shape shape = joined(Shape(batched, 3), transposed ? Shape{columns, rows} : Shape{rows, columns});
      const Tensor tensor = eighths(random, type, to_dims(substitute(shape, values)));
      if (position != weighted) inputs.push_back(tensor);
      const Value x = position == weighted ? weight(*function.graph, "w", tensor)
                                           : function.add_input("x", {type, shape});
      return transposed ? move_axis(x, batched, batched + 1) : x;
    };
    const Value left = operand(0, m, k);
    const Value product = matmul(left, operand(1, k, n));
    function.add_output("y", is_float(type) && chance(2) ? tanh(product) : product + 1);
    expect_agreement(function, {inputs}, targets[seed % targets.size()]);
  }
}

/// Layers with a skip connection and a normalisation, whose input and output have one shape.
ir::Function network(const Size& batch) {
  std::mt19937 random(1);
  ir::Function function;
  const Value x = function.add_input("x", {ElementType::F32, {batch, 10}});
  const auto layer = [&](Value input, int64_t width) {
    const Value w =
        weight(*function.graph, "w", eighths(random, ElementType::F32, {input.extent(1).constant(), width}));
    const Value product = matmul(input, w) * 0.25;
    return tanh(product +
                broadcast_to(weight(*function.graph, "b", eighths(random, ElementType::F32, {width})),
                             product.shape()));
  };
  const Value first = layer(x, 133);
  Value hidden = layer(layer(first, 133), 133) + first;
  hidden = hidden - broadcast(sum(hidden, {1}) / 133, hidden.shape(), {0});
  function.add_output("y", layer(hidden, 10) + x);
  function.add_output("total", sum(hidden, {0}) / 100);
  return function;
}

TEST(Products, ChainThroughRowTilesAtEveryBatchSize) {
  std::mt19937 random(2);
  const auto batch_of = [&](int64_t rows) {
    return std::vector{eighths(random, ElementType::F32, {rows, 10})};
  };
  for (const std::string& target : runnable_targets()) {
    expect_agreement(network(Size::variable("b")),
                     map_each(Dims{0, 1, 2, 3, 4, 7, 8, 15, 47, 48, 49, 101}, batch_of), target);
    for (const int64_t rows : {1, 96, 101}) expect_agreement(network(rows), {batch_of(rows)}, target);
  }
}

TEST(Products, AddPaddedValuesOfAWiderType) {
  std::mt19937 random(5);
  for (const std::string& target : runnable_targets()) {
    // Whole registers of the wider type, and parts of them, lie in the padding.
    for (const auto& [low, high] : {std::pair{0, 4}, {4, 0}, {5, 1}, {0, 8}, {8, 3}}) {
      for (const ElementType wide : {ElementType::F64, ElementType::I64}) {
        const std::vector inputs{eighths(random, ElementType::F32, {40, 32}),
                                 eighths(random, wide, {38, 16 - low - high})};
        ir::Function function;
        const Value x = function.add_input("x", {ElementType::F32, {40, 32}});
        const Value z = function.add_input("z", {wide, {38, 16 - low - high}});
        const Value w = weight(x.graph(), "w", eighths(random, ElementType::F32, {32, 16}));
        const Value padded = pad(z, constant(x.graph(), Tensor(wide, {})), {1, low}, {1, high});
        function.add_output("y", matmul(x, w) + convert(padded, ElementType::F32));
        expect_agreement(function, {inputs}, target);
      }
    }
  }
}

TEST(Products, EqualLayersShareTheirCodeAndRowsTheirWorkspace) {
  const auto build = [](int depth, int64_t width, const std::string& target) {
    std::mt19937 random(3);
    std::vector<ir::Function> functions(1);
    Value x = functions[0].add_input("x", {ElementType::F32, {Size::variable("b"), 24}});
    for (int i = 0; i < depth; ++i)
      x = tanh(matmul(
          x, weight(x.graph(), "w", eighths(random, ElementType::F32, {x.extent(1).constant(), width}))));
    functions[0].add_output("y", x);
    return driver::build_library(std::move(functions), {.target = target});
  };
  // The weights stay within half of each target's second-level cache. Beyond that, tiles take more rows.
  for (const auto& [target, width] : {std::pair{"x86-64-v4", 64}, {"x86-64-v3", 48}, {"aarch64", 64}}) {
    SCOPED_TRACE(target);
    const backend::Library shallow = build(4, width, target);
    const backend::Library deep = build(12, width, target);
    EXPECT_LT(deep.object.size(), shallow.object.size() + 1000);
    EXPECT_TRUE(deep.functions[0].workspace_bytes.is_constant());
    EXPECT_EQ(deep.functions[0].workspace_bytes, shallow.functions[0].workspace_bytes);
  }
}

}  // namespace
}  // namespace ferrule::testing
