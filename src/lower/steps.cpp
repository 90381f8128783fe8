#include "lower/steps.hpp"

#include "lower/addresses.hpp"
#include "lower/notes.hpp"
#include "lower/sites.hpp"
#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::lower {
namespace {

using loop::kIndex;
using loop::kStatus;
using plan::Step;

bool may_fail(const plan::Block& block) {
  bool found = false;
  for_each_step(block, [&](const Step& step) { found |= step.as<plan::Check>() || step.as<plan::While>(); });
  return found;
}

/// What the functions of one entry share.
struct Common {
  const plan::Entry& entry;
  ProgramBuilder& program;
  Addresses addresses{entry, program};
  plan::Leaves leaves;  ///< The indices of all loops, and the places that the step at hand reads.
};

/// Emits steps into one function.
class StepEmitter {
 public:
  StepEmitter(Common& common, Frame& frame)
      : common_(common),
        frame_(frame),
        b_(frame.builder()),
        scalars_(frame, common.leaves, common.entry.fused_products, false) {}

  void emit(const plan::Block& block) {
    for (const Step& step : block.steps)
      std::visit([&](const auto& action) { emit(action, step); }, step.action);
  }

 private:
  // Work.

  void reading(const Step& step, const std::function<void()>& action) {
    for (const plan::Access& read : step.reads) {
      if (read.order != plan::Access::Order::Updated) common_.leaves.places.emplace(read.value, read.place);
    }
    action();
    for (const plan::Access& read : step.reads) common_.leaves.places.erase(read.value);
  }

  void emit(const plan::Scalars& action, const Step& step) {
    reading(step, [&] {
      write_out(scalars_, action.work, map_each(step.writes, std::mem_fn(&plan::Access::place)));
    });
  }

  void emit(const plan::Copy& /*action*/, const Step& step) {
    b_.runtime("ferrule_copy", kIndex,
               {frame_.pointer(step.writes[0].buffer()), frame_.pointer(step.reads[0].buffer()),
                frame_.evaluate(byte_count(step.reads[0].value.type()))});
  }

  void emit(const plan::Call& action, const Step& step) {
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
      kernel.workers > 1 ? spread(callee, kernel.workers, kernel.surplus) : void(callee.call_from(frame_));
    };
    const auto timed_run = [&] { action.counter ? time(action, run) : run(); };
    const Reg has_work = frame_.is_not_negative(kernel.elements() - 1);
    has_work ? b_.if_then(has_work, timed_run) : timed_run();
  }

  /// On all workers where that pays and no outer team is at work, and otherwise as a team of one.
  void spread(const Callee& callee, int workers, const Size& surplus) {
    const Regs arguments = callee.arguments_from(frame_);
    Reg pays = frame_.is_not_negative(surplus);
    if (frame_.has_team()) pays = both(pays, equal(frame_.team_size(), 1));
    const auto on_all = [&] {
      b_.effect(loop::Opcode::Spread, {}, joined({context_of(frame_), b_.index(workers)}, arguments),
                {callee.number});
    };
    const auto on_one = [&] {
      b_.call(callee.number, loop::kNothing, joined({b_.index(0), b_.index(1)}, arguments));
    };
    pays ? b_.if_then(pays, on_all, on_one) : on_all();
  }

  void time(const plan::Call& action, const std::function<void()>& run) {
    const Reg start = b_.runtime("ferrule_ticks", kIndex, {});
    run();
    const Reg ticks = b_.runtime("ferrule_ticks", kIndex, {}) - start;
    int64_t position = plan::kCounters * *action.counter;
    for (const Reg amount : {ticks, b_.index(1), frame_.evaluate(action.flops)}) {
      const loop::Access counter{workspace_of(frame_), b_.index(position++)};
      b_.store(b_.load(kIndex, counter) + amount, counter);
    }
  }

  // Functions.

  void emit(const plan::Part& /*action*/, const Step& step) {
    Frame part(common_.addresses.locator(), false);
    common_.addresses.begin_function(part, step.time);
    StepEmitter(common_, part).emit(step.blocks[0]);
    const bool has_status = may_fail(step.blocks[0]);
    const Reg status = finish(part, step, has_status ? kStatus : loop::kNothing).call_from(frame_);
    if (has_status) b_.if_rarely(not_equal(status, FERRULE_OK), [&] { b_.leave(status); });
  }

  Callee finish(Frame& frame, const Step& step, loop::Type result) {
    Callee callee = common_.program.finish(
        frame, fmt::format("{}.step{}", common_.entry.signature.name, step.time), common_.entry.tier, result);
    common_.program.annotate(callee, [&] { return part_notes(common_.entry, step, callee); });
    return callee;
  }

  // Stages.

  void emit(const plan::Stage& action, const Step& step) {
    if (action.workers == 1) return cover(action.tile, step.blocks[0]);
    Frame stage(common_.addresses.locator(), true);
    StepEmitter(common_, stage).cover(action.tile, step.blocks[0]);
    spread(finish(stage, step, loop::kNothing), action.workers, action.surplus);
  }

  void cover(const plan::RowTile& tile, const plan::Block& block) {
    const Size extent = element_count(tile.tiled);
    const auto emit_tile = [&](const Index& fixed, const Size& quanta, const Size& end) {
      const Index variables = joined(tile.position(), {tile.quanta(), tile.count()});
      const Index values = joined(fixed, {quanta, min(end - quanta * tile.quantum, tile.rows)});
      for (size_t i = 0; i < variables.size(); ++i) frame_.bind(variables[i], frame_.evaluate(values[i]));
      emit(block);
    };
    if (tile.quantum < tile.rows) {
      const auto [first, count] = frame_.turns_of_worker(ceil_div(extent, tile.quantum));
      const Size end = min((first + count) * tile.quantum, extent);
      frame_.loop(ceil_div(end - first * tile.quantum, tile.rows),
                  [&](const Size& i) { emit_tile({}, first + i * (tile.rows / tile.quantum), end); });
      return;
    }
    frame_.shared_loop(joined(tile.fixed, {ceil_div(extent, tile.rows)}), [&](const Index& index) {
      emit_tile(subrange(index, 0, index.size() - 1), index.back(), extent);
    });
  }

  // Control flow.

  void emit(const plan::Check& action, const Step& /*step*/) { check(action.constraint); }

  void check(const ir::Require& constraint, std::optional<ferrule_status> status = std::nullopt) {
    b_.if_rarely(equal(frame_.evaluate(constraint.condition), 0), [&] {
      const auto count = std::ssize(constraint.details);
      const Reg details = b_.stack(8 * count);
      for (int i = 0; i < count; ++i)
        b_.store(frame_.evaluate(constraint.details[i]), {details, b_.index(i)});
      const Tensor text = Tensor::from_bytes(ElementType::U8, {std::ssize(constraint.message) + 1},
                                             constraint.message.c_str());
      const Reg usual = b_.runtime(
          "ferrule_fail_constraint", kStatus,
          {context_of(frame_), common_.program.data_address(frame_, text), details, b_.index(count)});
      b_.leave(status ? b_.bits(kStatus, {*status}) : usual);
    });
  }

  void emit(const plan::Repeat& action, const Step& step) {
    common_.leaves.sizes[action.parameter] = action.index;
    frame_.loop(action.count, [&](const Size& index) {
      frame_.bind(action.index, frame_.evaluate(index));
      emit(step.blocks[0]);
    });
  }

  void emit(const plan::While& action, const Step& step) {
    const int64_t limit = action.most_turns;
    const Reg turns_left = limit > 0 ? b_.variable(b_.index(limit)) : Reg{};
    const Reg cancel = b_.runtime("ferrule_cancel_flag", loop::kPointer, {context_of(frame_)});
    b_.forever([&] {
      emit(step.blocks[0]);
      b_.effect(loop::Opcode::Break, {},
                {~frame_.load(step.blocks[0].results[0].buffer(), 0, ElementType::Bool)});
      b_.if_rarely(not_equal(b_.runtime("ferrule_read_flag", {ElementType::I32}, {cancel}), 0),
                   [&] { b_.leave(b_.runtime("ferrule_fail_cancelled", kStatus, {context_of(frame_)})); });
      if (turns_left) {
        const Reg left = b_.get(turns_left);
        const std::string place = step.node->origin ? " at " + *step.node->origin : "";
        check(
            {frame_.name(left, limit), fmt::format("the loop{} needs more than {} iterations", place, limit)},
            FERRULE_TOO_MANY_ITERATIONS);
        b_.set(turns_left, left - 1);
      }
      emit(step.blocks[1]);
    });
  }

  void emit(const plan::Branch& action, const Step& step) {
    Reg choice;
    reading(step, [&] { choice = convert(scalars_.at(action.choice, {}), ElementType::I64); });
    emit_cases(step.blocks, choice, 0);
  }

  void emit_cases(const std::vector<plan::Block>& cases, Reg choice, size_t position) {
    if (position + 1 == cases.size()) return emit(cases[position]);
    b_.if_then(
        equal(choice, static_cast<double>(position)), [&] { emit(cases[position]); },
        [&] { emit_cases(cases, choice, position + 1); });
  }

  Common& common_;
  Frame& frame_;
  loop::Builder& b_;
  /// For all scalar code, so that what one step has in a register, the next need not load or compute again.
  Elements scalars_;
};

}  // namespace

loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program) {
  Common common{entry, program};
  Frame frame(common.addresses.locator());
  common.addresses.begin_entry(frame);
  StepEmitter(common, frame).emit(entry.body);
  loop::Function body = frame.builder().finish();
  body.notes = body_notes(entry);
  return body;
}

}  // namespace ferrule::lower
