// How the threads of a GPU divide loops.
#pragma once

#include "lower/addresses.hpp"

namespace ferrule::lower::device {

/// The name by which a function knows a thread's position. In a team of one block, that is the only block.
std::string name_of(loop::Position position);
inline Reg position_in(Frame& frame, loop::Position position) { return frame.named(name_of(position)); }

void barrier(Frame& frame);
/// Runs `work` if the condition, which may be missing, holds.
void where(Frame& frame, Reg condition, const std::function<void()>& work);

using Visit = std::function<void(const Index&)>;

/// Visits the positions `first`, `first + step` and so on of `shape`. The step is at least `shortest_step`.
void stride_through(Frame& frame, const ir::Shape& shape, Reg first, Reg step, int64_t shortest_step,
                    const Visit& visit);
/// Each index of `shape` goes to one thread of a team, whose blocks have so many.
void for_each_thread(Frame& frame, int block_threads, const ir::Shape& shape, const Visit& visit);
/// Each goes to all threads of one block.
void for_each_block(Frame& frame, const ir::Shape& shape, const Visit& visit);

}  // namespace ferrule::lower::device
