// An entry's calls of kernels on a CPU, and on its threads.
#include "lower/cpu/steps.hpp"

#include "lower/cpu/addresses.hpp"
#include "lower/notes.hpp"
#include "lower/steps.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::cpu {
namespace {

using loop::kIndex;
using plan::Step;

class CpuSteps : public StepEmitter {
 public:
  using StepEmitter::StepEmitter;

 private:
  void emit(const plan::Copy& /*action*/, const Step& step) override {
    b_.runtime("ferrule_copy", kIndex,
               {frame_.pointer(step.writes[0].buffer()), frame_.pointer(step.reads[0].buffer()),
                frame_.evaluate(byte_count(step.reads[0].value.type()))});
  }

  void emit(const plan::Call& action, const Step& step) override {
    const plan::Kernel& kernel = common_.program.plan().kernels[action.kernel];
    call_kernel(action, step, [&](const Callee& callee) {
      const auto run = [&] {
        kernel.workers > 1 ? spread(callee, kernel.workers, kernel.surplus) : void(callee.call_from(frame_));
      };
      action.counter ? time(action, run) : run();
    });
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

  bool fill_part(Frame& part, const plan::Block& block) override {
    CpuSteps(common_, part).emit_block(block);
    bool may_fail = false;
    for_each_step(block,
                  [&](const Step& step) { may_fail |= step.as<plan::Check>() || step.as<plan::While>(); });
    return may_fail;
  }

  void emit(const plan::Stage& action, const Step& step) override {
    if (action.workers == 1) return cover(action.tile, step.blocks[0]);
    Frame stage(common_.addresses.locator(), true);
    CpuSteps(common_, stage).cover(action.tile, step.blocks[0]);
    spread(finish(stage, step, loop::kNothing), action.workers, action.surplus);
  }

  void cover(const plan::RowTile& tile, const plan::Block& block) {
    const Size extent = element_count(tile.tiled);
    if (tile.quantum < tile.rows) {
      const auto [first, count] = frame_.turns_of_worker(ceil_div(extent, tile.quantum));
      const Size end = min((first + count) * tile.quantum, extent);
      frame_.loop(ceil_div(end - first * tile.quantum, tile.rows), [&](const Size& i) {
        emit_tile(tile, block, {}, first + i * (tile.rows / tile.quantum), end);
      });
      return;
    }
    frame_.shared_loop(joined(tile.fixed, {ceil_div(extent, tile.rows)}), [&](const Index& index) {
      emit_tile(tile, block, subrange(index, 0, index.size() - 1), index.back(), extent);
    });
  }
};

}  // namespace

loop::Function lower_body(const plan::Entry& entry, ProgramBuilder& program) {
  CpuAddresses addresses(entry, program);
  Common common{entry, program, addresses};
  Frame frame(addresses.locator());
  addresses.begin_entry(frame);
  CpuSteps(common, frame).emit_block(entry.body);
  loop::Function body = frame.builder().finish();
  body.notes = body_notes(entry);
  return body;
}

}  // namespace ferrule::lower::cpu
