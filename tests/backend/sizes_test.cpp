// Sizes whose products pass 64 bits give a status, and never wrap or trap.
#include <gtest/gtest.h>

#include <array>

#include "helpers/compiled.hpp"
#include "helpers/files.hpp"
#include "helpers/planned.hpp"
#include "ir/builder.hpp"
#include "lower/interface/size_functions.hpp"
#include "lower/lower.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;

Shape four_sizes() {
  return {Size::variable("a"), Size::variable("b"), Size::variable("c"), Size::variable("d")};
}

/// [a,b,c,d] becomes [d,a*b*c], with a sum over the whole so that there is a workspace.
Model flattening() {
  ir::Function function;
  const Shape s = four_sizes();
  const Value x = exp(function.add_input("x", {ElementType::F32, s}));
  const Value flat = transpose(reshape(x, {s[0] * s[1] * s[2], s[3]}), {1, 0});
  function.add_output("y", flat / broadcast(sum(flat, {0}), flat.shape(), {1}));
  return compile_function(function);
}

TEST(HugeSizes, AreExactOrRefused) {
  const Model model = flattening();
  const ferrule_function_info& info = model.info();
  const Dims choices{0, 1, 3, 1 << 10, 1 << 16, 1 << 20, 1 << 21, 1 << 22, 1 << 30, FERRULE_MAX_SIZE};
  for (int n = 0; n < 10000; ++n) {
    const Dims sizes{choices[n % 10], choices[n / 10 % 10], choices[n / 100 % 10], choices[n / 1000]};
    const long double columns = static_cast<long double>(sizes[0]) * sizes[1] * sizes[2];
    const long double most = columns * std::max<int64_t>(sizes[3], 1);
    const int64_t workspace = info.workspace_bytes(sizes.data());
    ASSERT_TRUE(workspace >= 0 ? most < 0x1p61 : most > 0x1p55) << fmt::to_string(fmt::join(sizes, " "));
    if (workspace >= 0) {
      Dims dims(6);
      info.dims_from_sizes(sizes.data(), dims.data());
      ASSERT_EQ(dims[5], columns);
      continue;
    }
    std::array<float, 2> memory{};
    ferrule_context context;
    ferrule_context_init(&context, &context + 1, SIZE_MAX);
    const void* x = memory.data();
    void* y = &memory[1];
    ASSERT_EQ(info.call(&context, sizes.data(), &x, &y), FERRULE_BAD_SIZE);
  }
}

/// They run in the host's floating-point mode, where a spare lane of a vector could set off a trap.
TEST(HugeSizes, AreFoundWithoutFloats) {
  std::vector<ir::Function> functions(1);
  functions[0].add_output("y", -functions[0].add_input("x", {ElementType::F32, four_sizes()}));
  loop::Program program;
  lower::Symbols symbols(program);
  lower::add_size_functions(symbols, lower::lower(plan_of(functions[0])).entries[0], "main");
  EXPECT_EQ(program.functions.size(), 3);
  for (const loop::Function& function : program.functions) {
    EXPECT_FALSE(function.instructions.empty());
    for (const loop::Instruction& each : function.instructions) EXPECT_FALSE(is_float(each.type.element));
  }
}

TEST(HugeSizes, AreRefusedByTheLoader) {
  const Model model = flattening();
  const float x = 0;
  for (const Extents& shape : {Extents{1 << 22, 1 << 21, 1 << 21, 1}, Extents{1 << 22, 1 << 21, 1 << 21, 0},
                               Extents{1L << 32, 1, 1, 1}, Extents{INT64_MIN, -1, INT64_MAX, 1}})
    EXPECT_THAT(error_of([&] { model({{&x, shape}}); }), HasSubstr("out of range"));
}

TEST(HugeSizes, AreRefusedWhereOnlyAQuotientIsStored) {
  ir::Function function;
  const Shape s = four_sizes();
  function.add_input("x", {ElementType::F32, {s[0], s[1], s[2], 0}});
  const Value y = function.add_input("y", {ElementType::F32, {}});
  function.add_output("z", broadcast(y, {min(s[0] * s[1] * s[2], 5)}, {}));
  const Model model = compile_function(function);
  EXPECT_EQ(model.info().workspace_bytes(Dims{1 << 22, 1 << 21, 1 << 21}.data()), -1);
  EXPECT_GE(model.info().workspace_bytes(Dims{1 << 10, 1 << 21, 1 << 21}.data()), 0);
}

TEST(HugeSizes, NeverTrapInSolvingForSizes) {
  ir::Function function;
  const Shape s = four_sizes();
  const Shape shape{s[0], s[1], (s[0] + 1) * (s[1] + 1) * s[2], s[0] * s[3] + 1};
  function.add_output("y", -function.add_input("x", {ElementType::F32, shape}));
  const Model model = compile_function(function);
  const Dims choices{INT64_MIN, INT64_MIN + 1, -2, -1, 0, 1, UINT32_MAX, INT64_MAX};
  const float x = 0;
  for (int n = 0; n < 4096; ++n) {
    const Extents dims{choices[n % 8], choices[n / 8 % 8], choices[n / 64 % 8], choices[n / 512]};
    if (std::ranges::any_of(dims, [](int64_t extent) { return extent < 0 || extent > 1; }))
      ASSERT_NE(error_of([&] { model.make_outputs({{&x, dims}}); }), "no error");
  }
}

TEST(NegativeExtents, OfAnInputAreRefused) {
  ir::Function function;
  const Size n = Size::variable("n");
  const Value x = function.add_input("x", {ElementType::F32, {n - 3}});
  function.add_output("y", sum(x, {0}));
  const Model model = compile_function(function);
  std::array<float, 2> memory{};
  std::array<char, 1000> workspace{};
  ferrule_context context;
  ferrule_context_init(&context, workspace.data(), workspace.size());
  const void* input = memory.data();
  void* output = &memory[1];
  EXPECT_EQ(model.info().call(&context, Dims{2}.data(), &input, &output), FERRULE_BAD_SIZE);
  EXPECT_EQ(model.info().call(&context, Dims{4}.data(), &input, &output), FERRULE_OK);
}

}  // namespace
}  // namespace ferrule::testing
