// Factorisations and solves by elimination. A failure shows in the result, as NaN or a zero pivot.
#pragma once

#include "numbers.hpp"

namespace ferrule::runtime {

template <class T>
void cholesky(const Call& call) {
  const Index n = call.n;
  const Matrix<T> a = call.copied<T>(0, 1, n, n);
  for (Index j = 0; j < n; ++j) {
    for (Index k = 0; k < j; ++k) add_multiple(n - j, -conjugate(a(j, k)), a.at(j, k), a.at(j, j));
    const Real<T> diagonal = root(real(a(j, j)));
    scale(n - j, 1 / diagonal, a.at(j, j));
    a(j, j) = diagonal;
    fill<T>(j, 0, a.at(0, j));
  }
}

template <class T>
void lu(const Call& call) {
  const Matrix<T> a = call.copied<T>(0, 1, call.m, call.n);
  auto* pivots = call.array<int32_t>(2);
  auto* permutation = call.array<int32_t>(3);
  for (Index i = 0; i < a.rows; ++i) permutation[i] = static_cast<int32_t>(i);
  for (Index k = 0; k < smaller(a.rows, a.columns); ++k) {
    Index pivot = k;
    for (Index i = k + 1; i < a.rows; ++i) {
      if (rough_size(a(i, k)) > rough_size(a(pivot, k))) pivot = i;
    }
    pivots[k] = static_cast<int32_t>(pivot);
    exchange(permutation[k], permutation[pivot]);
    for (Index j = 0; j < a.columns && pivot != k; ++j) exchange(a(k, j), a(pivot, j));
    if (const Real<T> size = rough_size(a(k, k)); size > kTiny<T> && size < 1 / kTiny<T>) {
      scale(a.rows - k - 1, T(1) / a(k, k), a.at(k + 1, k));
    } else {
      for (Index i = k + 1; i < a.rows && size != 0; ++i) a(i, k) = a(i, k) / a(k, k);
    }
    for (Index j = k + 1; j < a.columns; ++j)
      add_multiple(a.rows - k - 1, -a(k, j), a.at(k + 1, k), a.at(k + 1, j));
  }
}

/// With a lower triangle. The option says that the diagonal is all ones.
template <class T>
void triangular_solve(const Call& call) {
  const Index m = call.m;
  const Matrix<T> a{call.array<T>(0), m, m};
  const Matrix<T> x = call.copied<T>(1, 2, m, call.n);
  // Several right-hand sides take each step together, so that one's latency hides behind the others'.
  constexpr Index kTogether = 8;
  for (Index first = 0; first < x.columns; first += kTogether) {
    for (Index k = 0; k < m; ++k) {
      for (Index j = first; j < smaller(first + kTogether, x.columns); ++j) {
        if (call.option == 0) x(k, j) = x(k, j) / a(k, k);
        add_multiple(m - k - 1, -x(k, j), a.at(k + 1, k), x.at(k + 1, j));
      }
    }
  }
}

/// With partial pivoting, which gives the upper factor a second diagonal.
template <class T>
void tridiagonal_solve(const Call& call) {
  const Index m = call.m;
  const T* below = call.array<T>(0);
  const Matrix<T> x = call.copied<T>(3, 4, m, call.n);
  int32_t& info = *call.array<int32_t>(5) = 0;
  T* diagonal = call.array<T>(6);
  T* above = diagonal + m;
  T* second = above + m;
  copy(m, call.array<T>(1), diagonal);
  copy(m, call.array<T>(2), above);
  for (Index k = 0; k + 1 < m; ++k) {
    T eliminated = below[k + 1];
    second[k] = 0;
    if (rough_size(eliminated) > rough_size(diagonal[k])) {
      exchange(diagonal[k], eliminated);
      exchange(above[k], diagonal[k + 1]);
      if (k + 2 < m) exchange(second[k], above[k + 1]);
      for (Index j = 0; j < x.columns; ++j) exchange(x(k, j), x(k + 1, j));
    }
    const T factor = eliminated / diagonal[k];
    diagonal[k + 1] = diagonal[k + 1] - factor * above[k];
    above[k + 1] = above[k + 1] - factor * second[k];
    for (Index j = 0; j < x.columns; ++j) x(k + 1, j) = x(k + 1, j) - factor * x(k, j);
  }
  for (Index k = m - 1; k >= 0; --k) {
    if (diagonal[k] == 0) info = static_cast<int32_t>(k + 1);
    for (Index j = 0; j < x.columns; ++j) {
      T rest = x(k, j);
      if (k + 1 < m) rest = rest - above[k] * x(k + 1, j);
      if (k + 2 < m) rest = rest - second[k] * x(k + 2, j);
      x(k, j) = rest / diagonal[k];
    }
  }
}

}  // namespace ferrule::runtime
