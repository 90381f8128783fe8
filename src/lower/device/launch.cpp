// The steps inside a launch. A block's first thread does the scalar code, and a barrier follows each step.
#include "lower/device/launch.hpp"

#include <span>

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
  DeviceSteps(Common& common, Frame& frame, DeviceAddresses& addresses, bool has_block)
      : StepEmitter(common, frame), addresses_(addresses), has_block_(has_block) {}

  Callee launch(const Step& step) {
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
    addresses_.take_offsets(action.takes_offsets ? first.as<plan::Call>()->arguments : std::vector<int>{});
    addresses_.begin_launch(frame_, step, team_);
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
        step += emit_alike({step, block.steps.end()});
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
  /// The bytes by which each argument of a call lies after that of an earlier one; none unless that is all
  /// that differs.
  std::optional<Index> distances(const Step& earlier, const Step& later) {
    const auto* first = earlier.as<plan::Call>();
    const auto* second = later.as<plan::Call>();
    if (!first || !second || first->kernel != second->kernel || first->indices != second->indices) return {};
    const auto place = [&](int buffer) { return addresses_.fixed_place(buffer); };
    const auto from = map_each(first->arguments, place);
    const auto to = map_each(second->arguments, place);
    Index bytes;
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i].name != to[i].name) return {};
      bytes.push_back(to[i].offset - from[i].offset);
    }
    return bytes;
  }

  /// Emits the first step, and returns how many that stood for. Calls that only move on through the weights,
  /// as a network's equal layers do, are a loop: their copies would not fit the instruction cache.
  int64_t emit_alike(std::span<const Step> steps) {
    const std::optional<Index> strides = steps.size() > 1 ? distances(steps[0], steps[1]) : std::nullopt;
    if (!strides) {
      emit_step(steps[0]);
      return 1;
    }
    int64_t count = 2;
    while (count < std::ssize(steps) && distances(steps[count - 1], steps[count]) == strides) ++count;
    frame_.loop(count, [&](const Size& turn) {
      call_kernel(*steps[0].as<plan::Call>(), steps[0], [&](const Callee& callee) {
        for (int i = 0; i < strides->size(); ++i) {
          const std::string name = argument_name(i);
          if ((*strides)[i] != 0 && std::ranges::count(callee.captures, name, &Capture::name) > 0)
            frame_.bind_name(
                name, offset(frame_.named(name, loop::kPointer), frame_.evaluate(turn * (*strides)[i])));
        }
        call(callee, *steps[0].as<plan::Call>());
      });
      if (has_block_) barrier(frame_);
    });
    return count;
  }

  void emit(const plan::Call& action, const Step& step) override {
    call_kernel(action, step, [&](const Callee& callee) { call(callee, action); });
    if (has_block_) barrier(frame_);
  }

  /// A kernel is given the thread's position anew. What it derives from that, it would otherwise share with
  /// other kernels and other turns, in registers that all of them lack.
  void call(const Callee& callee, const plan::Call& action) {
    const std::string name = name_of(Position::Thread);
    if (!has_block_) return void(callee.call_from(frame_));
    const Reg thread = frame_.named(name);
    const int threads = common_.program.plan().kernels[action.kernel].threads;
    frame_.bind_name(name, b_.effect(loop::Opcode::Position, loop::kIndex, {},
                                     {static_cast<int>(Position::Thread), threads}));
    callee.call_from(frame_);
    frame_.bind_name(name, thread);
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
    DeviceSteps(common_, part, addresses_, has_block_).emit_block(block);
    return false;
  }

  DeviceAddresses& addresses_;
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
  return DeviceSteps(common, frame, addresses, !launch.as<plan::Launch>()->has_lone_threads()).launch(launch);
}

}  // namespace ferrule::lower::device
