/* Greedy suppression of overlapping boxes, in each precision. src/ir/routines.cpp lists the arrays. */
#include "ordering.h"

/* A kept box is its two low sides, its two high sides and its area. Boxes lie in blocks, field by field. */
enum { LOW_SIDES = 0, HIGH_SIDES = 2, AREA = 4, FIELDS = 5 };

/* So many candidates for each box that may be kept are put in order first, and so many times more after. */
enum { SURPLUS = 8 };

#define REAL float
#define BITS uint32_t
#define TYPED(name) name##_f32
#include "suppress_typed.h"
#undef REAL
#undef BITS
#undef TYPED

#define REAL double
#define BITS uint64_t
#define TYPED(name) name##_f64
#include "suppress_typed.h"
