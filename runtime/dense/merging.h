/* Diagonalises a band by dividing it: short pieces by QR steps, and then neighbours are merged, each pair by
 * one secular equation and a product. One text serves a symmetric band and the singular values of an upper
 * one. */
#ifndef FERRULE_RUNTIME_DENSE_MERGING_H
#define FERRULE_RUNTIME_DENSE_MERGING_H

#include "products.h"
#include "rotations.h"
#include "secular.h"

/* Fills `indices` with the positions of `values`, in the order of increasing value. */
OUT_OF_LINE void sort_indices(int32_t* indices, int64_t count, const number* values) {
  for (int64_t i = 0; i < count; ++i) indices[i] = (int32_t)i;
  for (int32_t gap = (int32_t)count / 3 + 1;; gap = gap / 3 + 1) {
    for (int64_t i = gap; i < count; ++i) {
      const int32_t moved = indices[i];
      int64_t place = i;
      for (; place >= gap && values[indices[place - gap]] > values[moved]; place -= gap)
        indices[place] = indices[place - gap];
      indices[place] = moved;
    }
    if (gap == 1) return;
  }
}

typedef struct {
  int64_t n;
  int is_symmetric;
  number* values; /* The diagonal, and in the end the values, in no order. */
  number* beside;
  /* These start as zeros. Where only values are wanted, `right` has two vectors of rows, which begin with
   * the first and the last row of each piece, and `left` has no rows. */
  padded right;
  padded left;
  int has_ends_only;
} band;

INLINED padded left_of_piece(const band* b, int64_t first, int64_t count) {
  return b->left.rows == 0 ? b->left : block(b->left, first, first, count, count);
}

/* A piece of an upper band that is not the last has a column more than it has rows. Its last row counts as
 * zeros until a merge takes that in, so its last value is 0. */
static int diagonalize_leaf(const band* b, int64_t first, int64_t end, scratch room) {
  const int64_t count = end - first;
  number* d = b->values + first;
  number* e = take_numbers(&room, count);
  copy_numbers(b->beside + first, e, count - 1);
  const padded right =
      b->has_ends_only ? take_zeros(&room, count, count) : block(b->right, first, first, count, count);
  const padded left = left_of_piece(b, first, count);
  make_identity(right);
  make_identity(left);
  int converged = 0;
  if (b->is_symmetric) {
    if (first > 0) d[0] -= magnitude(b->beside[first - 1]);
    if (end < b->n) d[count - 1] -= magnitude(b->beside[end - 1]);
    converged = diagonalize_tridiagonal(count, d, e, right);
  } else {
    if (end < b->n) d[count - 1] = 0;
    converged = diagonalize_bidiagonal(count, d, e, left, right);
    for (int64_t k = 0; k < count; ++k) {
      if (d[k] < 0) scale_numbers(at(right, 0, k), count, -1);
      d[k] = magnitude(d[k]);
    }
  }
  for (int64_t k = 0; k < count && b->has_ends_only; ++k) {
    *at(b->right, 0, first + k) = *at(right, 0, k);
    *at(b->right, LANES, first + k) = *at(right, count - 1, k);
  }
  return converged;
}

/* The halves of a column that are not zeros. */
enum { TOP_HALF = 1, BOTTOM_HALF = 2, BOTH_HALVES = 3 };

/* Of two neighbouring pieces. Columns count from the start of the first. */
typedef struct {
  int is_symmetric;
  int64_t split;
  int64_t count;
  int64_t top_rows;
  padded right;
  padded left;
  number* d;
  number* z;
  unsigned char* halves;
  int32_t* kept;   /* The columns in the secular equation, by increasing value. */
  int32_t* places; /* The same as the product takes them, and then the others. */
  int64_t kept_count;
  int64_t first_bottom;
  int64_t top_end;
} merger;

/* Moves the weight of the column `from` to the column `to`. Returns the sine. */
static number move_weight(merger* m, int64_t to, int64_t from, int turns_left) {
  const rotation turn = rotation_of(m->z[to], m->z[from]);
  rotate_columns(turn.c, turn.s, m->right, to, from);
  if (turns_left) rotate_columns(turn.c, turn.s, m->left, to, from);
  m->z[to] = turn.length;
  m->z[from] = 0;
  m->halves[to] |= m->halves[from];
  return turn.s;
}

static void prepare_merger(merger* m, const band* b, int64_t first, int64_t middle, int64_t end,
                           scratch* room) {
  const int64_t count = end - first;
  m->is_symmetric = b->is_symmetric;
  m->split = middle - first;
  m->count = count;
  m->top_rows = b->has_ends_only ? LANES : m->split;
  m->right = b->has_ends_only ? block(b->right, 0, first, 2 * LANES, count)
                              : block(b->right, first, first, count, count);
  m->left = left_of_piece(b, first, count);
  m->d = b->values + first;
  m->z = take_numbers(room, count);
  m->halves = (unsigned char*)take_bytes(room, count);
  m->kept = take_integers(room, count);
  m->places = take_integers(room, count);
  m->kept_count = 0;
}

/* Finds the weights, from the rows on either side of the split. `last_diagonal` is what the first piece of an
 * upper band left out. */
static void weigh_columns(merger* m, number coupling, number last_diagonal, int has_ends_only) {
  const number above = m->is_symmetric ? root(magnitude(coupling)) : last_diagonal;
  const number below = m->is_symmetric ? with_sign_of(above, coupling) : coupling;
  for (int64_t j = 0; j < m->count; ++j) {
    const int is_top = j < m->split;
    number* entry =
        at(m->right, has_ends_only ? (is_top ? LANES : 0) : (is_top ? m->split - 1 : m->split), j);
    m->z[j] = *entry * (is_top ? above : below);
    m->halves[j] = is_top ? TOP_HALF : BOTTOM_HALF;
    if (has_ends_only) *entry = 0;
  }
}

static int are_too_close(const merger* m, int64_t lower, int64_t upper, number tolerance) {
  const number apart = m->d[upper] - m->d[lower];
  if (!m->is_symmetric) return apart <= tolerance;
  const number ratio = magnitude(m->z[lower] / m->z[upper]);
  return apart <= tolerance * (ratio + 1 / ratio);
}

/* Keeps the column whose pole is 0 clear of the others. With none left, its weight is a singular value. */
static void settle_empty_column(merger* m, int64_t empty, number tolerance) {
  if (m->kept_count > 1) {
    m->d[empty] = 0;
    m->z[empty] = with_sign_of(larger(magnitude(m->z[empty]), tolerance / 2), m->z[empty]);
    m->d[m->kept[1]] = larger(m->d[m->kept[1]], tolerance / 2);
    return;
  }
  m->d[empty] = magnitude(m->z[empty]);
  if (m->z[empty] < 0) scale_numbers(at(m->right, 0, empty), m->right.rows, -1);
  m->kept_count = 0;
}

INLINED double power_of_two_below(double x) {
  uint64_t bits;
  STANDARD(memcpy)(&bits, &x, sizeof bits);
  bits &= (uint64_t)0x7ff << 52;
  STANDARD(memcpy)(&x, &bits, sizeof x);
  return x;
}

/* Sets aside, at the end of `places`, the columns that are already converged: those with too little weight,
 * and one of any two whose values are too close. Returns a power of 2 near the norm. */
static double deflate_columns(merger* m) {
  number* d = m->d;
  const number weight = norm_of(m->z, m->count);
  const number largest = larger(largest_size(d, m->count), m->is_symmetric ? weight * weight : weight);
  const number tolerance = 2 * EPSILON * largest;
  if (!(largest > TINY)) return 1;
  const int64_t empty = m->is_symmetric ? -1 : m->split - 1; /* Its pole is 0, and it always stays. */
  if (empty >= 0) d[empty] = -1;
  sort_indices(m->kept, m->count, d);
  int64_t aside = m->count;
  for (int64_t i = 0; i < m->count; ++i) {
    const int32_t j = m->kept[i];
    if (j != empty && magnitude(m->z[j]) * (m->is_symmetric ? weight : 1) <= tolerance) {
      m->places[--aside] = j;
      continue;
    }
    const int32_t before = m->kept_count > 0 ? m->kept[m->kept_count - 1] : -1;
    if (before >= 0 && before != empty && are_too_close(m, before, j, tolerance)) {
      const number apart = d[j] - d[before];
      const number sine = move_weight(m, j, before, 1);
      d[before] += apart * sine * sine;
      d[j] -= apart * sine * sine;
      m->places[--aside] = before;
      --m->kept_count;
    }
    m->kept[m->kept_count++] = j;
  }
  if (empty >= 0) settle_empty_column(m, empty, tolerance);
  return power_of_two_below(largest);
}

/* Lists the kept columns that have just these `halves`, from the place `next` on. Returns where they end. */
static int64_t place_columns(merger* m, int halves, int64_t next) {
  for (int64_t i = 0; i < m->kept_count; ++i) {
    if (m->halves[m->kept[i]] == halves) m->places[next++] = m->kept[i];
  }
  return next;
}

/* Lists the kept columns so that each half of the product reads one range of them. */
static void arrange_columns(merger* m) {
  m->first_bottom = place_columns(m, TOP_HALF, 0);
  m->top_end = place_columns(m, BOTH_HALVES, m->first_bottom);
  place_columns(m, BOTTOM_HALF, m->top_end);
}

OUT_OF_LINE void mix_vectors(const merger* m, padded vectors, padded mixture, scratch room) {
  const int64_t k = m->kept_count;
  const int64_t bottom_rows = vectors.rows - m->top_rows;
  const padded old = take_matrix(&room, vectors.rows, m->count);
  for (int64_t j = 0; j < m->count; ++j) copy_vectors(at(vectors, 0, m->places[j]), at(old, 0, j), old.rows);
  for (int64_t j = k; j < m->count; ++j) copy_vectors(at(old, 0, j), at(vectors, 0, j), old.rows);
  multiply(block(vectors, 0, 0, m->top_rows, k), block(old, 0, 0, m->top_rows, m->top_end), view_of(mixture),
           PRODUCT_SETS, room);
  multiply(block(vectors, m->top_rows, 0, bottom_rows, k),
           block(old, m->top_rows, m->first_bottom, bottom_rows, k - m->first_bottom),
           view_from(view_of(mixture), m->first_bottom, 0), PRODUCT_SETS, room);
}

/* Turns the mixture of the right vectors into that of the left ones. A left vector is the matrix times the
 * right one; the row of weights gives -1, by the secular equation. */
static void make_left_mixture(const merger* m, const secular* s, const double* poles, const double* factors,
                              padded mixture, scratch room) {
  const int64_t k = m->kept_count;
  number* diagonal = take_zeros(&room, k, 1).data;
  int64_t empty = 0;
  for (int64_t j = 0; j < k; ++j) {
    diagonal[j] = (number)poles[j];
    if (m->places[j] == m->split - 1) empty = j;
  }
  for (int64_t i = 0; i < k; ++i) {
    number* u = at(mixture, 0, i);
    const double inverse = 1 / value_of_root(s, i);
    for (int64_t j = 0; j < k; j += LANES) store(u + j, load(u + j) * (number)inverse * load(diagonal + j));
    u[empty] = (number)(-factors[i] * inverse);
    const number factor = 1 / root(dot(u, u, k));
    for (int64_t j = 0; j < k; j += LANES) store(u + j, load(u + j) * factor);
  }
}

static void update_vectors(const merger* m, const secular* s, double unit, scratch room) {
  const int64_t k = m->kept_count;
  double* poles = take_doubles(&room, k);
  double* z = take_doubles(&room, k);
  double* work = take_doubles(&room, k);
  double* factors = take_doubles(&room, k);
  for (int64_t j = 0; j < rounded_up(k, DOUBLES); ++j) {
    poles[j] = m->d[m->places[lesser(j, k - 1)]] / unit;
    z[j] = j < k ? m->z[m->places[j]] : 0;
  }
  fit_weights(s, poles, z);
  const padded mixture = take_matrix(&room, k, k);
  for (int64_t i = 0; i < k; ++i) {
    store(at(mixture, vector_start(k - 1), i), splat(0));
    factors[i] = make_vector(s, i, poles, z, work, at(mixture, 0, i));
  }
  mix_vectors(m, m->right, mixture, room);
  if (m->left.rows == 0) return;
  make_left_mixture(m, s, poles, factors, mixture, room);
  mix_vectors(m, m->left, mixture, room);
}

/* Returns whether it converged. */
static int merge_pieces(const band* b, int64_t first, int64_t middle, int64_t end, number last_diagonal,
                        scratch room) {
  merger m;
  prepare_merger(&m, b, first, middle, end, &room);
  weigh_columns(&m, b->beside[middle - 1], last_diagonal, b->has_ends_only);
  /* Of the two columns with no value, one can be turned out of the row that joins the pieces. */
  if (!b->is_symmetric && end < b->n) move_weight(&m, m.split - 1, --m.count, 0);
  const double unit = deflate_columns(&m);
  const int64_t k = m.kept_count;
  if (k == 0) return 1;
  const secular s = take_secular(&room, k, !b->is_symmetric);
  for (int64_t i = 0; i < k; ++i) {
    const double weight = m.z[m.kept[i]] / unit * m.z[m.kept[i]];
    s.poles[i] = m.d[m.kept[i]] / unit;
    s.weights[i] = b->is_symmetric ? weight : weight / unit;
  }
  if (!find_all_roots(&s)) return 0;
  arrange_columns(&m);
  if (!b->has_ends_only || m.count < b->n) update_vectors(&m, &s, unit, room);
  for (int64_t j = k; j < m.count; ++j) m.z[j] = m.d[m.places[j]];
  for (int64_t j = 0; j < m.count; ++j) m.d[j] = j < k ? (number)(value_of_root(&s, j) * unit) : m.z[j];
  return 1;
}

INLINED int64_t leaf_count(int64_t n) { return (n + DENSE_LEAF_ORDER - 1) / DENSE_LEAF_ORDER; }

/* Of a band of the order `n`, halved `level` times. */
INLINED int64_t piece_start(int64_t n, int level, int64_t piece) {
  return lesser((piece * leaf_count(n) >> level) * DENSE_LEAF_ORDER, n);
}

/* Returns whether it converged. */
OUT_OF_LINE int diagonalize(const band* b, scratch room) {
  const int64_t n = b->n;
  number* diagonal = take_numbers(&room, n);
  copy_numbers(b->values, diagonal, n);
  for (int64_t first = 0; first < n; first += DENSE_LEAF_ORDER) {
    if (!diagonalize_leaf(b, first, lesser(first + DENSE_LEAF_ORDER, n), room)) return 0;
  }
  int level = 0;
  while ((int64_t)1 << level < leaf_count(n)) ++level;
  for (; level > 0; --level) {
    for (int64_t piece = 0; piece < (int64_t)1 << level; piece += 2) {
      const int64_t first = piece_start(n, level, piece);
      const int64_t middle = piece_start(n, level, piece + 1);
      const int64_t end = piece_start(n, level, piece + 2);
      if (middle == first || middle == end) continue;
      if (!merge_pieces(b, first, middle, end, diagonal[middle - 1], room)) return 0;
    }
  }
  return 1;
}

#endif
