// How the threads of a GPU cover a kernel's space. plan/device/ chooses these, and lower/device/ emits them.
//
// A kernel's *team* is all threads of a launch, those of one block, or a single thread. Neighbouring threads
// take neighbouring positions along the last axis.
#pragma once

#include <array>

#include "plan/domain.hpp"

namespace ferrule::plan {

/// A thread for each element.
struct ThreadMap {
  LoopAxes axes;
};

/// A *group* of one block's threads for each total.
struct ThreadReduction {
  LoopAxes kept;
  LoopAxes terms;
  int group = 1;
  bool is_group_adjacent = false;  ///< Otherwise neighbouring threads work on neighbouring totals.
  int64_t block = 0;               ///< If not 0, so many of a thread's terms have a total of their own.
  int fan_in = 0;                  ///< How many of a group's totals are combined between two barriers.
};

/// A register tile of totals for each thread.
struct ThreadProduct {
  /// The tiles of a block's threads make one, whose operands pass through shared memory.
  struct Staging {
    int down;  ///< The threads along the rows, and along the columns.
    int across;
    int depth;    ///< The terms between two barriers.
    int run;      ///< A thread's rows and columns come in runs of this length, which one load can fetch.
    int padding;  ///< After each term's elements, so that stores along the terms meet different banks.
    std::array<bool, 2> along_terms;  ///< For each operand, the way in which its elements are neighbours.
  };

  LoopAxes batch;
  LoopAxes rows;
  LoopAxes columns;
  LoopAxes summed;
  int height = 1;
  int width = 1;
  std::optional<Staging> staging;

  // Without staging.

  int run = 1;  ///< A thread's columns come in runs of this length, which one load can fetch.
  bool are_rows_adjacent = false;  ///< Neighbouring threads take neighbouring rows, and not columns.
  int unrolled = 1;                ///< The terms in a turn.
  int lead = 0;                    ///< The right operand is fetched so many terms before its use.
  /// If not 0, the left operand's buffer has room for so many rows. A tile reads them whether they exist or
  /// not, so that its addresses lie fixed distances apart and share a register.
  int64_t readable_rows = 0;
  int64_t share = 0;  ///< If not 0, a thread sums only so many terms, and the shares meet in shared memory.
};

/// Threads divide those axes of the updates along which no two windows meet, and run through the rest in
/// order.
struct ThreadScatter {
  LoopAxes divided;
  LoopAxes ordered;
  bool is_atomic = false;  ///< Windows meet all the same, and are added in any order.
};

/// For each line a thread, or a block whose threads each take a piece of it.
struct ThreadCumulative {
  LoopAxes lines;
  bool takes_block = false;
};

}  // namespace ferrule::plan
