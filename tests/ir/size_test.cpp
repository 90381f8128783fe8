#include "ir/size.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ferrule/error.hpp"

namespace ferrule::ir {
namespace {

const Size n = Size::variable("n");
const Size m = Size::variable("m", 1);

TEST(Size, HasACanonicalForm) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(floor_div(6 * n + 4, 2), 3 * n + 2);
  EXPECT_EQ(floor_div(n * m * 6, m * 2), 3 * n);
  EXPECT_EQ(floor_div(floor_div(n, 2), 3), floor_div(n, 6));
  EXPECT_EQ(floor_mod(4 * n + 3, 2), 1);
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(max(n, INT64_MIN), n);
  EXPECT_EQ(max(n - min(n, 5), 0), n - min(n, 5));
  EXPECT_EQ(to_string(floor_div(n - 3, 2) + 1), "(n+1)/2-1");
}

TEST(Size, UsesTheBoundsOfIndices) {
  const Size i = Size::variable("i");
  const Size j = Size::variable("j", 0, m - 1);
  EXPECT_EQ(floor_div(i * m + j, m), i);
  EXPECT_EQ(floor_mod(i * m + j, m), j);
  EXPECT_EQ(floor_div(4 * i + Size::variable("k", 0, 3), 8), floor_div(i, 2));
  EXPECT_EQ((i * m + j).slope(i), m);
  EXPECT_EQ(floor_div(i, 3).slope(i), std::nullopt);
}

TEST(Size, DecidesConditionsWhereItCan) {
  EXPECT_EQ(at_least(m, 1), 1);
  EXPECT_EQ(equals(m, 0), 0);
  EXPECT_EQ(at_least(n, floor_div(n + 1, 2)), 1);
  EXPECT_FALSE(equals(n, m).is_constant());
}

TEST(Size, RefusesToOverflow) { EXPECT_THROW(n * INT64_MAX * 2, Error); }

/// An expression, and its value by plain arithmetic.
struct Sample {
  Size size;
  int64_t value;
};

Sample random_sample(std::mt19937& random, const std::vector<Sample>& leaves, int depth) {
  if (depth == 0) {
    const int64_t number = static_cast<int64_t>(random() % 13) - 4;
    return random() % 3 == 0 ? Sample{number, number} : leaves[random() % leaves.size()];
  }
  const Sample a = random_sample(random, leaves, depth - 1);
  const Sample b = random_sample(random, leaves, static_cast<int>(random() % depth));
  switch (random() % 7) {
    case 0: return {a.size + b.size, a.value + b.value};
    case 1: return {a.size - b.size, a.value - b.value};
    case 2: return {a.size * b.size, a.value * b.value};
    case 3: return {min(a.size, b.size), std::min(a.value, b.value)};
    case 4: return {max(a.size, b.size), std::max(a.value, b.value)};
    case 5: return {at_least(a.size, b.size), a.value >= b.value ? 1 : 0};
    default:
      if (b.value == 0) return a;
      return {floor_div(a.size, b.size),
              static_cast<int64_t>(std::floor(static_cast<double>(a.value) / static_cast<double>(b.value)))};
  }
}

TEST(Size, RandomExpressionsKeepTheirValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const auto n_value = static_cast<int64_t>(random() % 20);
    const auto m_value = static_cast<int64_t>(1 + random() % 9);
    const auto j_value = static_cast<int64_t>(random() % m_value);
    const Sample sample =
        random_sample(random, {{n, n_value}, {m, m_value}, {Size::variable("j", 0, m - 1), j_value}}, 3);
    const SizeBindings values{{"n", n_value}, {"m", m_value}, {"j", j_value}};
    ASSERT_EQ(sample.size.substitute(values).constant(), sample.value) << to_string(sample.size);
    ASSERT_LE(sample.size.bounds().low, sample.value) << to_string(sample.size);
    ASSERT_GE(sample.size.bounds().high, sample.value) << to_string(sample.size);
  }
}

}  // namespace
}  // namespace ferrule::ir
