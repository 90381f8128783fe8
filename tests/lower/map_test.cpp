#include <gtest/gtest.h>

#include <random>

#include "helpers/agreement.hpp"
#include "helpers/compiled.hpp"
#include "ir/builder.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

Tensor noise(ElementType type, const Dims& dims) {
  std::mt19937 random(1);
  Tensor tensor(type, dims);
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set_double(i, std::uniform_real_distribution(0.1, 2.0)(random));
  return tensor;
}

TEST(Maps, ReadRowsOfPaddingAndOfPiecesThatMayBeEmpty) {
  ir::Function function;
  const Value x = function.add_input("x", {ElementType::F32, {Size::variable("n"), 37}});
  const Value y = function.add_input("y", {ElementType::F32, {Size::variable("m"), 37}});
  const Value fill = full(*function.graph, {ElementType::F32, {}}, 3);
  function.add_output("padded", sum(pad(x, fill, {2, 0}, {3, 0}) * 2, {0}));
  function.add_output("joined", sum(concat({x, y * 2, x + 1}, 0), {0}));
  std::vector<std::vector<Tensor>> calls;
  for (const auto& [n, m] : {std::pair(0, 0), {0, 4}, {1, 0}, {5, 1}})
    calls.push_back({noise(ElementType::F32, {n, 37}), noise(ElementType::F32, {m, 37})});
  for (const std::string& target : runnable_targets()) expect_agreement(function, calls, target);
}

TEST(Maps, OfLongFunctionsAgreeWithTheInterpreterWhateverTheTail) {
  for (const ElementType type : {ElementType::F16, ElementType::F32, ElementType::F64}) {
    for (const int64_t length : {32, 257, 264, 271}) {
      ir::Function function;
      const Value x = function.add_input("x", {type, {3, length}});
      function.add_output("mapped", select(x > 1, unary(UnaryOp::Log, x), unary(UnaryOp::Sin, x)));
      function.add_output("summed", sum(exp(-x), {1}));
      for (const std::string& target : runnable_targets())
        expect_agreement(function, {{noise(type, {3, length})}}, target);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
