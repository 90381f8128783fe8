#include <gtest/gtest.h>

#include "helpers/compiled.hpp"
#include "ir/builder.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

/// One running F32 total of a million tenths is 1% off.
TEST(Sums, StayAccurateWhenLong) {
  constexpr int64_t kRows = 1000003;
  Tensor tenths(ElementType::F32, {kRows, 9});
  for (int64_t i = 0; i < tenths.count(); ++i) tenths.store(i, 0.1F);
  for (const Size& rows : {Size(kRows), Size::variable("n")}) {
    ir::Function function;
    const Value x = function.add_input("x", {ElementType::F32, {rows, 9}});
    function.add_output("columns", sum(x, {0}));
    function.add_output("all", sum(x, {0, 1}));
    function.add_output("some", sum(slice_axis(x, 1, 1, 7), {0, 1}));
    for (const std::string& target : runnable_targets()) {
      const std::vector<Tensor> got = run_compiled(function, {tenths}, target);
      for (const double column : got[0].doubles()) EXPECT_NEAR(column / kRows, 0.1, 1e-5);
      EXPECT_NEAR(got[1].double_at(0) / kRows / 9, 0.1, 1e-5);
      EXPECT_NEAR(got[2].double_at(0) / kRows / 7, 0.1, 1e-5);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
