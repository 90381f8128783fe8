// Householder reflections I - tau v v^H, and the reductions made of them. As in LAPACK, v begins with a 1
// that is not stored, and lies where it has made zeros.
#pragma once

#include "numbers.hpp"

namespace ferrule::runtime {

/// Returns the tau whose reflection, conjugated, takes x to a real multiple of the first axis. That multiple
/// replaces x[0], and v the rest.
template <class T>
T make_reflection(Index count, T* x) {
  Real<T> tail = norm(count - 1, x + 1);
  if (tail == 0 && imaginary(x[0]) == 0) return 0;
  const Real<T> lift = lift_for(tail + rough_size(x[0]));
  if (lift != 1) {
    scale(count, lift, x);
    tail = norm(count - 1, x + 1);
  }
  const T head = x[0];
  const Real<T> beta = -with_sign_of(hypotenuse(magnitude(head), tail), real(head));
  for (Index i = 1; i < count; ++i) x[i] = x[i] / (head - beta);
  x[0] = beta / lift;
  return (T(beta) - head) / beta;
}

/// a = (I - tau v v^H) a
template <class T>
void reflect_left(const T* v, T tau, Matrix<T> a) {
  for (Index j = 0; j < a.columns && !(tau == 0); ++j) {
    const T weight = tau * (a(0, j) + inner_product(a.rows - 1, v + 1, a.at(1, j)));
    a(0, j) = a(0, j) - weight;
    add_multiple(a.rows - 1, -weight, v + 1, a.at(1, j));
  }
}

/// a = a (I - tau v v^H), with room in `work` for a column.
template <class T>
void reflect_right(const T* v, T tau, Matrix<T> a, T* work) {
  if (tau == 0) return;
  copy(a.rows, a.at(0, 0), work);
  for (Index j = 1; j < a.columns; ++j) add_multiple(a.rows, v[j], a.at(0, j), work);
  for (Index j = 0; j < a.columns; ++j)
    add_multiple(a.rows, j == 0 ? -tau : -tau * conjugate(v[j]), work, a.at(0, j));
}

/// Multiplies out `count` reflections, of which the k-th lies in column k from row k + shift on.
template <class T>
void form_product(Matrix<T> reflections, const T* taus, Index count, Index shift, Matrix<T> q) {
  q.set_identity();
  for (Index k = count - 1; k >= 0; --k)
    reflect_left(reflections.at(k + shift, k), taus[k], q.from(k + shift, k + shift));
}

template <class T>
T eliminate_column(Matrix<T> a, Index k) {
  const T tau = make_reflection(a.rows - k, a.at(k, k));
  reflect_left(a.at(k, k), conjugate(tau), a.from(k, k + 1));
  return tau;
}

template <class T>
void qr(const Call& call) {
  const Matrix<T> a = call.copied<T>(0, 1, call.m, call.n);
  for (Index k = 0; k < smaller(a.rows, a.columns); ++k) call.array<T>(2)[k] = eliminate_column(a, k);
}

/// The columns that the second operand marks come first; then always the longest that remains.
template <class T>
void pivoted_qr(const Call& call) {
  const Matrix<T> a = call.copied<T>(0, 2, call.m, call.n);
  auto* order = call.array<int32_t>(3);
  const auto bring_forward = [&](Index from, Index to) {
    a.exchange_columns(from, to);
    exchange(order[from], order[to]);
  };
  Index leading = 0;
  for (Index j = 0; j < a.columns; ++j) {
    order[j] = static_cast<int32_t>(j);
    if (call.array<int32_t>(1)[j] != 0) bring_forward(j, leading++);
  }
  for (Index k = 0; k < smaller(a.rows, a.columns); ++k) {
    Index longest = k;
    Real<T> length = -1;
    for (Index j = k; j < a.columns && k >= leading; ++j) {
      const Real<T> candidate = norm(a.rows - k, a.at(k, j));
      if (candidate > length) longest = j;
      length = larger(length, candidate);
    }
    bring_forward(longest, k);
    call.array<T>(4)[k] = eliminate_column(a, k);
  }
}

template <class T>
void reduce_to_hessenberg(Matrix<T> a, T* taus, T* work) {
  for (Index k = 0; k + 1 < a.rows; ++k) {
    T* v = a.at(k + 1, k);
    taus[k] = make_reflection(a.rows - k - 1, v);
    reflect_right(v, taus[k], a.from(0, k + 1), work);
    reflect_left(v, conjugate(taus[k]), a.from(k + 1, k + 1));
  }
}

template <class T>
void hessenberg(const Call& call) {
  reduce_to_hessenberg(call.copied<T>(0, 1, call.n, call.n), call.array<T>(2), call.array<T>(3));
}

/// Reads and writes only the lower triangle of a Hermitian matrix.
template <class T>
void reduce_to_tridiagonal(Matrix<T> a, Real<T>* diagonal, Real<T>* beside, T* taus, T* w) {
  for (Index k = 0; k < a.rows; ++k) {
    a(k, k) = diagonal[k] = real(a(k, k));
    const Index count = a.rows - k - 1;
    if (count == 0) break;
    T* v = a.at(k + 1, k);
    const T tau = taus[k] = make_reflection(count, v);
    beside[k] = real(v[0]);
    v[0] = 1;
    // With w = tau A v - (tau/2) (tau A v . v) v, the reflected matrix is A - v w^H - w v^H.
    const Matrix<T> rest = a.from(k + 1, k + 1);
    fill<T>(count, 0, w);
    for (Index j = 0; j < count; ++j) {
      w[j] = w[j] + v[j] * real(rest(j, j)) + inner_product(count - j - 1, rest.at(j + 1, j), v + j + 1);
      add_multiple(count - j - 1, v[j], rest.at(j + 1, j), w + j + 1);
    }
    scale(count, tau, w);
    add_multiple(count, tau * inner_product(count, w, v) * Real<T>(-0.5), v, w);
    for (Index j = 0; j < count; ++j) {
      add_multiple(count - j, -conjugate(w[j]), v + j, rest.at(j, j));
      add_multiple(count - j, -conjugate(v[j]), w + j, rest.at(j, j));
    }
    v[0] = beside[k];
  }
}

template <class T>
void tridiagonal(const Call& call) {
  reduce_to_tridiagonal(call.copied<T>(0, 1, call.n, call.n), call.array<Real<T>>(2), call.array<Real<T>>(3),
                        call.array<T>(4), call.array<T>(5));
}

}  // namespace ferrule::runtime
