// Faults that would give a silently wrong number, put into sound plans.
#include <gmock/gmock.h>

#include "helpers/planned.hpp"
#include "ir/builder.hpp"
#include "support/error.hpp"

namespace ferrule::testing {
namespace {

using namespace ir;

void expect_fault(const plan::Plan& plan, const std::string& words) {
  EXPECT_THAT([&] { verify(plan); }, ::testing::ThrowsMessage<InternalError>(::testing::HasSubstr(words)));
}

plan::Entry& entry_of(plan::Plan& plan) { return plan.entries[0][0]; }

/// Gives a buffer's every use to another.
void merge_buffers(plan::Plan& plan, int from, int to) {
  const auto move = [&](plan::Accesses& accesses) {
    for (plan::Access& access : accesses)
      access.place.buffer = access.buffer() == from ? to : access.buffer();
  };
  for_each_step(entry_of(plan).body, [&](plan::Step& step) {
    move(step.reads);
    move(step.writes);
    if (auto* call = std::get_if<plan::Call>(&step.action)) std::ranges::replace(call->arguments, from, to);
  });
}

Value running(Value x) { return cumulative(BinaryOp::Add, x, 0); }

TEST(PlanVerifier, CatchesOverlappingSquaresInAnUpdateInPlace) {
  for (const bool in_a_loop : {false, true}) {
    ir::Function f;
    const Values x{input(f, {20, 37}), input(f, {37, 20})};
    const auto turn = [&](Value, const Values& state) {
      return Values{state[0] * 2 + transpose(x[1], {1, 0})};
    };
    f.add_output("y", in_a_loop ? repeat(*f.graph, 3, {x[0]}, turn)[0] : turn({}, x)[0]);
    plan::Plan plan = plan_of(f);
    for (plan::Kernel& kernel : plan.kernels) {
      if (auto* squares = std::get_if<plan::SquareLoops>(&kernel.loops)) squares->overlap = true;
    }
    expect_fault(plan, in_a_loop ? "while that still reads it" : "('x0') may be an output");
  }
}

/// The loop reads the input before it writes the output, but does so in every turn.
plan::Plan plan_of_a_loop_over_an_input() {
  ir::Function f;
  const Value x = input(f, {40});
  const auto turn = [&](Value i, const Values&) {
    return Values{running(running(x + convert(i, x.element())))};
  };
  f.add_output("y", repeat(*f.graph, 3, {full_like(x, 1)}, turn)[0]);
  return plan_of(f);
}

TEST(PlanVerifier, CatchesAnInputsCopyThatEndsBeforeTheLoopDoes) {
  plan::Plan plan = plan_of_a_loop_over_an_input();
  const plan::Time last_read = steps_of<plan::Repeat>(plan).at(0)->blocks[0].steps[0].time;
  entry_of(plan).buffers[entry_of(plan).spares.at(0).copy].lifetime.last = last_read;
  expect_fault(plan, "beyond its lifetime");
}

TEST(PlanVerifier, CatchesAnInputThatEveryRowTileReads) {
  ir::Function f;
  const Values x{input(f, {192, 24}), input(f, {24, 64})};
  f.add_output("y", matmul(abs(matmul(x[0], x[1])), weights(f, {64, 8})));
  plan::Plan plan = plan_of(f);
  ASSERT_EQ(steps_of<plan::Stage>(plan).size(), 1);
  entry_of(plan).spares.clear();
  expect_fault(plan, "('x1') may be an output");
}

TEST(PlanVerifier, CatchesAnOutputThatIsNotCompared) {
  plan::Plan plan = plan_of_a_loop_over_an_input();
  entry_of(plan).spares.at(0).outputs.clear();
  expect_fault(plan, "not copied for every output");
}

TEST(PlanVerifier, CatchesBuffersThatAreReusedTooSoon) {
  ir::Function f;
  const Value first = running(input(f, {100}));
  f.add_output("y", running(running(first)) + first);
  const plan::Plan sound = plan_of(f);
  const auto buffer = [&](int step) { return steps_of<plan::Call>(sound).at(step)->writes[0].buffer(); };

  plan::Plan plan = sound;
  merge_buffers(plan, buffer(2), buffer(0));
  expect_fault(plan, "no longer holds what step 4 reads");
  plan = sound;
  merge_buffers(plan, buffer(2), buffer(1));
  expect_fault(plan, "while that still reads it");
  plan = sound;
  entry_of(plan).buffers[buffer(2)].offset = entry_of(plan).buffers[buffer(0)].offset + 64;
  expect_fault(plan, "overlaps buffer");
}

TEST(PlanVerifier, CatchesAWriteThatTheNextTurnWouldRead) {
  ir::Function f;
  const Value outer = running(input(f, {100}));
  const auto turn = [&](Value, const Values& state) {
    return Values{running(running(running(state[0] + outer)))};
  };
  f.add_output("y", repeat(*f.graph, 3, {full_like(outer, 1)}, turn)[0]);
  plan::Plan plan = plan_of(f);
  const int inner = steps_of<plan::Repeat>(plan).at(0)->blocks[0].steps[1].writes[0].buffer();
  merge_buffers(plan, inner, steps_of<plan::Call>(plan)[0]->writes[0].buffer());
  expect_fault(plan, "before the next turn");
}

TEST(PlanVerifier, CatchesTilesThatOneWorkerReusesWhileAnotherIsBehind) {
  ir::Function f;
  Value x = input(f, {4096, 16});
  for (const int64_t width : {64, 32, 48, 16})
    x = tanh(matmul(x, weights(f, {x.extent(1).constant(), width})));
  f.add_output("y", x);
  const plan::Plan sound = plan_of(f, {.threads = 2});
  const plan::Step& first = steps_of<plan::Stage>(sound).at(0)->blocks[0].steps[0];
  plan::Plan plan = sound;
  entry_of(plan).buffers[first.writes[0].buffer()].lifetime = {first.time, first.time + 1};
  expect_fault(plan, "beyond its lifetime");
  plan = sound;
  entry_of(plan).buffers[first.writes[0].buffer()].worker_bytes.reset();
  expect_fault(plan, "by all workers");
}

TEST(PlanVerifier, CatchesRegistersThatCrossFunctions) {
  ir::Function f;
  Value x = input(f, {});
  for (int i = 0; i < 20; ++i) x = exp(x) * x;
  f.add_output("y", x);
  target::Target target = target::find_target("x86-64-v4");
  target.largest_function = 100;
  plan::Plan plan = plan_of(f, {}, target);
  for (plan::Buffer& buffer : entry_of(plan).buffers) {
    if (buffer.residence == plan::Buffer::Residence::Workspace)
      buffer.residence = plan::Buffer::Residence::Registers;
  }
  expect_fault(plan, "registers of another function");
}

}  // namespace
}  // namespace ferrule::testing
