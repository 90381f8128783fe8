// The code of each kind of kernel on a CPU.
#pragma once

#include "lower/cpu/sweep.hpp"
#include "lower/sites.hpp"
#include "plan/kernel.hpp"

namespace ferrule::lower::cpu {

void emit(Elements& elements, const plan::Kernel& kernel, const plan::MapLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::SquareLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ScatterLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::CumulativeLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ReductionLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::ProductLoops& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::RoutineLoop& loops);
void emit(Elements& elements, const plan::Kernel& kernel, const plan::PackingLoops& loops);

inline Index index_at(const plan::Kernel& kernel, const Iteration& iteration) {
  return ir::substitute(kernel.index, iteration.values);
}

}  // namespace ferrule::lower::cpu
