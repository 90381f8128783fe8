// The thresholds for GPUs, each with its reason. Those of stages and of unstaged products were tuned on an
// H100; the others follow from published figures.
#pragma once

#include <cstddef>
#include <cstdint>

#include "optimize/gpu_forms.hpp"

namespace ferrule::plan::device {

/// What a size variable counts as: nobody sends a GPU a batch of a few.
constexpr int64_t kLikelySize = 4096;
/// The threads that run in lockstep, and whose neighbouring accesses are one.
constexpr int kWarp = 32;
/// About so many threads, or blocks, keep a large GPU busy.
constexpr int64_t kBusyThreads = 1 << 15;
constexpr int64_t kBusyBlocks = 128;
/// More work is taken in turns. No device has a lower limit on a launch.
constexpr int64_t kMostBlocks = 65535;

// Launches.

/// One block does this much in about the few microseconds that another launch would cost.
constexpr int64_t kElementsForOneBlock = 1 << 14;
constexpr int64_t kTermsForOneBlock = 1 << 18;
/// Drivers take a time to compile a kernel that grows faster than its length. A loop stays whole.
constexpr int kMostBarriersInRun = 64;
/// Beside the caller's arrays and the sizes: the workspace, the data, the weights, the state, loops' indices.
constexpr int kOtherArguments = 16;
/// Up to so many, a kernel's buffers can each take two arguments.
constexpr size_t kMostOffsets = 32;

// Rows.

/// With no step larger than this, a row is too small for a block.
constexpr int64_t kTermsForOneThread = 256;
/// Small blocks spread a modest number of long-running threads over more of the GPU.
constexpr int kLoneThreadsInBlock = 64;
/// A driver reserves a thread's stack for all the threads that the GPU could hold.
constexpr int64_t kMostStackBytes = 1024;
/// Of the workspace that all teams have between them. Beyond it, fewer teams take more turns.
constexpr int64_t kMostRoomBytes = 256 << 20;

// Stages.

/// Each block reads all of a product's right operand, which must therefore stay in the second-level cache.
constexpr int64_t kLargestSharedOperand = 1 << 17;
/// So many rows of any one value must fit in shared memory.
constexpr int64_t kFewestRowsThatFit = 3;
/// A tile has about so many elements in its longest value, and at least so many rows, if they fit.
constexpr int64_t kTileElements = 8192;
constexpr int64_t kRowsThatShareWeights = 16;
/// A chain with such a layer is shaped to suit its products: few threads, which each have a large tile.
constexpr int64_t kWeightsWorthTiles = 1024;
constexpr int kLayerThreads = 128;
/// Such a tile takes about as long as a few single rows do, one after another.
constexpr int64_t kRowsWorthTiles = 2 * kBusyBlocks + 1;
/// Fewer such blocks cannot fill one another's waits, and more leave too few registers for a plain layer's
/// tile. Any other stage has one block less.
constexpr int kResidentLayerBlocks = 3;
/// In multiply-adds, bringing a weight from the second-level cache, once for each tile of rows.
constexpr double kWeightFetchCost = 2;

// Kernels.

/// A group's threads each take at least so many terms.
constexpr int64_t kFewestTermsForThread = 4;
/// Adding up so many totals in turn takes about as long as a barrier.
constexpr int kFanIn = 16;
/// A shorter line is run through by one thread.
constexpr int64_t kLineWorthBlock = 1024;
/// Fewer windows are added in order, which also keeps the bits from run to run.
constexpr int64_t kWindowsWorthAtomics = 64;
/// With a shorter side, a staged tile would be mostly idle.
constexpr int64_t kShortestStagedSide = 32;
/// Of 32 bytes, which memory delivers whole.
constexpr int kStagedBytes = 32;
using optimize::kRunBytes;
/// Of a tile whose operands are not staged. It has an address for each row and column.
constexpr int kLongestTileSide = 8;
/// In bytes, where a block has more than kLayerThreads to find registers for.
constexpr int kLargestPlainTile = 96;
/// Likewise, where a thread has more to keep in registers than a plain layer has.
constexpr int kLargestBusyTile = 128;
/// In multiply-adds, a term's load for a row, which a warp shares, and for a column, alone or in a run.
constexpr double kRowLoadCost = 1;
constexpr double kColumnLoadCost = 3;
constexpr double kRunLoadCost = 1.5;
/// Likewise, for threads that share a sum: waiting for one another, and adding one share.
constexpr double kBarrierCost = 100;
constexpr double kShareCost = 4;
constexpr int64_t kTermsWorthSharing = 64;
constexpr int64_t kFewestTermsInShare = 8;
/// A tile of so many totals fetches its weights so many terms ahead. A longer lead takes too many registers.
constexpr int kTotalsWorthLead = 16;
constexpr int kLead = 2;
/// The terms in a turn of such a tile's loop, and what it takes to hide the latency of the second-level
/// cache.
constexpr int kTermsInTurn = 4;
constexpr int kLoadsInTurn = 32;
/// Of the code that finishes a tile's totals, which is written out for each.
constexpr int kMostFinishing = 4000;

}  // namespace ferrule::plan::device
