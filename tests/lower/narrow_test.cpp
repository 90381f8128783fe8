// Products of narrow numbers give the very numbers that the interpreter makes of their formulas.
#include <gtest/gtest.h>

#include "helpers/compiled.hpp"
#include "helpers/quantized.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/printer.hpp"
#include "library/convolution.hpp"
#include "support/utility.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using enum ElementType;
using library::along;

/// Those that run here, and the plans of other CPUs, whose instructions are then spelt out.
std::vector<target::Target> targets() {
  std::vector<target::Target> all = map_each(runnable_targets(), target_named);
  if (all[0].gpu) return all;
  for (const char* name : {"x86-64-v3+vnni", "aarch64", "portable"}) {
    target::Target other = all[0];
    other.short_dot = target::find_target(name).short_dot;
    all.push_back(other);
  }
  return all;
}

void expect_exact(const QuantizedProgram& p, uint32_t seed, const target::Target& target) {
  CompileOptions options;
  const bool has_weights =
      find_node(p.function.body(), [](const Node& node) { return node.as<Weight>() != nullptr; });
  if (seed % 7 == 0 && has_weights) options.weights = "separate";
  if (seed % 11 == 0 && !target.gpu) options.threads = 2;
  const std::vector<Tensor> got = run_guarded(compile_function(p.function, target, options), p.inputs);
  EXPECT_TRUE(got[0].doubles() == interpreter::run(p.function, p.inputs)[0].doubles())
      << to_string(p.function);
}

void expect_exact(const QuantizedProgram& p, uint32_t seed) {
  expect_exact(p, seed, targets()[seed % targets().size()]);
}

int64_t any_extent(QuantizedProgram& p) { return p.one_of({1, 2, 3, 5, 8, 13, 16, 17, 31, 49, 64, 70, 133}); }

/// None, one for all, or one for each position along `axis`.
Value any_zero(QuantizedProgram& p, Value steps, int axis) {
  if (p.chance(3)) return {};
  if (p.chance(2)) return p.bytes(steps.element(), {}, !p.chance(3));
  return along(p.bytes(steps.element(), {steps.extent(axis)}, steps.extent(axis).is_constant()), steps,
               {axis});
}

TEST(NarrowProducts, OfBytesAreExact) {
  for (const uint32_t seed : test_seeds(72)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const int weighted = p.one_of({0, 1, 1, 2});  // Which operand is a weight; 2 for neither.
    const Shape batch(p.chance(4) ? 1 : 0, 3);
    const Size m = p.size(any_extent(p), weighted != 0);
    const Size k = p.size(p.chance(12) ? 9001 : any_extent(p), weighted == 2);
    const Size n = p.size(any_extent(p), weighted != 1);
    const auto operand = [&](int position, const Size& own) {
      const bool has_terms_last = p.chance(2);
      const Shape shape = joined(batch, has_terms_last ? Shape{own, k} : Shape{k, own});
      const Value steps = p.chance(4) ? p.array(I8, shape, position == weighted, -64, 64)
                                      : p.bytes(p.any_byte(), shape, position == weighted);
      const Value x =
          library::centred(steps, any_zero(p, steps, steps.rank() - (has_terms_last != p.chance(8) ? 2 : 1)));
      return has_terms_last == (position == 0) ? x : move_axis(x, x.rank() - 1, x.rank() - 2);
    };
    const Value left = operand(0, m);
    p.function.add_output("y", matmul(left, operand(1, n)));
    expect_exact(p, seed);
  }
}

TEST(NarrowProducts, OfQuantisedConvolutionsAreExact) {
  for (const uint32_t seed : test_seeds(30)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const auto layout = library::ConvolutionAxes::features_first(4);
    const Shape shape{p.size(p.one_of({1, 2}), true), p.one_of({1, 3, 8, 20}), p.one_of({5, 12}),
                      p.size(p.one_of({7, 18}), p.chance(3))};
    Value steps = p.bytes(p.any_byte(), shape, false);
    Value zero = p.bytes(steps.element(), {}, true);
    for (int layer = 0; layer < 2; ++layer) {
      const int64_t features = steps.extent(1).constant();
      const int64_t groups = p.one_of<int64_t>({1, 1, features, features % 2 == 0 ? 2 : 1});
      const int64_t taps = p.one_of({1, 3, 3});
      const int64_t stride = p.one_of({1, 1, 2});
      const int64_t results =
          groups * (groups == features && groups > 1 ? p.one_of({1, 1, 2}) : p.one_of({1, 5, 16}));
      const Value kernel = p.bytes(p.any_byte(), {results, features / groups, taps, taps}, true);
      const Value weights =
          library::dequantize(kernel, any_zero(p, kernel, 0), along(p.scales({results}, true), kernel, {0}));
      Value y = library::convolution(
          library::dequantize(steps, zero, p.scales({}, true)), weights,
          {layout, layout, layout, {stride, stride}, Shape(2, taps / 2), Shape(2, taps / 2), {}, {}, groups});
      y = y + along(p.scales({results}, true, 1), y, {1});
      zero = p.bytes(p.any_byte(), {}, true);
      steps = library::quantize((p.chance(2) ? maximum(y, 0) : y) / p.scales({}, true, 0.5), zero,
                                zero.element());
    }
    p.function.add_output("y", steps);
    expect_exact(p, seed);
  }
}

TEST(NarrowProducts, OfWideConvolutionsAreExactInFewerMultiplications) {
  for (const uint32_t seed : test_seeds(8)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const auto layout = library::ConvolutionAxes::features_first(4);
    // The first has the largest sums that there can be.
    const int64_t features = seed == 0 ? 1024 : p.one_of({32, 34, 70});
    const Shape shape{p.size(p.one_of({1, 2}), true), features, p.one_of({7, 10}), p.one_of({8, 13})};
    const Shape taps{p.one_of({32, 35, 40, 64}), features, 3, 3};
    const Value image = seed == 0 ? p.array(U8, shape, false, 254, 255) : p.bytes(p.any_byte(), shape, false);
    const Value kernel = seed == 0 ? p.array(I8, taps, true, -128, -127) : p.bytes(p.any_byte(), taps, true);
    const Value x = library::centred(image, seed == 0 ? Value{} : p.bytes(image.element(), {}, true));
    const Value weights = library::centred(kernel, seed == 0 ? Value{} : any_zero(p, kernel, 0));
    p.function.add_output(
        "y", library::convolution(x, weights, {layout, layout, layout, {}, {1, p.one_of({0, 1})}, {1, 1}}));
    expect_exact(p, seed, targets()[0]);
  }
}

TEST(NarrowProducts, OfConvolutionsByPatchesAndOfFourBitsAreExact) {
  for (const uint32_t seed : test_seeds(20)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const auto layout = library::ConvolutionAxes::features_first(4);
    const int64_t features = p.one_of({3, 8, 32});
    const int64_t groups = p.chance(4) ? features : 1;
    const int64_t taps = p.one_of({1, 3, 8});
    const Dims strides(2, p.chance(2) ? taps : 1);
    const Shape shape{groups == 1 ? p.one_of({12, 32}) : groups, features / groups, taps, taps};
    const Value kernel = p.chance(2) ? p.nibbles(p.any_byte(), shape) : p.bytes(I8, shape, true);
    const Value weights = library::dequantize(kernel, {}, along(p.scales({shape[0]}, true), kernel, {0}));
    const Shape image{1, features, 16, 24};
    const Value x = p.chance(3)
                        ? p.array(F32, image, false, -8, 8)
                        : library::dequantize(p.array(I8, image, false, -30, 30), {}, p.scales({}, true));
    p.function.add_output(
        "y", library::convolution(x, weights, {layout, layout, layout, strides, {}, {}, {}, {}, groups}));
    expect_exact(p, seed);
  }
}

TEST(NarrowProducts, OfDoublesKeepTheRoundingOfSingles) {
  QuantizedProgram p(0);
  const auto operand = [&](const Shape& shape, bool is_weight) {
    const Value steps = p.array(I8, shape, is_weight, 1, 127);
    return convert(library::dequantize(steps, {}, scalar(steps.graph(), F32, 0.3)), F64);
  };
  const Value left = operand({9, 2}, false);
  p.function.add_output("y", matmul(left, operand({2, 16}, true)));
  expect_exact(p, 1, targets()[0]);
}

TEST(NarrowProducts, DequantiseWeightsByBlocks) {
  for (const uint32_t seed : test_seeds(48)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const ElementType type = p.any_byte();
    const bool has_nibbles = !p.chance(3);
    const int64_t block = p.one_of({4, 16, 32, 200});
    const int64_t k = p.one_of({7, 32, 40, 96, 133});
    const int64_t n = p.one_of({1, 5, 32, 48, 70, 128});
    const int axis = p.one_of({0, 1});  // That of the terms.
    const auto shape_of = [&](int64_t terms) { return axis == 0 ? Shape{terms, n} : Shape{n, terms}; };
    const auto integers = [&](int64_t terms) {
      return has_nibbles ? p.nibbles(type, shape_of(terms)) : p.bytes(type, shape_of(terms), true);
    };
    const auto spread = [&](Value x) { return slice_axis(library::repeat_each(x, axis, block), axis, 0, k); };
    const int64_t blocks = ceil_div(k, block);
    const Value zero = p.chance(3)
                           ? Value{}
                           : spread(p.chance(3) ? p.scales(shape_of(blocks), true, 0.5) : integers(blocks));
    const Value steps = integers(k);
    const Value weights = library::dequantize(steps, zero, spread(p.scales(shape_of(blocks), true)));
    const Value x = p.array(F32, {p.size(p.one_of({1, 4, 29}), true), k}, false, -8, 8);
    p.function.add_output("y", p.chance(4) ? dot(weights, x, {{axis}, {1}}) : dot(x, weights, {{1}, {axis}}));
    expect_exact(p, seed);
  }
}

TEST(NarrowProducts, OfBytesAndBlocksOfFourBitsAreExact) {
  for (const uint32_t seed : test_seeds(25)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const int64_t block = p.one_of({16, 32});
    const int64_t blocks = p.one_of({1, 2, 3});
    const int64_t n = p.one_of({5, 40, 48, 128});
    const Size m = p.size(p.one_of({1, 4, 29}), true);
    const auto spread = [&](Value x) { return library::repeat_each(x, 1, block); };
    const ElementType type = p.any_byte();
    const Value zero = p.chance(2) ? Value{} : spread(p.nibbles(type, {n, blocks}));
    const Value steps = p.nibbles(type, {n, blocks * block});
    const Value weights = library::dequantize(steps, zero, spread(p.scales({n, blocks}, true)));
    const Value rows = p.bytes(p.any_byte(), {m, blocks * block}, false);
    const Value scale =
        p.chance(2) ? spread(p.scales({m, blocks}, false)) : along(p.scales({m}, false), rows, {0});
    p.function.add_output("y",
                          dot(library::dequantize(rows, any_zero(p, rows, 0), scale), weights, {{1}, {1}}));
    expect_exact(p, seed);
  }
}

TEST(NarrowProducts, WidenHalvesInRegisters) {
  for (const uint32_t seed : test_seeds(20)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const ElementType type = p.one_of({F16, BF16});
    const int64_t k = p.one_of({33, 70, 600});
    const Value x = p.array(p.chance(2) ? type : F32, {p.size(any_extent(p), true), k}, false, -4, 4);
    const Value weights = p.array(type, {p.one_of({35, 64, 133}), k}, !p.chance(4), -4, 4);
    p.function.add_output("y", dot(x, convert(weights, x.element()), {{1}, {1}}));
    expect_exact(p, seed);
  }
}

TEST(Quantising, PoolsTheSteps) {
  for (const uint32_t seed : test_seeds(12)) {
    SCOPED_TRACE(seed);
    QuantizedProgram p(seed);
    const Value steps = p.bytes(p.any_byte(), {p.one_of({5, 8}), 40}, false);
    const Value x = library::dequantize(steps, p.bytes(steps.element(), {}, true),
                                        scalar(steps.graph(), F32, p.one_of({0.3, 0.3, -0.3})));
    // Some windows hold nothing but padding.
    const Value padded = pad(x, scalar(x.graph(), F32, -INFINITY), {1, 0}, {p.one_of({0, 2, 3}), 0});
    p.function.add_output("y",
                          reduce(BinaryOp::Max, windows(padded, {0}, {3}, {p.one_of({1, 2})}, {1}), {2}));
    expect_exact(p, seed);
  }
}

TEST(Quantising, RoundsTiesToEvenAndSaturates) {
  std::vector<double> numbers{NAN,     INFINITY, -INFINITY, 1e30,     -1e30,  0x1p23,
                              -0x1p31, -0.0,     32767.5,   -32768.5, 65534.5};
  for (int i = -1100; i <= 1100; ++i) numbers.push_back(i / 4.0);
  const Tensor x = Tensor::from_doubles(F32, {std::ssize(numbers)}, numbers);
  ir::Function function;
  const Value input = function.add_input("x", type_of(x));
  for (const ElementType type : {U8, I8, U16, I16}) {
    function.add_output("y", convert(input, type));
    for (const int zero : {0, 1, -3, 128})
      function.add_output("y", library::quantize(input, integer(input.graph(), I32, zero), type));
  }
  for (const std::string& target : runnable_targets())
    EXPECT_TRUE(run_compiled(function, {x}, target) == interpreter::run(function, {x})) << target;
}

}  // namespace
}  // namespace ferrule::testing
