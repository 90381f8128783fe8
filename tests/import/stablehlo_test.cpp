// StableHLO and HLO text that JAX does not write itself, and bad input.
#include "import/stablehlo/stablehlo.hpp"

#include <gmock/gmock.h>

#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "import/hlo/hlo.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/verifier.hpp"
#include "support/error.hpp"

namespace ferrule::import::stablehlo {
namespace {

using namespace ferrule::testing;
using enum ElementType;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Tensor> results_of(const Model& model, const std::vector<Tensor>& inputs = {}) {
  ir::verify(model.functions[0]);
  return interpreter::run(model.functions[0], inputs);
}

std::vector<double> constant_of(std::string_view literal, std::string_view type) {
  const std::string text = fmt::format(
      "func.func @main() -> {1} {{\n %c = stablehlo.constant dense<{0}> : {1}\n return %c : {1}\n}}", literal,
      type);
  return results_of(read_text(text))[0].doubles();
}

std::string refusal_of(std::string_view body) {
  return error_of(
      [&] { read_text(fmt::format("func.func @main(%x: tensor<2xf32>) {{\n{}\n return\n}}\n", body)); });
}

TEST(StablehloText, ReadsEveryFormOfConstant) {
  EXPECT_THAT(constant_of("[[1.5, -2.0e+1], [0x7F800000, 3]]", "tensor<2x2xf32>"),
              ElementsAre(1.5, -20, INFINITY, 3));
  EXPECT_THAT(constant_of("\"0x0100FFFF\"", "tensor<2xi16>"), ElementsAre(1, -1));
  EXPECT_THAT(constant_of("\"0x003C\"", "tensor<2xf16>"), ElementsAre(1, 1));
  EXPECT_THAT(constant_of("\"0x05\"", "tensor<3xi1>"), ElementsAre(1, 0, 1));
  EXPECT_THAT(constant_of("\"0x000101\"", "tensor<3xi1>"), ElementsAre(0, 1, 1));
  EXPECT_THAT(constant_of("18446744073709551615", "tensor<ui64>"), ElementsAre(0x1p64));
  EXPECT_THAT(constant_of("", "tensor<0x3xf32>"), ElementsAre());
}

TEST(StablehloText, DoesNotExpandASplat) {
  const Model model = read_text(R"(func.func @main() -> tensor<1000000x1000000xf32> {
    %c = stablehlo.constant dense<1.0> : tensor<1000000x1000000xf32>
    return %c : tensor<1000000x1000000xf32>
  })");
  EXPECT_TRUE(model.functions[0].body().results[0].as<ir::Broadcast>());
}

TEST(StablehloText, ReadsTheGenericFormWithAByteOrderMarkAndCrlf) {
  const std::string text =
      "\xEF\xBB\xBF\"builtin.module\"() ({\r\n"
      "\"func.func\"() <{function_type = (tensor<2xf32>) -> tensor<2xf32>, sym_name = \"main\",\r\n"
      "    res_attrs = [{jax.result_info = \"['loss']\"}]}> ({\r\n"
      "^bb0(%x: tensor<2xf32> loc(\"p['w'][0]\")):  // a comment with a {\r\n"
      "  %t = \"stablehlo.tuple\"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tuple<tensor<2xf32>, "
      "tensor<2xf32>>\r\n"
      "  %y = stablehlo.get_tuple_element %t[1] : (tuple<tensor<2xf32>, tensor<2xf32>>) -> tensor<2xf32>\r\n"
      "  \"func.return\"(%y) : (tensor<2xf32>) -> ()\r\n"
      "}) : () -> ()\r\n}) : () -> ()\r\n";
  ASSERT_TRUE(looks_like_text(text));
  const Model model = read_text(text);
  EXPECT_THAT(model.functions[0].input_names, ElementsAre("p.w.0"));
  EXPECT_THAT(model.functions[0].output_names, ElementsAre("result.loss"));
  EXPECT_EQ(model.functions[0].body().results, model.functions[0].body().parameters);
}

TEST(StablehloText, ReducesAndMapsWithRegionsThatBranch) {
  const Model model = read_text(R"(
  func.func @larger(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
    %p = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %r = "stablehlo.if"(%p) ({ stablehlo.return %a : tensor<f32> }, { stablehlo.return %b : tensor<f32> })
        : (tensor<i1>) -> tensor<f32>
    return %r : tensor<f32>
  }
  func.func @main(%x: tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>) {
    %low = stablehlo.constant dense<-9.0> : tensor<f32>
    %top = stablehlo.reduce(%x init: %low) across dimensions = [0] : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
      reducer(%a: tensor<f32>, %b: tensor<f32>) {
        %r = func.call @larger(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
        stablehlo.return %r : tensor<f32>
      }
    %back = stablehlo.reverse %x, dims = [0] : tensor<3xf32>
    %each = "stablehlo.map"(%x, %back) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %r = func.call @larger(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      stablehlo.return %r : tensor<f32>
    }) {dimensions = array<i64: 0>} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    return %top, %each : tensor<f32>, tensor<3xf32>
  })");
  const std::vector<Tensor> results = results_of(model, {Tensor::from_doubles(F32, {3}, {-3, -1, -2})});
  EXPECT_THAT(results[0].doubles(), ElementsAre(-1));
  EXPECT_THAT(results[1].doubles(), ElementsAre(-2, -1, -2));
}

TEST(StablehloText, NormalizesABatchWithTheGradientOfFiniteDifferences) {
  const Model model = read_text(R"(func.func @main(%x: tensor<3x1xf64>) {
    %scale = stablehlo.constant dense<2.0> : tensor<1xf64>
    %y, %mean, %var = "stablehlo.batch_norm_training"(%x, %scale, %scale) {epsilon = 0.5 : f32, feature_index = 1}
        : (tensor<3x1xf64>, tensor<1xf64>, tensor<1xf64>) -> (tensor<3x1xf64>, tensor<1xf64>, tensor<1xf64>)
    %first = stablehlo.constant dense<[[1.0], [0.0], [0.0]]> : tensor<3x1xf64>
    %g:3 = "stablehlo.batch_norm_grad"(%x, %scale, %mean, %var, %first) {epsilon = 0.5 : f32, feature_index = 1}
        : () -> (tensor<3x1xf64>, tensor<1xf64>, tensor<1xf64>)
    return %y, %g#0 : tensor<3x1xf64>, tensor<3x1xf64>
  })");
  const auto at = [&](double step) {
    return results_of(model, {Tensor::from_doubles(F64, {3, 1}, {0, 1 + step, 5})});
  };
  EXPECT_DOUBLE_EQ(at(0)[0].double_at(0), 2 * -2 / std::sqrt(14.0 / 3 + 0.5) + 2);
  EXPECT_NEAR(at(0)[1].double_at(1), (at(1e-6)[0].double_at(0) - at(-1e-6)[0].double_at(0)) / 2e-6, 1e-8);
}

TEST(StablehloText, AsksForAnInputThatDecidesASize) {
  const char* text = R"(func.func @main(%n: tensor<1xi32> loc("n")) -> tensor<?xi32> {
    %y = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
    return %y : tensor<?xi32>
  })";
  EXPECT_THROW(read_text(text), NeedsConstant);
  const Options three{
      [](int /*position*/, const ir::Port& /*input*/) { return Tensor::from_integers(I32, {1}, {3}); }};
  EXPECT_THAT(results_of(read_text(text, three))[0].doubles(), ElementsAre(0, 1, 2));
}

TEST(StablehloText, ListsAllThatIsUnsupportedWithTheUsersLine) {
  EXPECT_THAT(
      refusal_of(R"(%a = "stablehlo.all_reduce"(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("f"("net.py":40:2))
      %b = stablehlo.custom_call @mystery(%x) : (tensor<2xf32>) -> tensor<2xf32>
      %c = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf8E5M2>)"),
      AllOf(HasSubstr("3 kind(s)"), HasSubstr("stablehlo.all_reduce"), HasSubstr("line 2, net.py:40"),
            HasSubstr("one device"), HasSubstr("@mystery"), HasSubstr("f8E5M2")));
}

TEST(StablehloText, RefusesMalformedPrograms) {
  EXPECT_THAT(refusal_of("%y = stablehlo.abs %z : tensor<2xf32>"), HasSubstr("line 2: expected a value"));
  EXPECT_THAT(refusal_of("%y = stablehlo.abs %x : tensor<3xf32>"),
              HasSubstr("declared as f32[3], but is f32[2]"));
  EXPECT_THAT(refusal_of("%y = stablehlo.reverse %x, dims = [4] : tensor<2xf32>"),
              HasSubstr("line 2: stablehlo.reverse"));
  EXPECT_THAT(refusal_of("%y = stablehlo.constant dense<[1.0]> : tensor<2xf32>"), HasSubstr("expected ','"));
  EXPECT_THAT(refusal_of("%y = stablehlo.constant dense_resource<__elided__> : tensor<2xf32>"),
              HasSubstr("elided"));
  EXPECT_THAT(refusal_of("call @main(%x) : (tensor<2xf32>) -> ()"), HasSubstr("calls itself"));
  EXPECT_THAT(refusal_of("stablehlo.abs %x {a = " + std::string(100'000, '[')), HasSubstr("nested"));
}

TEST(HloText, ReadsTheOldStyleWithTypedOperands) {
  const Model model = hlo::read_text(R"(HloModule old
  %add (a: f32[], b: f32[]) -> f32[] {
    %a = f32[] parameter(0)
    %b = f32[] parameter(1)
    ROOT %sum = f32[] add(f32[] %a, f32[] %b)
  }
  ENTRY %main (p: (f32[2,2], f32[])) -> f32[2] {
    %p = (f32[2,2]{0,1}, f32[]) parameter(0), metadata={op_name="state" source_file="a.py" source_line=3}
    %x = f32[2,2]{0,1} get-tuple-element((f32[2,2]{0,1}, f32[]) %p), index=0
    %start = f32[] get-tuple-element((f32[2,2]{0,1}, f32[]) %p), index=1
    ROOT %y = f32[2]{0} reduce(f32[2,2]{0,1} %x, f32[] %start), dimensions={1}, to_apply=%add
  })");
  EXPECT_THAT(model.functions[0].input_names, ElementsAre("state.0", "state.1"));
  const std::vector<Tensor> inputs{Tensor::from_doubles(F32, {2, 2}, {1, 2, 3, 4}),
                                   Tensor::from_doubles(F32, {}, {10})};
  EXPECT_THAT(results_of(model, inputs)[0].doubles(), ElementsAre(13, 17));
}

TEST(HloText, FindsTheSourceLineOfACallerInItsTables) {
  const char* text = R"(HloModule m
  FileNames
  1 "net.py"
  FileLocations
  1 {file_name_id=1 function_name_id=1 line=40 end_line=41}
  StackFrames
  1 {file_location_id=1 parent_frame_id=1}
  f {
    ROOT y = f32[] custom-call(), custom_call_target="mystery"
  }
  ENTRY e {
    ROOT y = f32[] call(), to_apply=f, metadata={stack_frame_id=1}
  })";
  EXPECT_THAT(error_of([&] { hlo::read_text(text); }), HasSubstr("line 9, called from net.py:40"));
}

TEST(HloText, RefusesAnElidedConstant) {
  EXPECT_THAT(
      error_of([] { hlo::read_text("HloModule m\nENTRY e {\n ROOT c = f32[99]{0} constant({...})\n}"); }),
      HasSubstr("line 3: the printer wrote {...}"));
}

}  // namespace
}  // namespace ferrule::import::stablehlo
