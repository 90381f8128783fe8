/* QR steps on padded matrices. */
#ifndef FERRULE_RUNTIME_DENSE_ROTATIONS_H
#define FERRULE_RUNTIME_DENSE_ROTATIONS_H

#include "padded.h"

typedef padded rotated;

INLINED void rotate_columns(number c, number s, padded a, int64_t first, int64_t second) {
  for (int64_t i = 0; i < a.rows; i += LANES) {
    const lanes x = load(at(a, i, first));
    const lanes y = load(at(a, i, second));
    store(at(a, i, first), c * x + s * y);
    store(at(a, i, second), c * y - s * x);
  }
}

#include "../chasing.h"

#endif
