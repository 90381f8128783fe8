// How a block of a GPU takes a tile of rows through a chain of groups.
#pragma once

#include <span>

#include "plan/group.hpp"
#include "target/target.hpp"

namespace ferrule::plan::device {

struct StageForm {
  int64_t rows = 0;  ///< In a tile; 0 if the chain is better run whole.
  int threads = 0;
  /// For the result of a product that waits in registers, the operand whose memory it then takes.
  std::unordered_map<ir::Value, ir::Value> overwritten;
  /// 1 or 0. In a call with few rows, each is done sooner by a block of its own than in such tiles.
  Size is_worthwhile = 1;
};

/// Whether a block can make a tile of the group's rows, each of which has this type.
bool suits_stage(const Group& group, const ir::Type& row, const target::Gpu& gpu);
/// The shape that a value's row has room for in a tile. Its lines begin where a wide load can, and
/// neighbouring ones in different banks.
ir::Shape padded_row(const ir::Type& row);
/// `fixed` and `tiled` are those of the Chain.
StageForm stage_form(std::span<const Group> chain, const ir::Shape& fixed, const ir::Shape& tiled,
                     const target::Gpu& gpu);

}  // namespace ferrule::plan::device
