// The loop nests that store values. Each emits into the frame of its `Elements`: loops and vectors in a
// kernel's, and straight scalar code in an entry's, which suits only tiny shapes.
#pragma once

#include "lower/loop_nest.hpp"

namespace ferrule::lower {

struct Output {
  ir::Value value;
  Place place;
};
using Outputs = std::vector<Output>;

/// A step with anchors, the places of all that it writes, and the part of it to do.
struct Task {
  const Step& step;
  const Outputs& outputs;
  std::optional<Rows> rows;
};

/// Computes all outputs at all sites, and only then stores them, so an output may overwrite what it reads.
/// The sites' totals are the results of `anchors`.
void store_sites(Elements& elements, const Outputs& outputs, const std::vector<Site>& sites,
                 const Nodes& anchors = {});
/// Stores a task's results, given the totals at some sites of its anchors.
void finish_sites(Elements& elements, const Task& task, std::vector<Site> sites);

/// The outputs have one shape.
void emit_map(Elements& elements, const Outputs& outputs, const std::optional<Rows>& rows);
/// False for a tiny map whose elements cost so much that vectors repay a call.
bool suits_scalars(Elements& elements, const Outputs& outputs);

/// Applies a Scatter's updates to `place`, which holds its operand.
void emit_scatter(Elements& elements, const ir::Node& node, const Place& place);
void emit_cumulative(Elements& elements, const ir::Node& node, const Place& place);

/// Calls the runtime for each problem of a Routine, given the buffers of its operands and results.
void emit_routine(Elements& elements, const ir::Node& node, std::vector<int> buffers);

/// For Reduces, a Fold or a Dot.
void emit_reduction(Elements& elements, const Task& task);
/// A Dot in register tiles, or as a reduction where its shape leaves tiles nothing to reuse.
void emit_product(Elements& elements, const Task& task);

}  // namespace ferrule::lower
