#include "lower/device/team.hpp"

#include <array>

namespace ferrule::lower::device {

using loop::Position;

std::string name_of(Position position) {
  static constexpr std::array kWords{"thread", "block", "blocks"};
  return own_name(kWords.at(static_cast<size_t>(position)));
}

void barrier(Frame& frame) { frame.builder().effect(loop::Opcode::Barrier, loop::kNothing, {}); }

void where(Frame& frame, Reg condition, const std::function<void()>& work) {
  condition ? frame.builder().if_then(condition, work) : work();
}

void stride_through(Frame& frame, const ir::Shape& shape, Reg first, Reg step, int64_t shortest_step,
                    const Visit& visit) {
  const Size count = element_count(shape);
  if (count.bounds().high <= 0) return;
  loop::Builder& b = frame.builder();
  const Reg end = frame.evaluate(count);
  const auto turn = [&](Reg position) { visit(frame.index_at(frame.name(position, count - 1), shape)); };
  // No load may leave this, as a thread with no turn must touch nothing.
  b.if_then(first < end, [&] {
    if (provably_at_most(count, shortest_step)) return turn(first);
    const Reg next = b.variable(first);
    b.forever([&] {
      const Reg position = b.get(next);
      turn(position);
      b.set(next, position + step);
      b.effect(loop::Opcode::Break, {}, {position + step >= end});
    });
  });
}

void for_each_thread(Frame& frame, int block_threads, const ir::Shape& shape, const Visit& visit) {
  if (block_threads == 1) return frame.shared_loop(shape, visit);
  const Reg first =
      position_in(frame, Position::Block) * block_threads + position_in(frame, Position::Thread);
  stride_through(frame, shape, first, position_in(frame, Position::Blocks) * block_threads, block_threads,
                 visit);
}

void for_each_block(Frame& frame, const ir::Shape& shape, const Visit& visit) {
  const Reg first = position_in(frame, Position::Block);
  stride_through(frame, shape, first, position_in(frame, Position::Blocks), 1, visit);
}

}  // namespace ferrule::lower::device
