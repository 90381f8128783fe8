// The C ABI as loop IR, round bodies that are written by hand or have very many arrays.
#include "lower/interface/interface.hpp"

#include <array>
#include <cmath>
#include <set>

#include "driver/compile.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "ir/builder.hpp"
#include "loop/builder.hpp"

namespace ferrule::testing {
namespace {

using ir::Size;
using loop::Reg;

/// The body calls a part, which fails for a size of 1, and otherwise writes `value`.
lower::Lowered in_two_parts(double value) {
  lower::Lowered lowered;
  loop::Builder part;
  const Reg size = part.argument(loop::kIndex);
  part.if_rarely(equal(size, 1), [&] { part.leave(part.number(loop::kStatus, FERRULE_BAD_SIZE)); });
  part.store(part.number({ElementType::F64}, value), {part.argument(loop::kPointer), part.index(0)});
  loop::Function& function = lowered.program.functions.emplace_back(part.finish());
  function.result = loop::kStatus;
  function.name = "a \"name\"\n.byte 0";

  loop::Builder b;
  loop::Regs given;
  for (int i = 0; i < 5; ++i) given.push_back(b.argument(loop::kPointer));
  b.leave(
      b.call(0, loop::kStatus,
             {b.load(loop::kIndex, {given[1], b.index(0)}), b.load(loop::kPointer, {given[3], b.index(0)})}));
  const Size n = Size::variable("n");
  lower::Entry& entry = lowered.entries.emplace_back();
  entry.signature = {"main", {n}, {{"x", {ElementType::F64, {n}}}}, {{"y", {ElementType::F64, {}}}}};
  entry.bodies.push_back(b.finish());
  return lowered;
}

lower::Interface interface_of(lower::Lowered lowered, const lower::InterfaceOptions& options = {"net"}) {
  return lower::add_interface(std::move(lowered), target::find_target("native"), options);
}

TEST(Interface, PassesOnTheStatusOfAPart) {
  const Model model = driver::load_library(
      backend::make_library(interface_of(in_two_parts(2.5)), target::find_target("native")));
  ferrule_context context;
  ferrule_context_init(&context, nullptr, 0);
  const std::array<double, 2> x{};
  double y = 0;
  const auto call = [&](int64_t n) {
    return model.info().call(&context, &n, std::array<const void*, 1>{x.data()}.data(),
                             std::array<void*, 1>{&y}.data());
  };
  EXPECT_EQ(call(1), FERRULE_BAD_SIZE);
  EXPECT_EQ(y, 0);
  EXPECT_EQ(call(2), FERRULE_OK);
  EXPECT_EQ(y, 2.5);
}

TEST(Interface, HasAnotherHashWheneverTheLibraryDiffers) {
  const auto hash_of = [](lower::Lowered lowered, const lower::InterfaceOptions& options = {"net"}) {
    return hash(interface_of(std::move(lowered), options).program, "");
  };
  const auto with_data = [](int64_t middle) {
    lower::Lowered lowered = in_two_parts(1);
    Tensor contents(ElementType::I64, {100000});
    contents.set_integer(54321, middle);
    lowered.program.data = {{{0, contents}}, contents.byte_count()};
    return lowered;
  };
  EXPECT_EQ(hash_of(with_data(1)), hash_of(with_data(1)));
  const std::set<uint64_t> all{hash_of(in_two_parts(1)),
                               hash_of(in_two_parts(std::nan("1"))),
                               hash_of(in_two_parts(std::nan("2"))),
                               hash_of(with_data(1)),
                               hash_of(with_data(2)),
                               hash_of(in_two_parts(1), {"other"}),
                               hash_of(in_two_parts(1), {"net", "another target"}),
                               hash_of(in_two_parts(1), {"net", "", true})};
  EXPECT_EQ(all.size(), 8);
}

TEST(Interface, RefusesTwoFunctionsForOneSymbol) {
  lower::Lowered lowered = in_two_parts(1);
  lowered.entries[0].signature.name = "library";
  EXPECT_THAT(error_of([&] { interface_of(std::move(lowered)); }), ::testing::HasSubstr("'net_library'"));
}

/// Constant extents, repeated ones, and more different ones than one function computes or tests.
TEST(Interface, MeasuresVeryManyArrays) {
  constexpr int kArrays = 210;
  ir::Function function;
  const Size n = Size::variable("n");
  const Size m = Size::variable("m");
  function.add_output("y", -function.add_input("x", {ElementType::F32, {n, m}}));
  const auto extent = [](int i, auto size) {
    return i % 3 == 0 ? i + 0 * size : size + (i % 3 == 1 ? i : 0);
  };
  for (int i = 0; i < kArrays; ++i)
    function.add_input(fmt::format("x{}", i), {ElementType::I8, {extent(i, n), m}});
  const Model model = compile_function(function);
  const ferrule_function_info& info = model.info();

  Dims expected{5, 3};
  for (int i = 0; i < kArrays; ++i) expected.insert(expected.end(), {extent(i, int64_t{5}), 3});
  expected.insert(expected.end(), {5, 3});
  Dims dims(expected.size());
  info.dims_from_sizes(Dims{5, 3}.data(), dims.data());
  EXPECT_EQ(dims, expected);
  Dims sizes(2);
  info.sizes_from_dims(expected.data(), sizes.data());
  EXPECT_EQ(sizes, (Dims{5, 3}));
  EXPECT_GE(info.workspace_bytes(Dims{1 << 20, 1 << 20}.data()), 0);
  EXPECT_EQ(info.workspace_bytes(Dims{INT32_MAX, INT32_MAX}.data()), -1);
  const std::vector<Tensor> inputs = random_inputs(function, 2);
  expect_close(run_guarded(model, inputs), interpreter::run(function, inputs));
}

}  // namespace
}  // namespace ferrule::testing
