// The Hermitian eigenproblem and the singular value decomposition: a reduction to a real band, then shifted
// QR steps that chase a bulge down it.
#pragma once

#include "reflections.hpp"

namespace ferrule::runtime {

/// Steps allowed for each eigenvalue; two or three are usual.
constexpr Index kMostSteps = 40;

/// c x + s y = length, and c y - s x = 0.
template <class R>
struct Rotation {
  R length;
  R c = 1;
  R s = 0;

  Rotation(R x, R y) : length(hypotenuse(x, y)) {
    if (length == 0) return;
    const R lift = lift_for(length);
    const R lifted = lift == 1 ? length : hypotenuse(x * lift, y * lift);
    c = x * lift / lifted;
    s = y * lift / lifted;
  }
  /// With no rows, as when no vectors are wanted, it does nothing.
  template <class T>
  void apply(Matrix<T> a, Index first, Index second) const {
    rotate(a.rows, a.at(0, first), a.at(0, second), c, s);
  }
};

/// Brings a matrix's largest element near 1, exactly, so that squares are safe. Returns the factor that
/// undoes it, or NaN if the matrix is not finite.
template <class T>
Real<T> normalize(Matrix<T> a) {
  using R = Real<T>;
  constexpr R kStep = 0x1p16;
  R largest = largest_part(a.rows * a.columns, a.data);
  if (!__builtin_isfinite(largest)) return static_cast<R>(__builtin_nan(""));
  R undo = 1;
  while (largest > kStep || (largest > 0 && largest < 1 / kStep)) {
    const R factor = largest > 1 ? 1 / kStep : kStep;
    scale(a.rows * a.columns, factor, a.data);
    largest *= factor;
    undo /= factor;
  }
  return undo;
}

/// The eigenvalue of [a b; b d] that is nearer to d.
template <class R>
R nearer_eigenvalue(R a, R b, R d) {
  const R half = (a - d) / 2;
  return b == 0 ? d : d - b * (b / (half + with_sign_of(hypotenuse(half, b), half)));
}

/// The start of the unreduced block of a band that ends at `last`; an entry too small to matter ends a block.
template <class R>
Index block_start(const R* d, R* e, Index last) {
  Index first = last;
  while (first > 0 && magnitude(e[first - 1]) >
                          kEpsilon<R> / 2 * (magnitude(d[first - 1]) + magnitude(d[first])) + root(kTiny<R>))
    --first;
  if (first > 0) e[first - 1] = 0;
  return first;
}

/// Orders `values`, times `direction`, upwards, and calls `exchanged` for each exchange.
template <class R, class Exchanged>
void sort_values(Index count, R* values, R direction, const Exchanged& exchanged) {
  for (Index k = 0; k < count; ++k) {
    Index least = k;
    for (Index i = k + 1; i < count; ++i) {
      if (direction * values[i] < direction * values[least]) least = i;
    }
    exchange(values[k], values[least]);
    if (least != k) exchanged(k, least);
  }
}

template <class T>
bool diagonalize_tridiagonal(Index n, Real<T>* d, Real<T>* e, Matrix<T> vectors) {
  using R = Real<T>;
  for (Index last = n - 1, steps = 0; last > 0;) {
    const Index first = block_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > kMostSteps * n) return false;
    R x = d[first] - nearer_eigenvalue(d[last - 1], e[last - 1], d[last]);
    R bulge = e[first];
    for (Index k = first; k < last; ++k) {
      const Rotation<R> turn(x, bulge);
      if (k > first) e[k - 1] = turn.length;
      const R mixed = (d[k + 1] - d[k]) * turn.s + 2 * turn.c * e[k];
      d[k] += turn.s * mixed;
      d[k + 1] -= turn.s * mixed;
      x = e[k] = turn.c * mixed - e[k];
      if (k + 1 < last) {
        bulge = turn.s * e[k + 1];
        e[k + 1] *= turn.c;
      }
      turn.apply(vectors, k, k + 1);
    }
  }
  return true;
}

/// An odd option asks for the values alone.
template <class T>
void hermitian_eigen(const Call& call) {
  using R = Real<T>;
  const Index n = call.n;
  const Matrix<T> vectors{call.array<T>(1), call.option % 2 == 0 ? n : 0, n};
  R* values = call.array<R>(2);
  const Matrix<T> a = call.copied<T>(0, 4, n, n);
  T* taus = a.at(0, n);
  R* beside = reinterpret_cast<R*>(a.at(0, n + 1));
  for (Index j = 0; j < n; ++j) fill<T>(j, 0, a.at(0, j));
  const R undo = normalize(a);
  reduce_to_tridiagonal(a, values, beside, taus, a.at(0, n + 2));
  if (vectors.rows > 0) form_product(a, taus, n - 1, 1, vectors);
  *call.array<int32_t>(3) =
      !__builtin_isnan(undo) && diagonalize_tridiagonal(n, values, beside, vectors) ? 0 : 1;
  scale(n, undo, values);
  sort_values<R>(n, values, 1, [&](Index i, Index j) { vectors.exchange_columns(i, j); });
}

/// With a zero at d[zero], rotates the rest of its row, or of the last column, away.
template <class T>
void isolate_zero(Real<T>* d, Real<T>* e, Index first, Index zero, Index last, Matrix<T> u, Matrix<T> v) {
  using R = Real<T>;
  const bool along_row = zero < last;
  R stray = 0;
  exchange(stray, e[along_row ? zero : last - 1]);
  d[zero] = 0;
  for (Index k = along_row ? zero + 1 : last - 1; k >= first && k <= last; k += along_row ? 1 : -1) {
    const Rotation<R> turn(d[k], stray);
    d[k] = turn.length;
    turn.apply(along_row ? u : v, k, zero);
    if (k == (along_row ? last : first)) break;
    R& next = e[along_row ? k : k - 1];
    stray = -turn.s * next;
    next *= turn.c;
  }
}

template <class T>
bool diagonalize_bidiagonal(Index n, Real<T>* d, Real<T>* e, Matrix<T> u, Matrix<T> v) {
  using R = Real<T>;
  const R negligible = kEpsilon<R> * kEpsilon<R> * larger(largest_part(n, d), largest_part(n - 1, e));
  for (Index last = n - 1, steps = 0; last > 0;) {
    const Index first = block_start(d, e, last);
    if (first == last) {
      --last;
      continue;
    }
    if (++steps > kMostSteps * n) return false;
    Index zero = last;
    while (zero >= first && magnitude(d[zero]) > negligible) --zero;
    if (zero >= first) {
      isolate_zero(d, e, first, zero, last, u, v);
      continue;
    }
    const R before = last - 1 > first ? e[last - 2] : 0;
    const R shift = nearer_eigenvalue(d[last - 1] * d[last - 1] + before * before, d[last - 1] * e[last - 1],
                                      d[last] * d[last] + e[last - 1] * e[last - 1]);
    R x = d[first] * d[first] - shift;
    R bulge = d[first] * e[first];
    for (Index k = first; k < last; ++k) {
      const Rotation<R> right(x, bulge);
      if (k > first) e[k - 1] = right.length;
      const Rotation<R> left(right.c * d[k] + right.s * e[k], right.s * d[k + 1]);
      const R upper = right.c * e[k] - right.s * d[k];
      const R lower = right.c * d[k + 1];
      d[k] = left.length;
      x = e[k] = left.c * upper + left.s * lower;
      d[k + 1] = left.c * lower - left.s * upper;
      if (k + 1 < last) {
        bulge = left.s * e[k + 1];
        e[k + 1] *= left.c;
      }
      right.apply(v, k, k + 1);
      left.apply(u, k, k + 1);
    }
  }
  return true;
}

/// For m >= n. The option is 0 for no vectors, 1 for n left ones, and 2 for all m.
template <class T>
void singular_values(const Call& call) {
  using R = Real<T>;
  const Index m = call.m;
  const Index n = call.n;
  R* d = call.array<R>(1);
  const Matrix<T> u{call.array<T>(2), call.option > 0 ? m : 0, call.option == 2 ? m : n};
  const Matrix<T> v{call.array<T>(3), call.option > 0 ? n : 0, n};
  const Matrix<T> a = call.copied<T>(0, 5, m, n);
  const Matrix<T> row_reflections{a.at(0, n), n, n};
  T* column_taus = row_reflections.at(0, n);
  T* row_taus = column_taus + n;
  R* e = reinterpret_cast<R*>(row_taus + n);
  const R undo = normalize(a);
  for (Index k = 0; k < n; ++k) {
    column_taus[k] = eliminate_column(a, k);
    d[k] = real(a(k, k));
    if (k + 1 == n) break;
    T* row = row_reflections.at(k + 1, k);
    for (Index j = k + 1; j < n; ++j) row[j - k - 1] = conjugate(a(k, j));
    row_taus[k] = make_reflection(n - k - 1, row);
    e[k] = real(row[0]);
    reflect_right(row, row_taus[k], a.from(k + 1, k + 1), row_taus + 2 * n);
  }
  if (call.option > 0) {
    form_product(a, column_taus, n, 0, u);
    form_product(row_reflections, row_taus, n - 1, 1, v);
  }
  *call.array<int32_t>(4) = !__builtin_isnan(undo) && diagonalize_bidiagonal(n, d, e, u, v) ? 0 : 1;
  for (Index k = 0; k < n; ++k) {
    if (d[k] < 0) scale(v.rows, R(-1), v.at(0, k));
    d[k] = magnitude(d[k]) * undo;
  }
  sort_values<R>(n, d, -1, [&](Index i, Index j) {
    u.exchange_columns(i, j);
    v.exchange_columns(i, j);
  });
}

}  // namespace ferrule::runtime
