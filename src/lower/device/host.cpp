#include "lower/device/host.hpp"

#include "lower/device/launch.hpp"
#include "lower/notes.hpp"
#include "lower/steps.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

using loop::kStatus;
using plan::Step;

/// It calls runtime/device/calls.c.
class HostSteps : public StepEmitter {
 public:
  HostSteps(Common& common, Frame& frame, DeviceAddresses& addresses, Kernels& kernels)
      : StepEmitter(common, frame), addresses_(addresses), kernels_(kernels) {}

  void emit_entry() {
    addresses_.declare_arguments(frame_);
    addresses_.copy_spares(frame_, [&](Reg status) { leave_unless_ok(status); });
    emit_block(common_.entry.body);
    for (int i = 0; i < common_.entry.buffers.size(); ++i) {
      const plan::Buffer& buffer = common_.entry.buffers[i];
      if (buffer.role == plan::Buffer::Role::Output && buffer.residence == plan::Buffer::Residence::Workspace)
        fetch(b_.load(loop::kPointer, {outputs_of(frame_), b_.index(buffer.position)}), i,
              buffer.type.element);
    }
  }

 private:
  void call(const char* symbol, const Regs& arguments) {
    leave_unless_ok(b_.runtime(symbol, kStatus, joined({context_of(frame_)}, arguments)));
  }

  void fetch(Reg to, int buffer, ElementType type) {
    const auto [base, start] = addresses_.handle_of(frame_, buffer);
    call("ferrule_device_fetch", {to, base, start, b_.index(byte_width(type))});
  }

  Reg decision(const plan::Access& access) override {
    const Reg room = b_.stack(8);
    fetch(room, access.buffer(), access.value.element());
    return b_.load({access.value.element()}, {room, b_.index(0)});
  }

  void emit(const plan::Copy& /*action*/, const Step& step) override {
    const Handle to = addresses_.handle_of(frame_, step.writes[0].buffer());
    const Handle from = addresses_.handle_of(frame_, step.reads[0].buffer());
    call("ferrule_device_copy", {to.base, to.offset, from.base, from.offset,
                                 frame_.evaluate(byte_count(step.reads[0].value.type()))});
  }

  void emit(const plan::Launch& action, const Step& step) override {
    const Callee callee = lower_launch(common_.entry, step, common_.leaves, addresses_, kernels_.program);
    std::vector<int64_t>& launched = kernels_.launched;
    const auto number = std::ranges::find(launched, callee.number) - launched.begin();
    if (number == launched.size()) launched.push_back(callee.number);
    const Reg arguments = b_.stack(8 * std::ssize(callee.captures));
    for (int i = 0; i < callee.captures.size(); ++i)
      b_.store(addresses_.value_of(frame_, callee.captures[i]), {arguments, b_.index(i)});
    const Regs launch{b_.index(number), frame_.evaluate(action.blocks), arguments};
    action.counter
        ? call("ferrule_timed_launch",
               joined(launch, {b_.index(plan::kCounters * *action.counter), frame_.evaluate(action.flops)}))
        : call("ferrule_launch", launch);
  }

  bool fill_part(Frame& part, const plan::Block& block) override {
    HostSteps(common_, part, addresses_, kernels_).emit_block(block);
    return true;
  }

  DeviceAddresses& addresses_;
  Kernels& kernels_;
};

}  // namespace

loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program, Kernels& kernels) {
  DeviceAddresses addresses(entry, program);
  Common common{entry, program, addresses};
  Frame frame(addresses.locator());
  HostSteps(common, frame, addresses, kernels).emit_entry();
  loop::Function body = frame.builder().finish();
  body.notes = body_notes(entry);
  return body;
}

}  // namespace ferrule::lower::device
