// The forms in which a GPU runs a program best.
#pragma once

#include "ir/graph.hpp"

namespace ferrule::optimize {

/// One load can fetch so many bytes.
constexpr int kRunBytes = 16;

struct GpuForms {
  int most_arrays;        ///< Of the caller's, that one launch can take.
  bool keeps_arithmetic;  ///< Every sum must take its terms in order.
  bool bounds_loops;      ///< The host must count the turns of each loop that depends on data.
};

/// In place of `arrange`.
ir::Function arrange_for_gpu(const ir::Function& function, const GpuForms& forms);

// Its steps.

/// Where many steps treat each row of a batch on its own, makes them the body of one Repeat that `maps_rows`.
std::optional<ir::Function> map_rows(const ir::Function& function, const GpuForms& forms);
/// Lays the weights of each product out with their columns last, so that neighbouring threads read
/// neighbours, and pads long lines of constants so that a thread can read several columns at once.
ir::Function put_columns_last(const ir::Function& function);
/// Cuts a long sum with few totals, or a long running one, into pieces, so that all of the GPU has work.
ir::Function split_long_sums(const ir::Function& function);

}  // namespace ferrule::optimize
