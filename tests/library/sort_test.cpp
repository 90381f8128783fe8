#include "library/sort.hpp"

#include <numeric>
#include <random>

#include "helpers/compiled.hpp"
#include "helpers/files.hpp"
#include "interpreter/interpreter.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
constexpr int64_t kColumns = 3;

/// With many ties.
Tensor random_keys(int64_t length) {
  std::mt19937 random(length);
  Tensor keys(ElementType::I32, {length, kColumns});
  for (int64_t i = 0; i < keys.count(); ++i)
    keys.set_integer(i, static_cast<int64_t>(random() % (length + 1)) / 2 - 5);
  return keys;
}

/// The first `count` keys of each column from the highest down, and their rows, by the standard library.
std::vector<Tensor> ranked(const Tensor& keys, int64_t count) {
  std::vector<Tensor> result{{ElementType::I32, {count, kColumns}}, {ElementType::I32, {count, kColumns}}};
  for (int64_t column = 0; column < kColumns; ++column) {
    const auto key = [&](int64_t row) { return keys.integer_at(row * kColumns + column); };
    Dims rows(keys.dims()[0]);
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::sort(rows, {}, [&](int64_t row) { return std::pair(-key(row), row); });
    for (int64_t i = 0; i < count; ++i) {
      result[0].set_integer(i * kColumns + column, key(rows[i]));
      result[1].set_integer(i * kColumns + column, rows[i]);
    }
  }
  return result;
}

ir::Function descending_sort(const Size& length) {
  ir::Function function;
  const Value keys = function.add_input("keys", {ElementType::I32, {length, kColumns}});
  const Values sorted = library::sort({keys, iota(*function.graph, keys.type(), 0)}, 0,
                                      [](const Values& a, const Values& b) { return a[0] > b[0]; });
  function.add_output("sorted", sorted[0]);
  function.add_output("rows", sorted[1]);
  return function;
}

TEST(Sort, IsStableAtEveryLength) {
  const Model any_length = compile_function(descending_sort(Size::variable("n")));
  for (const int64_t length : joined(axis_range(0, 70), {127, 128, 129, 160, 161, 1599, 1600, 4097})) {
    const Tensor keys = random_keys(length);
    EXPECT_EQ(run_guarded(any_length, {keys}), ranked(keys, length)) << length;
  }
  for (const int64_t length : {0, 1, 2, 3, 8, 9, 16, 37, 1300}) {
    const Tensor keys = random_keys(length);
    EXPECT_EQ(run_compiled(descending_sort(length), {keys}), ranked(keys, length)) << length;
    EXPECT_EQ(interpreter::run(descending_sort(length), {keys}), ranked(keys, length)) << length;
  }
}

/// Keys of these widths take each number of passes, and the shapes are the worst for a selection.
TEST(Sort, MatchesTheStandardLibraryOnEveryRangeAndShape) {
  std::mt19937_64 random(1);
  for (const ElementType type : {ElementType::I32, ElementType::I64}) {
    ir::Function function;
    const Value x = function.add_input("x", {type, {Size::variable("n")}});
    function.add_output("all", library::first_positions({{x}}, x.extent(0)));
    for (const int64_t k : {3, 50})
      function.add_output(fmt::format("first{}", k), library::first_positions({{x}}, k));
    const Model model = compile_function(function);
    for (int trial = 0; trial < 400; ++trial) {
      Dims keys(50 + random() % (trial % 2 == 0 ? 400 : 4000));
      const int dropped = 63 - static_cast<int>(random() % bit_width(type));
      for (int64_t& key : keys) key = static_cast<int64_t>(random()) >> dropped;
      if (trial % 7 == 0) std::ranges::sort(keys);
      if (trial % 7 == 1) std::ranges::sort(keys, std::greater());
      for (size_t i = 0; trial % 7 == 2 && i < keys.size(); i += 1 + random() % 3)
        keys[i] = INT64_MIN >> (64 - bit_width(type));
      Dims order(keys.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(keys[i], i); });
      const std::vector<Tensor> inputs{Tensor::from_integers(type, {std::ssize(keys)}, keys)};
      for (const Tensor& got : joined(run_guarded(model, inputs), interpreter::run(function, inputs)))
        ASSERT_EQ(got.integers(), subrange(order, 0, got.count())) << trial;
    }
  }
}

TEST(Sort, ReadsTheKeysOfAComparator) {
  ir::Function function;
  const Values x{function.add_input("x", {ElementType::I32, {20}}),
                 function.add_input("y", {ElementType::I32, {20}})};
  using X = const Values&;
  const auto directions = [&](const library::Comparator& precedes) {
    return map_each(library::keys_of(x, precedes),
                    [](const library::SortKey& key) { return int64_t{key.descends}; });
  };
  EXPECT_EQ(directions([](X a, X b) { return a[1] * 3 < b[1] * 3; }), Dims{0});
  EXPECT_EQ(directions([](X a, X b) { return b[0] + b[1] < a[0] + a[1]; }), Dims{1});
  EXPECT_EQ(directions([](X a, X b) { return (equal(b[0], a[0]) & (a[1] > b[1])) | (a[0] < b[0]); }),
            (Dims{0, 1}));
  EXPECT_EQ(directions([](X a, X b) { return select(not_equal(a[0], b[0]), a[0] > b[0], a[1] < b[1]); }),
            (Dims{1, 0}));
  for (const library::Comparator& unreadable : std::vector<library::Comparator>{
           [](X a, X b) { return a[0] < b[1]; }, [](X a, X b) { return a[0] * 2 < b[0] * 3; },
           [](X a, X b) { return a[0] - b[1] < b[0] - a[1]; }, [](X a, X) { return a[0] < a[0]; },
           [&](X, X b) { return x[0] < b[0]; }, [](X a, X b) { return (a[0] < b[0]) | (a[1] < b[1]); },
           [](X a, X b) { return (a[0] < b[0]) | (equal(a[1], b[1]) & (a[1] < b[1])); },
           [](X a, X b) { return (a[0] < b[0]) | (equal(a[0], a[0]) & (a[1] < b[1])); },
           [](X a, X b) { return select(equal(a[0], b[0]), a[0] < b[0], a[1] < b[1]); }})
    EXPECT_EQ(directions(unreadable), Dims{});
}

TEST(Sort, IsStableByAComparatorWithNoKeys) {
  ir::Function function;
  const Value keys = function.add_input("keys", {ElementType::I32, {Size::variable("n"), kColumns}});
  const Values sorted = library::sort({keys, iota(*function.graph, keys.type(), 0)}, 0,
                                      [](const Values& a, const Values& b) { return a[0] - b[0] > 0; });
  function.add_output("sorted", sorted[0]);
  function.add_output("rows", sorted[1]);
  const Model model = compile_function(function);
  for (const int64_t length : joined(axis_range(0, 40), {129, 1000}))
    EXPECT_EQ(run_guarded(model, {random_keys(length)}), ranked(random_keys(length), length)) << length;
}

TEST(Sort, LosesNothingToAComparatorThatIsNoOrder) {
  ir::Function function;
  const Value rows = function.add_input("rows", {ElementType::I32, {50}});
  const auto erratic = [](const Values& a, const Values& b) { return (a[0] * 7 + b[0]) % 3 > 0; };
  function.add_output("shuffled", library::sort({rows}, 0, erratic)[0]);
  Dims all(50);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_THAT(run_compiled(function, {Tensor::from_integers(ElementType::I32, {50}, all)})[0].integers(),
              ::testing::UnorderedElementsAreArray(all));
}

TEST(TopK, PrefersTheLowerIndex) {
  for (const int64_t k : {0, 1, 5, 32, 40, 300}) {
    ir::Function function;
    const Value x = function.add_input("x", {ElementType::I32, {Size::variable("n"), kColumns}});
    const library::Ranking top = library::rank_by(x, {x, true}, 0, k);
    function.add_output("values", top.values);
    function.add_output("indices", convert(top.indices, ElementType::I32));
    const Model model = compile_function(function);
    for (const int64_t length : {k, k + 1, k + 47, int64_t{300}, int64_t{1000}, int64_t{5003}}) {
      Tensor keys = random_keys(length);
      if (length > 1) keys.set_integer(0, INT32_MIN);
      if (length > 1) keys.set_integer(4, INT32_MAX);
      EXPECT_EQ(run_guarded(model, {keys}), ranked(keys, k)) << k << " of " << length;
    }
    if (k > 1)
      EXPECT_THAT(error_of([&] { run_guarded(model, {random_keys(2)}); }),
                  ::testing::HasSubstr("of 2 elements"));
  }
}

}  // namespace
}  // namespace ferrule::testing
