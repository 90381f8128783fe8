// What the compiler has to know of the routines for real matrices.
#pragma once

namespace ferrule::runtime {

/// The bits of a routine's option. A matrix lies row by row unless a bit says otherwise.
enum DenseOption : unsigned char {
  kUnitDiagonal = 1,
  kValuesOnly = 1,      ///< Of an eigenproblem.
  kByColumns = 2,       ///< The first operand lies column by column.
  kUpperTriangle = 4,   ///< Of a solve.
  kSidesByColumns = 8,  ///< The right-hand sides and the solutions do.
  kAcrossLanes = 16,    ///< A problem to a lane.
  kInterleaved = 32,    ///< With that: each row of the batch holds several problems, element by element.
};

constexpr int kInterleavedProblems = 16;

/// Up to this order, shifted QR steps are faster than dividing a band and merging the halves.
constexpr int kLeafOrder = 16;
/// Reflections are applied this many at a time.
constexpr int kReflectionBlock = 32;
/// A product packs this much of its left operand, which stays in the first cache.
constexpr int packed_bytes(int vector_bytes) { return vector_bytes == 0 ? 1536 : 24 << 10; }

}  // namespace ferrule::runtime
