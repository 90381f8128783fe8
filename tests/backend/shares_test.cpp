// A long program is compiled in shares, on all cores, and must still be one library.
#include <sched.h>

#include <atomic>
#include <regex>
#include <set>

#include "backend/llvm/cores.hpp"
#include "backend/llvm/partition.hpp"
#include "driver/pipeline.hpp"
#include "helpers/compiled.hpp"
#include "helpers/expect_close.hpp"
#include "helpers/files.hpp"
#include "helpers/random_program.hpp"
#include "interpreter/interpreter.hpp"
#include "library/spectra.hpp"
#include "loop/builder.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

/// Kernels that all differ, with constants, a slow path, a routine, and one product that repays threads.
ir::Function long_program() {
  ir::Function function;
  function.name = "main";
  const Value x = function.add_input("x", {ElementType::F64, {128, 128}});
  const Value product = matmul(x, x);
  Values sums;
  for (int width = 20; width < 50; ++width) {
    const Value part = slice(product, {0, 0}, {width, width});
    const Tensor factors = Tensor::from_doubles(ElementType::F64, {2}, {1.0 / width, 2.0 / width});
    const Value total = sum(sin(transpose(part, {1, 0})) * part, {0, 1});
    sums.push_back(broadcast(total, {2}, {}) * constant(*function.graph, factors));
  }
  sums.push_back(library::hermitian_eigen(slice(x, {0, 0}, {20, 20}))[1]);
  function.add_output("y", concat(sums, 0));
  return function;
}

backend::Library build(const std::string& name, const std::string& target = "native", int threads = 2) {
  std::vector<ir::Function> functions;
  functions.push_back(long_program());
  return driver::build_library(std::move(functions), {.name = name, .target = target, .threads = threads});
}

std::string output_of(const std::vector<std::string>& words) {
  const Finished finished = run_process(words);
  EXPECT_EQ(finished.status, 0) << finished.errors;
  return finished.output;
}

TEST(Shares, AgreeWithTheInterpreter) {
  const ir::Function function = long_program();
  const std::vector<Tensor> inputs = random_inputs(function, 1);
  std::vector<ir::Function> functions;
  functions.push_back(long_program());
  // Only what one share needs of another is ever hidden.
  EXPECT_THAT(driver::text_after("codegen", {{.functions = std::move(functions)}}, {}),
              ::testing::HasSubstr(".hidden"));
  expect_close(run_guarded(compile_function(function), inputs), interpreter::run(function, inputs), 1e-9);
}

TEST(Shares, GiveTheSameBytesOnOneCore) {
  const std::string on_all = build("net").object;
  cpu_set_t all;
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  const std::string on_one = build("net").object;
  sched_setaffinity(0, sizeof all, &all);
  EXPECT_TRUE(on_one == on_all);
}

/// It calls each library on a painted stack, and prints how much of that was used.
constexpr const char* kCaller = R"(
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include "ferrule/abi.h"
typedef ferrule_status model(ferrule_context*, const double*, double*);
model first_main, second_main;
static _Alignas(4096) char stack[1 << 20];
static char workspace[1 << 22];
static double x[128 * 128], y[2][80];
static void* call(void* failed) {
  ferrule_context context;
  ferrule_context_init(&context, workspace, sizeof workspace);
  if (first_main(&context, x, y[0]) != FERRULE_OK) return failed;
  char* deepest = stack;
  while (*deepest == 0x5a) ++deepest;
  printf("%td", (char*)&context - deepest);
  return second_main(&context, x, y[1]) == FERRULE_OK ? NULL : failed;
}
int main(void) {
  for (int i = 0; i < 128 * 128; ++i) x[i] = i % 23;
  memset(stack, 0x5a, sizeof stack);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, sizeof stack);
  pthread_t thread;
  void* result = x;
  if (pthread_create(&thread, &attributes, call, x) == 0) pthread_join(thread, &result);
  return result != NULL || y[0][0] == 0 || memcmp(y[0], y[1], sizeof y[0]) != 0;
})";

TEST(Shares, LinkStaticallyBesideOthersAndKeepToTheirStack) {
  const TemporaryFolder folder;
  const backend::Library first = build("first", "native", 1);
  backend::write_static_library(first, folder / "first.a");
  backend::write_static_library(build("second"), folder / "second.a");
  write_file(folder / "caller.c", kCaller);
  output_of({"cc", "-pthread", "-Wl,--gc-sections,--fatal-warnings", "-I", source_path("include"),
             folder / "caller.c", folder / "first.a", folder / "second.a", "-o", folder / "caller"});
  const int64_t used = std::stol(output_of({folder / "caller"}));
  EXPECT_LE(used, first.functions[0].stack_bytes.value_or(0));
  EXPECT_GT(used, first.functions[0].stack_bytes.value_or(0) / 4);
}

TEST(Shares, ExportOnlyTheInterfaceAndHaveOneRuntime) {
  for (const char* target : {"x86-64", "aarch64"}) {
    const TemporaryFolder folder;
    const backend::Library library = build("net", target);
    backend::write_shared_library(library, folder / "net.so");
    backend::write_static_library(library, folder / "net.a");
    const std::string listing = output_of({"nm", "--defined-only", folder / "net.a"});
    const std::regex line(R"((\w) (\S+)\n)");
    std::multiset<std::string> global;
    std::multiset<std::string> local;
    for (std::sregex_iterator each(listing.begin(), listing.end(), line), end; each != end; ++each)
      (std::isupper(each->str(1)[0]) != 0 ? global : local).insert(each->str(2));
    EXPECT_THAT(global, ::testing::ElementsAre("net_library", "net_main", "net_main_workspace_bytes"));
    for (const char* symbol : {"pool", "ferrule_spread", "ferrule_reduce_angles"})
      EXPECT_EQ(local.count(symbol), 1) << symbol;
  }
}

// Clang's -fsanitize=function reads the bytes before a function that is called through a pointer.
TEST(Shares, BeginWithNoFunction) {
  const TemporaryFolder folder;
  backend::write_shared_library(build("net"), folder / "net.so");
  const std::string sections = output_of({"readelf", "--sections", "--wide", folder / "net.so"});
  const std::string symbols = output_of({"nm", "--numeric-sort", folder / "net.so"});
  std::smatch code;
  std::smatch first;
  ASSERT_TRUE(std::regex_search(sections, code, std::regex(R"(\.text +PROGBITS +(\w+))")));
  ASSERT_TRUE(std::regex_search(symbols, first, std::regex(R"((\w+) [tT] )")));
  EXPECT_GE(std::stol(first.str(1), nullptr, 16), std::stol(code.str(1), nullptr, 16) + 8);
}

/// Functions that each move 64 vectors in a turn of a loop.
loop::Program copiers(int count, int64_t stride) {
  loop::Program program;
  for (int i = 0; i < count; ++i) {
    loop::Builder b;
    const loop::Reg memory = b.argument(loop::kPointer);
    b.for_each(b.index(100), [&](loop::Reg turn) {
      for (int k = 0; k < 64; ++k)
        b.store(b.load({ElementType::F32, 8}, {memory, turn + k, b.index(stride)}), {memory, turn});
    });
    program.functions.push_back(b.finish());
  }
  return program;
}

TEST(Shares, AreMadeOfLongProgramsAndAreLightWhereLanesMoveSingly) {
  const target::Target x86 = target::find_target("x86-64-v3");
  const auto effort = [](const loop::Program& program, const target::Target& target) {
    const backend::Partition partition(program, target);
    EXPECT_GT(partition.size(), 3);
    return partition.effort(partition.functions()[0].share);
  };
  EXPECT_EQ(backend::Partition(copiers(2, 1), x86).size(), 1);
  EXPECT_EQ(effort(copiers(100, 1), x86), backend::Effort::Full);
  EXPECT_EQ(effort(copiers(100, 9), x86), backend::Effort::Light);
  EXPECT_EQ(effort(copiers(100, 9), target::find_target("cortex-a53")), backend::Effort::Full);
}

TEST(Cores, DoEachTaskOnceAndReportTheFirstFailure) {
  std::vector<std::atomic<int>> counts(4);
  backend::run_on_cores({3, 1, 0, 2}, [&](int task) { ++counts[task]; });
  for (const std::atomic<int>& count : counts) EXPECT_EQ(count, 1);
  EXPECT_EQ(error_of([] {
              backend::run_on_cores({3, 1, 0, 2},
                                    [](int task) { task == 3 ? void() : fail("task {}", task); });
            }),
            "task 1");
}

}  // namespace
}  // namespace ferrule::testing
