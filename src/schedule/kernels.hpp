// The loop nests that store values. Each emits into the frame of its `Elements`: loops and vectors in a
// kernel's, and straight scalar code in an entry's, which suits only tiny shapes.
#pragma once

#include "schedule/loop_nest.hpp"

namespace ferrule::schedule {

struct Output {
  ir::Value value;
  Place place;
};
using Outputs = std::vector<Output>;

/// Computes all outputs at all sites, and only then stores them, so an output may overwrite what it reads.
void store_sites(Elements& elements, const Outputs& outputs, const std::vector<Site>& sites);

/// The outputs have one shape.
void emit_map(Elements& elements, const Outputs& outputs, const std::optional<Rows>& rows);
/// False for a tiny map whose elements cost so much that vectors repay a call.
bool suits_scalars(Elements& elements, const Outputs& outputs);

/// Applies a Scatter's updates to `place`, which holds its operand.
void emit_scatter(Elements& elements, const ir::Node& node, const Place& place);
void emit_cumulative(Elements& elements, const ir::Node& node, const Place& place);

/// Calls the runtime for each problem of a Routine, given the buffers of its operands and results.
void emit_routine(Elements& elements, const ir::Node& node, std::vector<int> buffers);

/// For a Reduce, Fold or Dot; the outputs are computed elementwise from its results.
void emit_reduction(Elements& elements, const ir::Node& node, const Outputs& outputs,
                    const std::optional<Rows>& rows);
/// A Dot in register tiles, or as a reduction where its shape leaves tiles nothing to reuse.
void emit_product(Elements& elements, const ir::Node& node, const Outputs& outputs,
                  const std::optional<Rows>& rows);

}  // namespace ferrule::schedule
