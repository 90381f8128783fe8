// What stays narrow in a plan.
#include <gtest/gtest.h>

#include "helpers/planned.hpp"
#include "helpers/quantized.hpp"
#include "library/convolution.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;
using enum ElementType;
using library::along;
using plan::Buffer;

plan::Plan plan_for(const QuantizedProgram& p, const std::string& target,
                    const CompileOptions& options = {}) {
  return plan_of(p.function, options, target::find_target(target));
}

/// Of the buffers that lie there and, if a width is given, have elements of at least that many bytes.
int64_t bytes_in(const plan::Plan& plan, Buffer::Residence residence, int width = 0) {
  int64_t bytes = 0;
  for (const Buffer& buffer : plan.entries[0][0].buffers) {
    if (buffer.residence == residence && byte_width(buffer.type.element) >= width)
      bytes += buffer.bytes.constant();
  }
  return bytes;
}

/// A pointwise convolution, a depthwise one and another pointwise one, from bytes to bytes.
void add_separable_block(QuantizedProgram& p, int64_t largest_weight) {
  const auto layout = library::ConvolutionAxes::features_first(4);
  const Value zero = integer(*p.function.graph, U8, 3);
  Value steps = transpose(p.bytes(U8, {1, 14, 14, 32}, false), {0, 3, 1, 2});
  for (const int64_t taps : {1, 3, 1}) {
    const int64_t groups = taps == 3 ? 32 : 1;
    const Value kernel = p.array(I8, {32, 32 / groups, taps, taps}, true, -largest_weight, largest_weight);
    const Value y = library::convolution(
        library::dequantize(steps, zero, p.scales({}, true)),
        library::dequantize(kernel, {}, along(p.scales({32}, true), kernel, {0})),
        {layout, layout, layout, {}, Shape(2, taps / 2), Shape(2, taps / 2), {}, {}, groups});
    steps = library::quantize(maximum(y + along(p.scales({32}, true), y, {1}), 0) / 0.3, zero, U8);
  }
  p.function.add_output("y", transpose(steps, {0, 2, 3, 1}));
}

TEST(NarrowPlans, QuantisedLayersAreOneKernelEachWithBytesBetweenThem) {
  QuantizedProgram p(0);
  add_separable_block(p, INT8_MAX);
  for (const char* target :
       {"x86-64-v3+vnni", "x86-64-v4+vnni", "aarch64", "aarch64+dotprod", "cortex-m4f"}) {
    SCOPED_TRACE(target);
    const plan::Plan plan = plan_for(p, target);
    EXPECT_EQ(loops_of<plan::ProductLoops>(plan).size(), 2);
    EXPECT_EQ(loops_of<plan::ReductionLoops>(plan).size(), 1);
    // The padding, a change of the input's sign, and the depthwise weights as floats.
    EXPECT_LE(loops_of<plan::MapLoops>(plan).size(), 3);
    EXPECT_LE(bytes_in(plan, Buffer::Residence::Workspace, 2), 9 * 32 * 4);
    EXPECT_LT(bytes_in(plan, Buffer::Residence::Library), 2 * 32 * 32 + 9 * 32 + 3 * 3 * 32 * 4 + 1);
  }
}

TEST(NarrowPlans, TakeTheInstructionThatSaturatesOnlyWhereItCannot) {
  for (const auto& [largest, terms] : {std::pair{64, 4}, {65, 2}}) {
    QuantizedProgram p(0);
    add_separable_block(p, largest);
    EXPECT_EQ(loops_of<plan::ProductLoops>(plan_for(p, "x86-64-v3")).at(0).fold(), terms);
    EXPECT_EQ(loops_of<plan::ProductLoops>(plan_for(p, "x86-64-v3", {.weights = "separate"})).at(0).fold(),
              2);
  }
}

TEST(NarrowPlans, RowsThatLieAcrossTheTermsAreTransposedOnce) {
  QuantizedProgram p(0);
  const Value image = convert(p.bytes(I8, {64, 200}, false), I32);
  p.function.add_output("y", dot(image, convert(p.bytes(I8, {64, 96}, true), I32), {{0}, {0}}));
  const plan::Plan plan = plan_for(p, "aarch64+dotprod");
  const auto is_transposed = [](const Buffer& buffer) {
    return buffer.residence == Buffer::Residence::Workspace && buffer.type.element == I8 &&
           buffer.type.shape.back() == 64;
  };
  EXPECT_EQ(std::ranges::count_if(plan.entries[0][0].buffers, is_transposed), 1) << to_string(plan);
}

TEST(NarrowPlans, WeightsWithAScaleForEachColumnArePackedAsBytes) {
  QuantizedProgram p(0);
  const Value steps = p.bytes(I8, {64, 96}, true);
  const Value weights = library::dequantize(steps, {}, along(p.scales({96}, true), steps, {1}));
  p.function.add_output("y", matmul(p.array(F32, {4, 64}, false, 0, 1), weights));
  EXPECT_TRUE(loops_of<plan::ProductLoops>(plan_for(p, "x86-64-v3")).at(0).packing.has_value());
}

TEST(NarrowPlans, PartsOfAWeightStayNarrow) {
  QuantizedProgram p(0);
  const Value weights = convert(p.array(F16, {2, 64, 96}, true, -9, 9), F32);
  for (const int half : {0, 1})
    p.function.add_output(
        "y", matmul(p.array(F32, {4, 64}, false, 0, 1), squeeze(slice_axis(weights, 0, half, 1), {0})));
  EXPECT_EQ(bytes_in(plan_for(p, "x86-64-v3"), Buffer::Residence::Library, 4), 0);
}

TEST(NarrowPlans, NoWeightIsWidenedBeforehandOrStored) {
  constexpr int64_t kCount = int64_t{256} * 512;
  const auto expect_bits = [](int bits, const std::function<Value(QuantizedProgram&)>& make) {
    for (const bool is_table : {false, true}) {
      QuantizedProgram p(0);
      const Value weights = make(p);
      p.function.add_output("y", is_table ? take(weights, 0, p.array(I32, {5}, false, 0, 9))
                                          : dot(p.array(F32, {1, 512}, false, 0, 1), weights, {{1}, {1}}));
      for (const auto& [place, residence] :
           {std::pair{"embedded", Buffer::Residence::Library}, {"separate", Buffer::Residence::Weights}}) {
        SCOPED_TRACE(::testing::Message() << bits << " bits, " << place << (is_table ? ", a table" : ""));
        const plan::Plan plan = plan_for(p, "x86-64-v3", {.weights = place});
        EXPECT_GE(bytes_in(plan, residence), kCount * bits / 8);
        EXPECT_LE(bytes_in(plan, residence), kCount * (bits + 1) / 8);
        EXPECT_LT(bytes_in(plan, Buffer::Residence::Workspace), kCount / 2);
      }
    }
  };
  for (const ElementType type : {F16, BF16})
    expect_bits(16,
                [&](QuantizedProgram& p) { return convert(p.array(type, {256, 512}, true, -9, 9), F32); });
  const auto by_blocks = [](Value x) { return library::repeat_each(x, 1, 64); };
  expect_bits(8, [&](QuantizedProgram& p) {
    return library::dequantize(p.bytes(I8, {256, 512}, true), {}, by_blocks(p.scales({256, 8}, true)));
  });
  expect_bits(4, [&](QuantizedProgram& p) {
    return library::dequantize(p.nibbles(U8, {256, 512}), by_blocks(p.nibbles(U8, {256, 8})),
                               by_blocks(p.scales({256, 8}, true)));
  });
}

}  // namespace
}  // namespace ferrule::testing
