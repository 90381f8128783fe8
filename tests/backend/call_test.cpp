// What the C ABI promises of every call.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cfenv>
#include <cmath>

#include <numeric>
#include <random>

#include "helpers/compiled.hpp"
#include "ir/builder.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;

/// quotient = reverse(1 / x) and twice = 2 x, for at least two elements.
ir::Function reciprocals() {
  ir::Function function;
  const Size n = Size::variable("n");
  const Value x = function.add_input("x", {ElementType::F32, {n}});
  require(*function.graph, at_least(n, 2), "n is {0}, 100% too few", {n});
  function.add_output("quotient", reverse(1 / x, {0}));
  function.add_output("twice", x * 2);
  return function;
}

class Calls : public ::testing::Test {
 protected:
  Calls() { ferrule_context_init(&context_, workspace_.data() + 1, workspace_.size() - 1); }

  ferrule_status call(int64_t n, const void* x, void* quotient, void* twice) {
    return model_.info().call(&context_, &n, &x, std::array{quotient, twice}.data());
  }
  ferrule_status call(int64_t n) { return call(n, x_.data(), quotient_.data(), twice_.data()); }

  Model model_ = compile_function(reciprocals());
  std::vector<char> workspace_ = std::vector<char>(1000);
  ferrule_context context_{};
  std::vector<float> x_{3, 0, 1e-40F, 4};
  std::vector<float> quotient_ = std::vector<float>(8);
  std::vector<float> twice_ = std::vector<float>(8);
};

TEST_F(Calls, RefuseBadSizes) {
  EXPECT_EQ(call(-1), FERRULE_BAD_SIZE);
  EXPECT_STREQ(context_.message, "the size 'n' is -1, but must be from 0 to 2147483647");
  EXPECT_EQ(call(int64_t{1} << 31), FERRULE_BAD_SIZE);
  EXPECT_EQ(call(1), FERRULE_BAD_SIZE);
  EXPECT_STREQ(context_.message, "n is 1, 100% too few");
  EXPECT_EQ(call(0, nullptr, nullptr, nullptr), FERRULE_OK);
}

TEST_F(Calls, RefuseBadContexts) {
  context_.workspace_bytes = 3;
  EXPECT_EQ(call(4), FERRULE_SMALL_WORKSPACE);
  EXPECT_THAT(context_.message, HasSubstr("has 3 bytes"));
  context_.workspace_bytes = workspace_.size() - 1;
  context_.struct_size += 64;  // As a later header's would be.
  EXPECT_EQ(call(4), FERRULE_OK);
  context_.struct_size = 0;
  EXPECT_EQ(call(4), FERRULE_BAD_CONTEXT);
  EXPECT_EQ(model_.info().call(nullptr, nullptr, nullptr, nullptr), FERRULE_BAD_CONTEXT);
}

TEST_F(Calls, RefuseBadArrays) {
  EXPECT_EQ(call(4, nullptr, quotient_.data(), twice_.data()), FERRULE_BAD_ARRAY);
  EXPECT_EQ(call(4, x_.data(), reinterpret_cast<char*>(quotient_.data()) + 2, twice_.data()),
            FERRULE_BAD_ARRAY);
  EXPECT_THAT(context_.message, HasSubstr("'quotient'"));
  EXPECT_EQ(call(4, quotient_.data() + 1, quotient_.data(), twice_.data()), FERRULE_OVERLAP);
  EXPECT_THAT(context_.message, HasSubstr("'quotient' overlaps 'x'"));
  EXPECT_EQ(call(4, x_.data(), twice_.data(), twice_.data()), FERRULE_OVERLAP);
  EXPECT_EQ(call(4, x_.data(), workspace_.data() + 4, twice_.data()), FERRULE_OVERLAP);
  EXPECT_EQ(call(4, twice_.data() + 4, quotient_.data(), twice_.data()), FERRULE_OK);
}

TEST(ManyArrays, AreRefusedExactlyWhenTwoOverlap) {
  constexpr int kPairs = 10;
  ir::Function function;
  for (int i = 0; i < kPairs; ++i)
    function.add_output("y", -function.add_input("x", {ElementType::F32, {2 + i % 2}}));
  const Model model = compile_function(function);
  std::vector<float> memory(1000);
  std::vector<char> workspace(model.info().workspace_bytes(nullptr));
  ferrule_context context;
  ferrule_context_init(&context, workspace.data(), workspace.size());
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<float*> arrays;
    bool overlaps = false;
    for (int i = 0; i < 2 * kPairs; ++i) {
      arrays.push_back(i > 0 && random() % 20 == 0 ? arrays[random() % i] : &memory[random() % 990]);
      for (int k = 0; k < i && i >= kPairs; ++k) {
        const bool is_same_input = k < kPairs && arrays[k] == arrays[i] && k % 2 == i % 2;
        overlaps |= !is_same_input && arrays[k] < arrays[i] + 2 + i % 2 && arrays[i] < arrays[k] + 2 + k % 2;
      }
    }
    const std::vector<void*> given(arrays.begin(), arrays.end());
    EXPECT_EQ(model.info().call(&context, nullptr, given.data(), given.data() + kPairs),
              overlaps ? FERRULE_OVERLAP : FERRULE_OK);
  }
}

TEST(ManyArrays, MayEachOverwriteAnyInput) {
  constexpr int kPairs = 100;
  constexpr int kLength = 40;
  ir::Function function;
  for (int i = 0; i < kPairs; ++i) {
    const ir::Value x = function.add_input("x", {ElementType::F32, {kLength}});
    function.add_output("y", i % 2 == 0 ? -x : -reverse(x, {0}));
  }
  const Model model = compile_function(function);
  std::vector<int> places = ir::axis_range(0, kPairs);
  std::mt19937 random(1);
  for (int trial = 0; trial < 10; ++trial, std::ranges::shuffle(places, random)) {
    std::vector<float> memory(size_t{kPairs} * kLength);
    std::iota(memory.begin(), memory.end(), 1.0F);
    std::vector<Input> inputs;
    std::vector<Output> outputs;
    for (size_t i = 0; i < kPairs; ++i) {
      inputs.push_back({&memory[i * kLength], {kLength}});
      outputs.push_back({&memory[places[i] * size_t{kLength}], {kLength}});
    }
    model.prepare(inputs, outputs)();
    for (int i = 0; i < kPairs; ++i) {
      for (int k = 0; k < kLength; ++k)
        ASSERT_EQ(memory[places[i] * kLength + k], -(1 + i * kLength + (i % 2 == 0 ? k : kLength - 1 - k)));
    }
  }
}

TEST_F(Calls, MayOverwriteAnInput) {
  ASSERT_EQ(call(4, x_.data(), x_.data(), twice_.data()), FERRULE_OK);
  EXPECT_THAT(x_, ::testing::ElementsAre(0.25F, INFINITY, INFINITY, 1.0F / 3));
  EXPECT_EQ(twice_[0], 6);
  EXPECT_EQ(twice_[2], 2 * 1e-40F);
}

TEST_F(Calls, NeitherUseNorChangeTheHostsFloatingPointMode) {
  std::fesetround(FE_DOWNWARD);
  feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
  const int traps = fegetexcept();
  const ferrule_status status = call(4);
  const volatile float three = 3;
  const volatile float hosts_third = 1 / three;
  const int traps_after = fegetexcept();
  std::fesetenv(FE_DFL_ENV);
  EXPECT_EQ(status, FERRULE_OK);
  EXPECT_EQ(quotient_[3], 1.0F / 3);
  EXPECT_EQ(hosts_third, std::nextafter(1.0F / 3, 0.0F));
  EXPECT_EQ(traps_after, traps);
}

}  // namespace
}  // namespace ferrule::testing
