// How a kernel covers its space: a structure for each kind of kernel. plan/cpu/ chooses them, and lower/cpu/
// emits them.
#pragma once

#include <variant>

#include "plan/device/loops.hpp"
#include "plan/domain.hpp"
#include "plan/packing.hpp"

namespace ferrule::plan {

/// Loops, outermost first: `outer`, then `inner` in steps of `interleave` vectors, then `unrolled`.
struct Nest {
  enum class Sharing : uint8_t { None, Outer, Inner };

  LoopAxes outer;
  std::optional<LoopAxis> inner;
  LoopAxes unrolled;
  int lanes = 1;
  int interleave = 1;
  /// For the last few outer loops, which are not shared ones: how many positions each turn takes.
  std::vector<int> abreast;
  bool masked_tail = true;  ///< Otherwise a tail of unknown length runs in scalars.
  bool narrow_tail = true;  ///< A tail of known length uses the narrowest vector that holds it.
  /// The first and the last vector stand apart, so that the others need test no margin. With loops abreast,
  /// the first and the last turn of the last of those do.
  bool peeled = false;
  Sharing sharing = Sharing::None;  ///< Which turns the kernel's workers divide.
  int shared_axes = 0;              ///< Of `outer`, the leading ones that they divide as one loop.
};

/// The narrowest vector that holds `count` lanes.
int lanes_for(int64_t count, int widest);

struct MapLoops {
  Nest nest;
};

/// A map whose squares of vectors are read along one axis, turned over in registers, and written along
/// another.
struct SquareLoops {
  /// Elements that no square covers, from these positions along the two axes on.
  struct Edge {
    Nest nest;
    Size first_read;
    Size first_written;
  };

  LoopAxis read;
  LoopAxis written;
  int lanes;
  /// The last square along each axis overlaps the one before, so some elements are made twice.
  bool overlap;
  Nest squares;  ///< Along those two axes, it counts squares.
  std::vector<Edge> edges;
};

/// Windows may overlap, so they are applied one at a time and in order.
struct ScatterLoops {
  Nest batch;
  Nest window;
  /// Each worker applies only the windows that begin in its own part of this axis of the result.
  std::optional<int> shared_axis;
};

/// The nest is over the axes beside the one that is run along.
struct CumulativeLoops {
  Nest nest;
};

/// Vectors run along a kept axis, or along a reduced one and are combined at the end.
struct ReductionLoops {
  Nest kept;
  Nest terms;
  int64_t block = 0;  ///< If not 0, so many turns of the outermost loop of terms have a total of their own.
};

/// A product or a convolution in register tiles. Vectors run along the result's last axis, in *columns* one
/// vector wide. The operand that has that axis is the *panel*; the other gives one scalar for each row.
struct ProductLoops {
  enum class Source : uint8_t {
    InPlace,
    Packed,            ///< Beforehand.
    PackedAndCopied,   ///< Beforehand, and widened block by block.
    Copied,            ///< One block of a few columns at a time.
    CopiedTransposed,  ///< Likewise, by loading along the sum and turning squares over.
  };
  enum class Shared : uint8_t { Panels, Lines, Tiles, Columns };
  /// `count` groups of `width` whole columns. The columns after them are one more group if their number is
  /// known, and else each stands alone.
  struct ColumnGroups {
    int width = 1;
    Size count;
  };
  /// The loop over the last summed axis, in one tile.
  struct TermLoop {
    int sums;
    int interleave;
  };

  ElementType type;  ///< Of the sums, in registers.
  /// The instruction that takes several terms at once, if any; its left factor is the rows'.
  std::optional<target::ShortDot> short_dot;
  int panel = 1;  ///< Which operand it is.
  int lanes = 1;
  Nest panels;      ///< The axes that tell panels apart.
  LoopAxis across;  ///< The panel's own axis.
  Nest lines;       ///< The rows' axes, but for
  LoopAxis down;    ///< the one along which a tile extends.
  LoopAxes summed;  ///< At least one.

  int height = 1;  ///< The rows and the columns of the main register tile.
  int width = 1;
  std::vector<int> leftover_heights;  ///< For rows whose number only a call knows.
  ColumnGroups groups;
  /// For calls with a single row, which has room for more columns.
  std::optional<ColumnGroups> lone_row_groups;
  /// Of the first summed axis, how much is done before the next columns; 0 for all of it.
  int64_t block = 0;
  bool rows_outermost = false;
  bool fetches_ahead = false;  ///< The tiles of a block share the work of bringing the next into cache.
  Shared shared = Shared::Tiles;

  Source source = Source::InPlace;
  bool lone_row_copies = false;
  bool lies_folded = false;  ///< The operand itself has the terms of each fold side by side.
  std::optional<Packing> packing;
  int panel_argument = -1;   ///< The kernel's argument that holds the packing.
  int copy_argument = -1;    ///< Likewise, for the copy.
  int totals_argument = -1;  ///< Likewise, for all rows of a group of columns between blocks.
  int parked_vectors = 0;    ///< Without blocks, the room on the stack for one tile's totals.

  /// By a tile's rows: into how many sums each total is split, to hide their latency. That does not depend on
  /// its columns, so neither do a row's bits.
  struct Split {
    int whole;
    int narrow;
    int folded;
  };
  std::vector<Split> splits;
  int64_t unrolled_terms = 0;   ///< An innermost sum this short has no loop,
  int doubled_vectors = 0;      ///< and a tile this small takes two terms in each turn.
  int most_finished = 0;        ///< Vectors whose results are computed straight from their registers.
  bool finishes_pairs = false;  ///< Parked results are computed in vectors of two columns.
  int fewest_turned_lanes = 0;  ///< A narrower column is copied as it lies.
  /// By a tile's columns: how many tiles share the fetching of each.
  std::vector<int64_t> fetchers;

  bool copies() const { return source != Source::InPlace && source != Source::Packed; }
  /// How many terms of a sum each lane takes at once.
  int fold() const { return short_dot ? short_dot->terms() : 1; }
  /// Of the panel's vectors, in registers and in a copy.
  ElementType panel_type() const { return short_dot ? short_dot->right : type; }
  /// The terms for each position along the first summed axis, with the last filled up to whole folds.
  Size inner_terms() const;
  Size length() const { return element_count(extents_of(summed)); }
  Size column_count() const { return ceil_div(across.extent, lanes); }
  Size row_count() const { return element_count(extents_of(lines.outer)) * down.extent; }
  /// Of a panel of known width, whose last column may be narrower than the others.
  Packing::Width column_width(int64_t column) const;
  /// Beside wider columns, a narrow one would need each row's scalar broadcast twice.
  bool has_narrow_column() const;

  // What the above says for one shape of tile.

  bool copies_transposed(int column_lanes) const;
  TermLoop term_loop(int rows, int columns, const Packing::Width& column, const Size& terms) const;
  /// Whether its totals wait in memory. That frees the registers for an activation's constants, lets tiles
  /// of all heights share one copy of it, and carries them from block to block.
  bool parks(const Size& rows, int columns) const;
};

/// Calls of the runtime for the problems of a Routine. Workers divide the calls.
struct RoutineLoop {
  std::string symbol;
  int option = 0;
  int64_t problems = 0;  ///< The most in one call, which is told their number; 0 if it always takes one.
};

/// Packs a separate weight, in a destination that holds zeros.
struct PackingLoops {
  Packing packing;
};

using Loops = std::variant<MapLoops, SquareLoops, ScatterLoops, CumulativeLoops, ReductionLoops, ProductLoops,
                           RoutineLoop, PackingLoops, ThreadMap, ThreadReduction, ThreadProduct,
                           ThreadScatter, ThreadCumulative>;

}  // namespace ferrule::plan
