// The planner's thresholds that follow from no fact of the machine, each with its reason. The others are in
// target/.
#pragma once

#include <array>
#include <cstdint>

#include "target/cost.hpp"

namespace ferrule::plan::tuning {

using target::Cost;

// Sizes.

/// What a size variable counts as when ways are weighed: enough to fill vectors and tiles, and no more.
constexpr int64_t kTypicalSize = 64;
/// Up to this many elements, as of a 4 x 4 matrix, a value fits in scalar registers.
constexpr int64_t kTinyElements = 16;
/// An axis this short, as over x, y and z or a small window, gets no loop.
constexpr int64_t kShortAxis = 4;

// Fusion.

/// The most terms that a tiny product or sum is written out for. A kernel's call costs about twice that.
constexpr int64_t kMostWrittenTerms = 128;
/// Of one fused expression, and of its depth. It keeps blocks of code, and recursion over them, small.
constexpr Cost kLargestExpression = 300;
/// A value with more uses is stored unseen, which keeps the weighing linear.
constexpr size_t kMostUses = 16;
/// A use of a few of a value's elements counts as this share of them, since it repeats the code for all.
constexpr double kLeastUse = 0.5;
/// A piece of an array that is then updated is stored first, up to this share. That spares copying it all.
constexpr double kLargestEarlyRead = 0.5;
/// A view that has to be gathered is stored if it is read this many times over.
constexpr double kReadsWorthCopying = 4;
/// What a scatter's scalar loop can compute for each element while it waits for memory.
constexpr Cost kLongestScattered = 24;
/// Of one pass. More streams, or more totals, would not have registers.
constexpr size_t kMostResults = 16;
constexpr size_t kMostAnchors = 4;
/// How far back a group looks for one to join. Further on, it would keep its results alive for too long.
constexpr size_t kSiblingDistance = 12;

// Row tiles.

/// A multiple of every register tile's height and every vector's length.
constexpr int64_t kRowQuantum = 48;
/// With so many rows, fetching the weights is a small part of a tile's time.
constexpr int64_t kMostQuanta = 4;
/// Where each tile copies a panel, so many share the cost of that.
constexpr int64_t kQuantaForCopy = 2;
/// A tile may be taller by its height over this, if that leaves no rows over.
constexpr int64_t kTileSlack = 2;
/// A batch of volumes has this many leading axes.
constexpr int kMostTiledAxes = 4;

// Loop nests.

/// A cheaper body is doubled, so that the loop's own instructions count for less.
constexpr Cost kDoubledBody = 16;
/// Independent accumulators hide an addition's latency; they are worth their code only round short bodies.
constexpr int kAccumulators = 4;
constexpr Cost kShortBody = 24;
/// Along fewer vectors they would have nothing to do.
constexpr int kVectorsWorthAccumulators = 2;
/// With an operation this dear, as exp is, vectors go in pairs: in a body short enough to have registers for
/// that, and along so many that a longer tail does not matter.
constexpr Cost kLongChain = 19;
constexpr Cost kLongestPaired = 200;
constexpr int kVectorsWorthPairing = 32;
/// How many terms one accumulator of a long sum takes before it is added to the total, since the error of
/// one running total grows with its length.
constexpr int64_t kTermsInBlock = 512;
/// A sum of fewer blocks is exact enough without them.
constexpr int64_t kFewestBlocks = 4;
/// Neighbouring totals that share loads are made together: along one axis, from so many on, with further
/// vectors only up to so many, which keep the adders busy. A window up to this long is written out, so that
/// they share its overlap too.
constexpr int kFewestNeighbours = 3;
constexpr int kMostNeighbours = 8;
constexpr int64_t kLongestWindow = 7;
/// Larger squares and longer formulas would spill, and hide the cost of strided loads anyway.
constexpr int kLargestSquare = 16;
constexpr Cost kLongestTransposed = 24;
/// With fewer lanes, neither turning a square over nor a register tile gains anything.
constexpr int kFewestLanes = 4;
/// A loop of more vectors than this has a middle that is worth sparing the tests of its edges.
constexpr int64_t kVectorsWorthPeeling = 3;

// Threads.

/// Fewer turns of a loop than this would leave workers uneven loads,
constexpr int64_t kSharedTurns = 8;
/// and with this many, no further loop need be divided.
constexpr int64_t kEvenTurns = 64;
/// Where the turns are long, as tiles and panels are, so many for each worker will do.
constexpr int64_t kTurnsForWorker = 2;
/// A scatter's workers each look at every window, and so only divide those of this many elements.
constexpr int64_t kWindowWorthSharing = 32;
/// With fewer lines of rows, a product's workers divide the tiles of each.
constexpr int64_t kSharedLines = 4;

// Products.

/// The most columns in a register tile. More streams outrun the prefetchers and the cache's ways.
constexpr int kMostColumns = 9;
/// Of a panel whose width only a call knows, since each column that is left over has a tile to itself.
constexpr int kMostVaryingColumns = 4;
/// Rows of a register tile: each needs an address, and is one more stream.
constexpr int kTallest = 14;
/// The same for rows that need a register for their address, or that compete for one set of the cache.
constexpr int kTallestAwkward = 6;
/// For rows that are left over. Any number below kTallest is a sum of few of them, taken in turn.
constexpr std::array kLeftoverHeights{8, 5, 4, 3, 2, 1};
/// A narrow product with a shorter sum than this is still faster in tiles than by adding up lanes.
constexpr int64_t kSumWorthLanes = 16;
/// Copying a panel repays itself when each vector is then used by more rows than this,
constexpr int kRowsThatRepayCopying = 24;
/// or by this many, if it would otherwise be gathered.
constexpr int kRowsThatRepayGathering = 4;
/// Groups of terms are gathered one by one, which takes so many rows to beat transposing whole vectors.
constexpr int kRowsThatRepayFolding = 8;
/// A widened weight of up to so many elements is stored, where each is read so often.
constexpr int kMostStoredWidened = 1 << 14;
constexpr int kReadsWorthWidening = 32;
/// A panel that is a dearer formula than this, as a dequantised one is, repays a copy with a second tile.
constexpr Cost kCheapestCopiedPanel = 4;
/// On a Cortex-M, what the addresses leave of the registers for integers, and the columns of a lone row.
constexpr int kIntegerRegisters = 8;
constexpr int kMostIntegerColumns = 4;
/// The second halves of four columns and of a row, and the products on their way to the sums.
constexpr int kRegistersForHalves = 10;
/// Tiles with no more multiply-adds than this take two terms in each turn of their loop.
constexpr int kSmallTile = 12;
/// Beyond this, the results of a tile's rows are computed in a loop, which leaves registers for constants.
constexpr Cost kLargestEpilogue = 300;
/// A scatter of very many windows, each of one cheap vector, takes several in a turn: counting them is
/// otherwise a fifth of its instructions.
constexpr int64_t kWindowsWorthUnrolling = 1024;
constexpr Cost kCheapWindow = 16;
constexpr int kWindowsInTurn = 4;
/// A sum is split, or folded into lanes, only into pieces of at least this many terms.
constexpr int64_t kFewestTermsInSplit = 4;
/// A sum that is longer than a block by only its length over this stays whole.
constexpr int64_t kBlockSlack = 4;
/// How many tiles may share the fetching of one column. Each then asks for a line every few terms.
constexpr int64_t kMostFetchers = 4;

// Functions.

/// The code for a call, beside one instruction for each argument.
constexpr Cost kCallCode = 4;
/// A larger buffer would only be spilled, and would make the stack grow with the program.
constexpr int64_t kMostRegisterBytes = 256;
/// With more pairs of an input and an output that may be one array, a table is faster than comparing each.
constexpr size_t kMostComparisons = 64;
/// Each is a call, and a dozen instructions for its sizes.
constexpr size_t kLookupsInFunction = 100;

}  // namespace ferrule::plan::tuning
