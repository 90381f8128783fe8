/* What the compiler has to know of the routines for real matrices. */
#ifndef FERRULE_RUNTIME_DENSE_OPTIONS_H
#define FERRULE_RUNTIME_DENSE_OPTIONS_H

/* The bits of a routine's option. A matrix lies row by row unless a bit says otherwise. */
enum {
  DENSE_UNIT_DIAGONAL = 1,
  DENSE_VALUES_ONLY = 1,      /* Of an eigenproblem. */
  DENSE_BY_COLUMNS = 2,       /* The first operand lies column by column. */
  DENSE_UPPER_TRIANGLE = 4,   /* Of a solve. */
  DENSE_SIDES_BY_COLUMNS = 8, /* The right-hand sides and the solutions do. */
  DENSE_ACROSS_LANES = 16,    /* A problem to a lane. */
  DENSE_INTERLEAVED = 32 /* With that: each row of the batch holds several problems, element by element. */
};

enum {
  DENSE_INTERLEAVED_PROBLEMS = 16,
  /* Up to this order, shifted QR steps are faster than dividing a band and merging the halves. */
  DENSE_LEAF_ORDER = 16,
  /* Reflections are applied this many at a time. */
  DENSE_REFLECTION_BLOCK = 32
};

/* A product packs this much of its left operand, which stays in the first cache. */
#define DENSE_PACKED_BYTES(vector_bytes) ((vector_bytes) == 0 ? 1536 : 24 << 10)

#endif
