#include "lower/steps.hpp"

#include "lower/notes.hpp"
#include "lower/sites.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {

using loop::kStatus;
using plan::Step;

StepEmitter::StepEmitter(Common& common, Frame& frame)
    : common_(common),
      frame_(frame),
      b_(frame.builder()),
      scalars_(frame, common.leaves, common.entry.fused_products, false) {}

void StepEmitter::emit_block(const plan::Block& block) {
  for (const Step& step : block.steps) emit_step(step);
}

void StepEmitter::emit_step(const Step& step) {
  std::visit([&](const auto& action) { emit(action, step); }, step.action);
}

void StepEmitter::emit(const plan::Call& /*action*/, const Step& step) {
  FERRULE_BUG("step {} cannot be a call", step.time);
}
void StepEmitter::emit(const plan::Copy& /*action*/, const Step& step) {
  FERRULE_BUG("step {} cannot be a copy", step.time);
}
void StepEmitter::emit(const plan::Stage& /*action*/, const Step& step) {
  FERRULE_BUG("step {} cannot be a stage", step.time);
}
void StepEmitter::emit(const plan::Launch& /*action*/, const Step& step) {
  FERRULE_BUG("step {} cannot be a launch", step.time);
}

// Work.

void StepEmitter::reading(const Step& step, const std::function<void()>& action) {
  for (const plan::Access& read : step.reads) {
    if (read.order != plan::Access::Order::Updated) common_.leaves.places.emplace(read.value, read.place);
  }
  action();
  for (const plan::Access& read : step.reads) common_.leaves.places.erase(read.value);
}

void StepEmitter::emit(const plan::Scalars& action, const Step& step) {
  reading(step, [&] {
    write_out(scalars_, action.work, map_each(step.writes, std::mem_fn(&plan::Access::place)));
  });
}

void StepEmitter::call_kernel(const plan::Call& action, const Step& step,
                              const std::function<void(const Callee&)>& invoke) {
  const plan::Kernel& kernel = common_.program.plan().kernels[action.kernel];
  const Callee& callee = common_.program.kernel(action.kernel);
  common_.program.annotate(callee, [&] { return kernel_notes(common_.entry, step, kernel, callee); });
  const auto run = [&] {
    for (size_t i = 0; i < kernel.indices.size(); ++i)
      frame_.bind(kernel.indices[i], frame_.evaluate(action.indices[i]));
    // A constant that has turned into immediates has no pointer, and so no room in the library.
    std::unordered_set<std::string> wanted;
    for (const Capture& capture : callee.captures) wanted.insert(capture.name);
    for (int i = 0; i < action.arguments.size(); ++i) {
      if (wanted.contains(argument_name(i)))
        frame_.bind_name(argument_name(i), frame_.pointer(action.arguments[i]));
    }
    invoke(callee);
  };
  const Reg has_work = frame_.is_not_negative(kernel.elements() - 1);
  has_work ? b_.if_then(has_work, run) : run();
}

void StepEmitter::emit_tile(const plan::RowTile& tile, const plan::Block& block, const Index& fixed,
                            const Size& quanta, const Size& end) {
  const Index variables = joined(tile.position(), {tile.quanta(), tile.count()});
  const Index values = joined(fixed, {quanta, min(end - quanta * tile.quantum, tile.rows)});
  for (size_t i = 0; i < variables.size(); ++i) frame_.bind(variables[i], frame_.evaluate(values[i]));
  emit_block(block);
}

// Functions.

void StepEmitter::emit(const plan::Part& /*action*/, const Step& step) {
  Frame part(common_.addresses.locator(), false);
  common_.program.suit(part);
  common_.addresses.begin_function(part, step.time);
  const bool has_status = fill_part(part, step.blocks[0]);
  const Reg status = finish(part, step, has_status ? kStatus : loop::kNothing).call_from(frame_);
  if (has_status) leave_unless_ok(status);
}

Callee StepEmitter::finish(Frame& frame, const Step& step, loop::Type result) {
  Callee callee =
      common_.program.finish(frame, fmt::format("{}.step{}", common_.entry.signature.name, step.time),
                             common_.entry.tier, result, step.as<plan::Launch>());
  common_.program.annotate(callee, [&] { return part_notes(common_.entry, step, callee); });
  return callee;
}

void StepEmitter::leave_unless_ok(Reg status) {
  b_.if_rarely(not_equal(status, FERRULE_OK), [&] { b_.leave(status); });
}

// Control flow.

void StepEmitter::emit(const plan::Check& action, const Step& /*step*/) {
  check(action.constraint, action.constraint.is_check ? std::optional(FERRULE_CHECK_FAILED) : std::nullopt);
}

void StepEmitter::check(const ir::Require& constraint, std::optional<ferrule_status> status) {
  b_.if_rarely(equal(frame_.evaluate(constraint.condition), 0), [&] {
    const auto count = std::ssize(constraint.details);
    const Reg details = b_.stack(8 * count);
    for (int i = 0; i < count; ++i) b_.store(frame_.evaluate(constraint.details[i]), {details, b_.index(i)});
    const Tensor text =
        Tensor::from_bytes(ElementType::U8, {std::ssize(constraint.message) + 1}, constraint.message.c_str());
    const Reg usual = b_.runtime(
        "ferrule_fail_constraint", kStatus,
        {context_of(frame_), common_.program.data_address(frame_, text), details, b_.index(count)});
    b_.leave(status ? b_.bits(kStatus, {*status}) : usual);
  });
}

Reg StepEmitter::decision(const plan::Access& access) {
  return frame_.load(access.buffer(), 0, access.value.element());
}

Reg StepEmitter::cancel_flag() {
  return b_.runtime("ferrule_cancel_flag", loop::kPointer, {context_of(frame_)});
}

void StepEmitter::repeat(const plan::Repeat& action, const Turn& turn) {
  frame_.loop(action.count, [&](const Size& index) { turn({index}); });
}

void StepEmitter::emit(const plan::Repeat& action, const Step& step) {
  common_.leaves.sizes[action.parameter] = action.index;
  repeat(action, [&](const Index& index) {
    frame_.bind(action.index, frame_.evaluate(index[0]));
    emit_block(step.blocks[0]);
  });
}

void StepEmitter::emit(const plan::While& action, const Step& step) {
  const int64_t limit = action.most_turns;
  const Reg turns_left = limit > 0 ? b_.variable(b_.index(limit)) : Reg{};
  const Reg cancel = cancel_flag();
  b_.forever([&] {
    emit_block(step.blocks[0]);
    b_.effect(loop::Opcode::Break, {}, {~decision(step.blocks[0].results[0])});
    if (cancel) {
      b_.if_rarely(not_equal(b_.runtime("ferrule_read_flag", {ElementType::I32}, {cancel}), 0),
                   [&] { b_.leave(b_.runtime("ferrule_fail_cancelled", kStatus, {context_of(frame_)})); });
    }
    if (turns_left) {
      const Reg left = b_.get(turns_left);
      const std::string place = step.node->origin ? " at " + *step.node->origin : "";
      check({frame_.name(left, limit), fmt::format("the loop{} needs more than {} iterations", place, limit)},
            FERRULE_TOO_MANY_ITERATIONS);
      b_.set(turns_left, left - 1);
    }
    emit_block(step.blocks[1]);
  });
}

void StepEmitter::emit(const plan::Branch& action, const Step& step) {
  Reg choice;
  if (const auto* size = std::get_if<Size>(&action.choice)) {
    choice = frame_.evaluate(*size);
  } else if (common_.program.plan().is_for_gpu && !step.reads.empty()) {
    choice = decision(step.reads[0]);
  } else {
    reading(step, [&] { choice = scalars_.at(std::get<ir::Value>(action.choice), {}); });
  }
  emit_cases(step.blocks, convert(choice, ElementType::I64), 0);
}

void StepEmitter::emit_cases(const std::vector<plan::Block>& cases, Reg choice, size_t position) {
  if (position + 1 == cases.size()) return emit_block(cases[position]);
  b_.if_then(
      equal(choice, static_cast<double>(position)), [&] { emit_block(cases[position]); },
      [&] { emit_cases(cases, choice, position + 1); });
}

}  // namespace ferrule::lower
