/* Diagonalises a short band by shifted QR steps, which chase a bulge down it.
 *
 * Who includes this has defined the real type `number` with its functions, a type of matrix `rotated`, and
 * `rotate_columns`, which does nothing to a matrix with no rows, as when no vectors are wanted. */
#ifndef FERRULE_RUNTIME_CHASING_H
#define FERRULE_RUNTIME_CHASING_H

/* Steps allowed for each value; two or three are usual. */
enum { MOST_QR_STEPS = 40 };

/* c x + s y = length, and c y - s x = 0. */
typedef struct {
  number length;
  number c;
  number s;
} rotation;

INLINED rotation rotation_of(number x, number y) {
  rotation turn = {hypotenuse(x, y), 1, 0};
  if (turn.length == 0) return turn;
  if (UNLIKELY(turn.length < TINY)) {
    const number lift = lift_for(turn.length);
    const number lifted = hypotenuse(x * lift, y * lift);
    turn.c = x * lift / lifted;
    turn.s = y * lift / lifted;
  } else {
    turn.c = x / turn.length;
    turn.s = y / turn.length;
  }
  return turn;
}

/* The eigenvalue of [a b; b d] that is nearer to d. */
static number nearer_eigenvalue(number a, number b, number d) {
  const number half = (a - d) / 2;
  return b == 0 ? d : d - b * (b / (half + with_sign_of(hypotenuse(half, b), half)));
}

/* The start of the unreduced block of a band that ends at `last`; an entry too small to matter ends one. */
static int64_t unreduced_start(const number* d, number* e, int64_t last) {
  int64_t first = last;
  while (first > 0 &&
         magnitude(e[first - 1]) > EPSILON / 2 * (magnitude(d[first - 1]) + magnitude(d[first])) + root(TINY))
    --first;
  if (first > 0) e[first - 1] = 0;
  return first;
}

static void chase_tridiagonal(number* d, number* e, int64_t first, int64_t last, rotated vectors) {
  number x = d[first] - nearer_eigenvalue(d[last - 1], e[last - 1], d[last]);
  number bulge = e[first];
  for (int64_t k = first; k < last; ++k) {
    const rotation turn = rotation_of(x, bulge);
    if (k > first) e[k - 1] = turn.length;
    const number mixed = (d[k + 1] - d[k]) * turn.s + 2 * turn.c * e[k];
    d[k] += turn.s * mixed;
    d[k + 1] -= turn.s * mixed;
    x = e[k] = turn.c * mixed - e[k];
    if (k + 1 < last) {
      bulge = turn.s * e[k + 1];
      e[k + 1] *= turn.c;
    }
    rotate_columns(turn.c, turn.s, vectors, k, k + 1);
  }
}

/* `d` is the diagonal, and `e` lies beside it. Returns whether it converged. */
OUT_OF_LINE int diagonalize_tridiagonal(int64_t n, number* d, number* e, rotated vectors) {
  for (int64_t last = n - 1, steps = 0; last > 0;) {
    const int64_t first = unreduced_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > MOST_QR_STEPS * n) return 0;
    chase_tridiagonal(d, e, first, last, vectors);
  }
  return 1;
}

/* With a zero at `d[zero]`, rotates the rest of its row, or of the last column, away. */
static void isolate_zero(number* d, number* e, int64_t first, int64_t zero, int64_t last, rotated u,
                         rotated v) {
  const int along_row = zero < last;
  number stray = e[along_row ? zero : last - 1];
  e[along_row ? zero : last - 1] = 0;
  d[zero] = 0;
  for (int64_t k = along_row ? zero + 1 : last - 1; k >= first && k <= last; k += along_row ? 1 : -1) {
    const rotation turn = rotation_of(d[k], stray);
    d[k] = turn.length;
    rotate_columns(turn.c, turn.s, along_row ? u : v, k, zero);
    if (k == (along_row ? last : first)) break;
    number* next = e + (along_row ? k : k - 1);
    stray = -turn.s * *next;
    *next *= turn.c;
  }
}

static void chase_bidiagonal(number* d, number* e, int64_t first, int64_t last, rotated u, rotated v) {
  const number before = last - 1 > first ? e[last - 2] : 0;
  const number shift =
      nearer_eigenvalue(d[last - 1] * d[last - 1] + before * before, d[last - 1] * e[last - 1],
                        d[last] * d[last] + e[last - 1] * e[last - 1]);
  number x = d[first] * d[first] - shift;
  number bulge = d[first] * e[first];
  for (int64_t k = first; k < last; ++k) {
    const rotation right = rotation_of(x, bulge);
    if (k > first) e[k - 1] = right.length;
    const rotation left = rotation_of(right.c * d[k] + right.s * e[k], right.s * d[k + 1]);
    const number upper = right.c * e[k] - right.s * d[k];
    const number lower = right.c * d[k + 1];
    d[k] = left.length;
    x = e[k] = left.c * upper + left.s * lower;
    d[k + 1] = left.c * lower - left.s * upper;
    if (k + 1 < last) {
      bulge = left.s * e[k + 1];
      e[k + 1] *= left.c;
    }
    rotate_columns(right.c, right.s, v, k, k + 1);
    rotate_columns(left.c, left.s, u, k, k + 1);
  }
}

/* `d` is the diagonal, and `e` lies above it. Returns whether it converged. */
OUT_OF_LINE int diagonalize_bidiagonal(int64_t n, number* d, number* e, rotated u, rotated v) {
  number largest = 0;
  for (int64_t k = 0; k < n; ++k)
    largest = larger(largest, larger(magnitude(d[k]), k > 0 ? magnitude(e[k - 1]) : 0));
  const number negligible = EPSILON * EPSILON * largest;
  for (int64_t last = n - 1, steps = 0; last > 0;) {
    const int64_t first = unreduced_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > MOST_QR_STEPS * n) return 0;
    int64_t zero = last;
    while (zero >= first && magnitude(d[zero]) > negligible) --zero;
    if (zero >= first) {
      isolate_zero(d, e, first, zero, last, u, v);
    } else {
      chase_bidiagonal(d, e, first, last, u, v);
    }
  }
  return 1;
}

#endif
