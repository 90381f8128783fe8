// The C back end against the interpreter, under each compiler that it is meant for.
#include <gtest/gtest.h>

#include <cstdlib>

#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "ir/printer.hpp"

namespace ferrule::testing {
namespace {

struct Build {
  const char* name;
  const char* compiler;
  const char* flags;
  const char* target;
};

std::ostream& operator<<(std::ostream& stream, const Build& build) { return stream << build.name; }

constexpr const char* kStrict = "-Wall -Wextra -pedantic -Werror ";

class SourceRandomPrograms : public ::testing::TestWithParam<Build> {
  void SetUp() override {
    ::setenv("CC", GetParam().compiler, 1);
    ::setenv("CFLAGS", (std::string(kStrict) + GetParam().flags).c_str(), 1);
  }
  void TearDown() override {
    ::unsetenv("CC");
    ::unsetenv("CFLAGS");
  }
};

TEST_P(SourceRandomPrograms, AgreeWithTheInterpreter) {
  const target::Target target = target::find_target(GetParam().target);
  // Each build has programs of its own.
  const auto first =
      static_cast<uint32_t>(1000 * std::string_view(GetParam().name).size() + GetParam().name[0]);
  for (const uint32_t number : test_seeds(3)) {
    const uint32_t seed = first + number;
    SCOPED_TRACE(seed);
    const ir::Function function = random_program(seed);
    const Model model = compile_function(function, target, {.emit = "c"});
    for (uint32_t trial = 0; trial < 3; ++trial) {
      const std::vector<Tensor> inputs = random_inputs(function, 3 * seed + trial);
      const std::vector<Tensor> want = interpreter::run(function, inputs);
      ASSERT_TRUE(are_close(run_guarded(model, inputs), want)) << to_string(function);
      ASSERT_TRUE(are_close(run_aliased(model, inputs), want)) << "in place:\n" << to_string(function);
    }
  }
}

// Some targets have instructions for this, which C cannot name.
TEST_P(SourceRandomPrograms, ConvertHalves) {
  const std::vector<double> values{0, 1, -0.1, 2049, 65519.9, 65520, 6e-8, 1e-10, -3e-5};
  const std::vector<Tensor> inputs{Tensor::from_doubles(ElementType::F32, {std::ssize(values)}, values),
                                   Tensor::from_doubles(ElementType::F16, {std::ssize(values)}, values)};
  ir::Function function;
  function.add_output("narrowed", convert(function.add_input("x", ir::type_of(inputs[0])), ElementType::F16));
  function.add_output("widened", convert(function.add_input("y", ir::type_of(inputs[1])), ElementType::F32));
  const Model model = compile_function(function, GetParam().target, {.emit = "c"});
  EXPECT_TRUE(are_close(run_guarded(model, inputs), interpreter::run(function, inputs)));
}

// For AVX-512, Clang 19 gives `c ? (x & k) | (y & ~k) : x` one instruction with the wrong truth table.
TEST_P(SourceRandomPrograms, ChooseBetweenMergedBits) {
  using enum ElementType;
  std::vector<double> values(200);
  for (size_t i = 0; i < values.size(); ++i) values[i] = 7919.5 * static_cast<double>(i * 37 % 101) - 400000;
  ir::Function function;
  std::vector<Tensor> inputs;
  for (const ElementType type : {F32, F64, I32, I64}) {
    inputs.push_back(Tensor::from_doubles(type, {std::ssize(values)}, values));
    const std::string name(to_string(type));
    const ir::Value given = function.add_input(name, ir::type_of(inputs.back()));
    if (is_float(type)) {
      function.add_output(name + "_root", unary(ir::UnaryOp::Cbrt, abs(given) + 0.5));
      continue;
    }
    const ir::Value x = given * 3;
    const ir::Value y = given * 1237;
    function.add_output(name + "_first", select(given > 0, (x & 0xff00) | (y & ~0xff00), x));
    function.add_output(name + "_second", select(given > 0, (y & ~0xff00) | (x & 0xff00), x));
    function.add_output(name + "_sum", select(given > 0, (x & 0xff00) + (y & ~0xff00), y));
  }
  const Model model = compile_function(function, GetParam().target, {.emit = "c"});
  EXPECT_TRUE(are_close(run_guarded(model, inputs), interpreter::run(function, inputs)));
}

#define UBSAN " -O1 -fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error"

INSTANTIATE_TEST_SUITE_P(
    Builds, SourceRandomPrograms,
    ::testing::Values(Build{"gcc", "gcc", "-std=c99", "portable"},
                      Build{"clang", "clang-19", "-std=c99", "portable"},
                      Build{"gcc_ubsan", "gcc", "-std=c99 -DFERRULE_PLAIN_C" UBSAN, "portable"},
                      Build{"clang_ubsan", "clang-19", "-std=c99" UBSAN, "portable"},
                      Build{"as_cpp", "g++", "-std=c++11", "portable"},
                      Build{"gcc_vectors", "gcc", "-std=c99", "native"},
                      Build{"clang_vectors", "clang-19", "-std=c99", "native"},
                      Build{"vectors_ubsan", "clang-19", "-std=c99" UBSAN, "native"},
                      Build{"vectors_as_cpp", "g++", "-std=c++17", "x86-64-v2"},
                      Build{"widest_vectors_anywhere", "clang-19", "-std=c99", "x86-64-v4"}),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace ferrule::testing
