// The steps inside a launch. A block's first thread does the scalar code, and a barrier follows each step.
#include "lower/device/launch.hpp"

#include "lower/device/team.hpp"
#include "lower/steps.hpp"
#include "support/utility.hpp"

namespace ferrule::lower::device {
namespace {

using loop::Position;
using plan::Step;
using Form = plan::Launch::Form;

class DeviceSteps : public StepEmitter {
 public:
  DeviceSteps(Common& common, Frame& frame, bool has_block)
      : StepEmitter(common, frame), has_block_(has_block) {}

  Callee launch(const Step& step, DeviceAddresses& addresses) {
    const plan::Launch& action = *step.as<plan::Launch>();
    const auto position = [&](Position which) {
      return b_.pure(loop::Opcode::Position, loop::kIndex, {}, {static_cast<int>(which)});
    };
    const Reg thread = position(Position::Thread);
    const Reg block = position(Position::Block);
    const Reg blocks = position(Position::Blocks);
    const bool is_grid = action.form == Form::Grid;
    frame_.bind_name(name_of(Position::Thread), thread);
    frame_.bind_name(name_of(Position::Block), is_grid ? block : b_.index(0));
    frame_.bind_name(name_of(Position::Blocks), is_grid ? blocks : b_.index(1));
    const bool has_threads = action.form == Form::Threads;
    team_ = has_threads ? block * action.block_threads + thread : block;
    teams_ = has_threads ? blocks * action.block_threads : blocks;
    const Step& first = step.blocks[0].steps[0];
    addresses.take_offsets(action.takes_offsets ? first.as<plan::Call>()->arguments : std::vector<int>{});
    addresses.begin_launch(frame_, step, team_);
    divides_turns_ = action.has_many_teams();
    if (is_grid) has_block_ = false;  // Nothing follows.
    action.form == Form::Single ? emit_block(step.blocks[0]) : emit_step(first);
    return finish(frame_, step, loop::kNothing);
  }

  void emit_block(const plan::Block& block) override {
    const auto is_serial = [&](const Step& step) {
      return plan::is_serial(step,
                             [&](int k) -> const plan::Kernel& { return common_.program.plan().kernels[k]; });
    };
    for (auto step = block.steps.begin(); step != block.steps.end();) {
      if (!has_block_ || !is_serial(*step)) {
        emit_step(*step++);
        continue;
      }
      has_block_ = false;
      b_.if_then(equal(position_in(frame_, Position::Thread), 0), [&] {
        while (step != block.steps.end() && is_serial(*step)) emit_step(*step++);
      });
      has_block_ = true;
      barrier(frame_);
    }
  }

 private:
  void emit(const plan::Call& action, const Step& step) override {
    call_kernel(action, step, [&](const Callee& callee) { callee.call_from(frame_); });
    if (has_block_) barrier(frame_);
  }

  void emit(const plan::Stage& action, const Step& step) override {
    const plan::RowTile& tile = action.tile;
    const Size extent = element_count(tile.tiled);
    divide(joined(tile.fixed, {ceil_div(extent, tile.rows)}), [&](const Index& index) {
      emit_tile(tile, step.blocks[0], subrange(index, 0, index.size() - 1), index.back(), extent);
    });
  }

  void repeat(const plan::Repeat& action, const Turn& turn) override {
    divides_turns_ ? divide({action.count}, turn) : StepEmitter::repeat(action, turn);
  }

  void divide(const ir::Shape& turns, const Turn& turn) {
    divides_turns_ = false;
    stride_through(frame_, turns, team_, teams_, 1, turn);
  }

  /// No step may reuse its memory before all threads have read it.
  Reg decision(const plan::Access& access) override {
    const Reg value = StepEmitter::decision(access);
    if (has_block_) barrier(frame_);
    return value;
  }

  Reg cancel_flag() override { return {}; }

  bool fill_part(Frame& part, const plan::Block& block) override {
    DeviceSteps(common_, part, has_block_).emit_block(block);
    return false;
  }

  bool has_block_;              ///< All of a block's threads come here, and must keep in step.
  bool divides_turns_ = false;  ///< The next loop is the launch's own.
  Reg team_;
  Reg teams_;
};

}  // namespace

Callee lower_launch(const plan::Entry& entry, const Step& launch, const plan::Leaves& leaves,
                    DeviceAddresses& addresses, ProgramBuilder& program) {
  Common common{entry, program, addresses, {.sizes = leaves.sizes}};
  Frame frame(addresses.locator(), false);
  program.suit(frame);
  return DeviceSteps(common, frame, !launch.as<plan::Launch>()->has_lone_threads()).launch(launch, addresses);
}

}  // namespace ferrule::lower::device
