// The code of each kind of kernel on a GPU.
#pragma once

#include "lower/device/team.hpp"
#include "lower/sites.hpp"
#include "plan/kernel.hpp"

namespace ferrule::lower::device {

void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadMap& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadScatter& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadCumulative& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadReduction& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ThreadProduct& loops);

/// `bindings`, with these values for the axes' variables.
ir::SizeBindings with(ir::SizeBindings bindings, const plan::LoopAxes& axes, const Index& values);

/// The element at `position` of the kernel's `k`-th scratch, which lies in shared memory.
inline loop::Access in_scratch(Frame& frame, const plan::Kernel& kernel, size_t k, const Size& position) {
  return {frame.pointer(kernel.array_count + static_cast<int>(k)), frame.evaluate(position)};
}

inline Size thread_of(Frame& frame, const plan::Kernel& kernel) {
  return frame.name(position_in(frame, loop::Position::Thread), kernel.workers - 1);
}

}  // namespace ferrule::lower::device
