#include <gtest/gtest.h>

#include <random>
#include <set>

#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/printer.hpp"
#include "ir/signature.hpp"
#include "ir/verifier.hpp"
#include "optimize/optimize.hpp"
#include "optimize/passes.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ferrule::testing;

std::map<std::string, int64_t> sizes_at(const ir::Function& function, const std::vector<Tensor>& inputs) {
  std::map<std::string, int64_t> sizes;
  const auto dims = map_each(inputs, [](const Tensor& input) { return input.dims(); });
  for (const auto& [name, size] : ir::bind_sizes(ir::signature_of(function), dims))
    sizes[name] = size.constant();
  return sizes;
}

TEST(RandomPrograms, KeepTheirResultsThroughEveryPass) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const ir::Function original = random_program(seed);
    ir::verify(original);
    const std::vector<Tensor> inputs = random_inputs(original, seed);
    const std::vector<Tensor> want = interpreter::run(original, inputs);
    const auto check = [&](const ir::Function& changed) {
      ir::verify(changed);
      EXPECT_TRUE(are_close(interpreter::run(changed, inputs), want))
          << to_string(original) << to_string(changed);
    };
    check(simplify(original));
    const ir::Function plain = inline_composites(embed_weights(original));
    const auto sizes = sizes_at(original, inputs);
    check(simplify(fix_sizes(plain, sizes)));
    check(arrange(simplify(plain)));
    if (!sizes.empty()) check(simplify(specialize_sizes(plain, {{"n", {0, 1, 5}}})));
    if (HasFailure()) return;
  }
}

void choose_axes(const ir::Region& region, std::mt19937& random, std::unordered_map<ir::Value, int>& axes) {
  ir::Values values = region.parameters;
  for (const ir::Node* node : region.nodes) {
    values = joined(std::move(values), node->results());
    for (const ir::Region* inner : node->regions) choose_axes(*inner, random, axes);
  }
  for (const ir::Value x : values) {
    if (x.rank() > 1 && random() % 5 > 0)
      axes[x] = random() % 2 == 0 ? 0 : static_cast<int>(random() % x.rank());
  }
}

TEST(RandomPrograms, KeepTheirResultsWhicheverAxesGoLast) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const ir::Function original = simplify(inline_composites(embed_weights(random_program(seed))));
    std::mt19937 random(seed);
    std::unordered_map<ir::Value, int> axes;
    choose_axes(original.body(), random, axes);
    const ir::Function moved = fold_nodes(move_axes_last(original, axes));
    ir::verify(moved);
    const std::vector<Tensor> inputs = random_inputs(original, seed);
    ASSERT_TRUE(are_close(interpreter::run(moved, inputs), interpreter::run(original, inputs)))
        << to_string(original) << to_string(moved);
  }
}

void collect_kinds(const ir::Region& region, std::set<size_t>& kinds) {
  for (const ir::Node* node : region.nodes) {
    kinds.insert(node->op.index());
    for (const ir::Region* inner : node->regions) collect_kinds(*inner, kinds);
  }
}

/// Routines are left to their own tests: on random matrices they would be ill conditioned.
TEST(RandomPrograms, UseEveryPrimitive) {
  std::set<size_t> kinds{ir::Op(ir::Parameter{}).index(), ir::Op(ir::Routine{}).index()};
  for (uint32_t seed = 0; seed < 100; ++seed) collect_kinds(random_program(seed).body(), kinds);
  EXPECT_EQ(kinds.size(), std::variant_size_v<ir::Op>);
}

}  // namespace
}  // namespace ferrule::optimize
