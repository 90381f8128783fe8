// The Schur form of a general matrix, and its eigenvectors.
#pragma once

#include "spectra.hpp"

namespace ferrule::runtime {

/// Turns rows and columns k and k+1 of h, and those columns of z, so that (x, y) becomes the first axis.
/// The rows are zero before column `left`, and the columns from row `bottom` on.
template <class T>
void turn_plane(Matrix<T> h, Matrix<T> z, Index k, T x, T y, Index left, Index bottom) {
  const T lift = lift_for(rough_size(x) + rough_size(y));
  x = x * lift;
  y = y * lift;
  const Real<T> length = hypotenuse(magnitude(x), magnitude(y));
  if (length == 0) return;
  const T c = x / length;
  const T s = y / length;
  const auto mix = [](T& first, T& second, T a, T b) {
    const T kept = first;
    first = a * kept + b * second;
    second = conjugate(a) * second - conjugate(b) * kept;
  };
  for (Index j = left; j < h.columns; ++j) mix(h(k, j), h(k + 1, j), conjugate(c), conjugate(s));
  for (Index i = 0; i < bottom; ++i) mix(h(i, k), h(i, k + 1), c, s);
  for (Index i = 0; i < z.rows; ++i) mix(z(i, k), z(i, k + 1), c, s);
}

/// Makes a real 2 x 2 block triangular if its eigenvalues are real, and otherwise gives it equal diagonal
/// entries.
template <class R>
void standardize_block(Matrix<R> h, Matrix<R> z, Index k) {
  const auto discriminant = [&] {
    const R half = (h(k, k) - h(k + 1, k + 1)) / 2;
    return half * half + h(k, k + 1) * h(k + 1, k);
  };
  const R difference = h(k, k) - h(k + 1, k + 1);
  if (discriminant() < 0 && difference != 0) {
    const R sum = h(k, k + 1) + h(k + 1, k);
    turn_plane<R>(h, z, k, hypotenuse(sum, difference) + magnitude(sum), sum < 0 ? difference : -difference,
                  k, k + 2);
    h(k, k) = h(k + 1, k + 1) = (h(k, k) + h(k + 1, k + 1)) / 2;
  }
  if (discriminant() < 0 || h(k + 1, k) == 0) return;
  const R half = (h(k, k) - h(k + 1, k + 1)) / 2;
  turn_plane<R>(h, z, k, half + with_sign_of(root(discriminant()), half), h(k + 1, k), k, k + 2);
  h(k + 1, k) = 0;
}

/// Reflects `count` triples. The members of one are `apart`, and each triple is `step` after the last.
template <class R>
void reflect_triples(const R* v, R tau, R* x, Index apart, Index step, Index count) {
  const R second = v[1];
  const R third = v[2];
  const auto reflect = [&](auto& a, auto& b, auto& c) {
    const auto weight = tau * (a + second * b + third * c);
    a -= weight;
    b -= weight * second;
    c -= weight * third;
  };
  for (; step == 1 && count >= Block<R>::kCount; count -= Block<R>::kCount, x += Block<R>::kCount) {
    Block<R> blocks[] = {Block<R>(x), Block<R>(x + apart), Block<R>(x + 2 * apart)};
    reflect(blocks[0].lanes, blocks[1].lanes, blocks[2].lanes);
    blocks[0].store(x);
    blocks[1].store(x + apart);
    blocks[2].store(x + 2 * apart);
  }
  for (; count > 0; --count, x += step) reflect(x[0], x[apart], x[2 * apart]);
}

/// A QR step with the two eigenvalues of the last 2 x 2 block as shifts, in real arithmetic.
template <class R>
void real_step(Matrix<R> h, Matrix<R> z, Index first, Index last, R odd_shift, R* work) {
  R a = h(last - 1, last - 1);
  R d = h(last, last);
  R cross = h(last - 1, last) * h(last, last - 1);
  if (odd_shift != 0) {
    a = d = d + odd_shift;
    cross = -odd_shift * odd_shift;
  }
  const R top = h(first, first);
  const R below = h(first + 1, first);
  R v[3] = {((top - a) * (top - d) - cross) / below + h(first, first + 1),
            (top - a) + (h(first + 1, first + 1) - d), h(first + 2, first + 1)};
  for (Index k = first; k < last; ++k) {
    const Index count = smaller<Index>(3, last - k + 1);
    if (k > first) copy(count, h.at(k, k - 1), v);
    const R tau = make_reflection(count, v);
    for (Index i = 0; i < count && k > first; ++i) h(k + i, k - 1) = i == 0 ? v[0] : 0;
    if (count == 3) {
      reflect_triples(v, tau, h.at(k, k), 1, h.stride, h.columns - k);
      reflect_triples(v, tau, h.at(0, k), h.stride, 1, smaller(k + 3, last) + 1);
      reflect_triples(v, tau, z.at(0, k), z.stride, 1, z.rows);
      continue;
    }
    reflect_left(v, tau, {h.at(k, k), count, h.columns - k, h.stride});
    reflect_right(v, tau, {h.at(0, k), smaller(k + 3, last) + 1, count, h.stride}, work);
    reflect_right(v, tau, {z.at(0, k), z.rows, count, z.stride}, work);
  }
}

template <class T>
void complex_step(Matrix<T> h, Matrix<T> z, Index first, Index last, Real<T> odd_shift) {
  const T half = (h(last - 1, last - 1) - h(last, last)) / Real<T>(2);
  const T cross = h(last - 1, last) * h(last, last - 1);
  T spread = root(half * half + cross);
  if (real(conjugate(half) * spread) < 0) spread = -spread;
  T shift = h(last, last) + odd_shift;
  if (odd_shift == 0 && !(half + spread == 0)) shift = shift - cross / (half + spread);
  turn_plane(h, z, first, h(first, first) - shift, h(first + 1, first), first, smaller(first + 2, last) + 1);
  for (Index k = first + 1; k < last; ++k) {
    turn_plane(h, z, k, h(k, k - 1), h(k + 1, k - 1), k - 1, smaller(k + 2, last) + 1);
    h(k + 1, k - 1) = 0;
  }
}

/// Replaces h by z^H h z, which is triangular but for 2 x 2 blocks where a real matrix has complex
/// eigenvalues. `work` has room for two columns.
template <class T>
bool reduce_to_schur(Matrix<T> h, Matrix<T> z, T* work) {
  using R = Real<T>;
  const Index n = h.rows;
  reduce_to_hessenberg(h, work, work + n);
  if (z.rows > 0) form_product(h, work, n - 1, 1, z);
  for (Index j = 0; j + 2 < n; ++j) fill<T>(n - j - 2, 0, h.at(j + 2, j));
  const auto is_negligible = [&](Index k) {
    R nearby = rough_size(h(k - 1, k - 1)) + rough_size(h(k, k));
    if (nearby == 0)
      nearby = (k > 1 ? rough_size(h(k - 1, k - 2)) : 0) + (k + 1 < n ? rough_size(h(k + 1, k)) : 0);
    return rough_size(h(k, k - 1)) <= kEpsilon<R> * nearby + root(kTiny<R>);
  };
  for (Index last = n - 1, steps = 0; last > 0;) {
    Index first = last;
    while (first > 0 && !is_negligible(first)) --first;
    if (first > 0) h(first, first - 1) = 0;
    if (first == last || (!kIsComplex<T> && first + 1 == last)) {
      if constexpr (!kIsComplex<T>) {
        if (first < last) standardize_block(h, z, first);
      }
      last = first - 1;
      steps = 0;
      continue;
    }
    if (++steps > kMostSteps * larger<Index>(n, 10)) return false;
    // The usual shifts can cycle, as on a permutation matrix; an arbitrary one breaks the cycle.
    const R odd_shift = steps % 10 == 0 ? R(0.75) * rough_size(h(last, last - 1)) : 0;
    // The eigenvalues alone need nothing beside the block.
    const Index skipped = z.rows == 0 ? first : 0;
    const Index order = z.rows == 0 ? last + 1 - first : n;
    const Matrix<T> part{h.at(skipped, skipped), order, order, h.stride};
    if constexpr (kIsComplex<T>) {
      complex_step(part, z, first - skipped, last - skipped, odd_shift);
    } else {
      real_step(part, z, first - skipped, last - skipped, odd_shift, work);
    }
  }
  return true;
}

/// Of a conjugate pair, the one with the positive imaginary part comes first.
template <class T>
void read_eigenvalues(Matrix<T> h, Complex<Real<T>>* values) {
  for (Index k = 0; k < h.rows; ++k) values[k] = h(k, k);
  for (Index k = 0; k + 1 < h.rows; ++k) {
    if (h(k + 1, k) == 0) continue;
    values[k].im = root(magnitude(h(k, k + 1))) * root(magnitude(h(k + 1, k)));
    values[k + 1].im = -values[k].im;
  }
}

template <class T>
void schur(const Call& call) {
  const Index n = call.n;
  const Matrix<T> h = call.copied<T>(0, 1, n, n);
  const Real<T> undo = normalize(h);
  *call.array<int32_t>(4) =
      !__builtin_isnan(undo) && reduce_to_schur(h, {call.array<T>(2), n, n}, call.array<T>(5)) ? 0 : 1;
  scale(n * n, undo, h.data);
  read_eigenvalues(h, call.array<Complex<Real<T>>>(3));
}

/// Scales rows and columns by powers of two until each pair is of like size, which can make the eigenvalues
/// far less sensitive to rounding. Afterwards a is diag(1/factors) a diag(factors).
template <class T>
void balance(Matrix<T> a, Real<T>* factors) {
  using R = Real<T>;
  fill<R>(a.rows, 1, factors);
  bool changed = true;
  for (Index pass = 0; changed && pass < kMostSteps; ++pass) {
    changed = false;
    for (Index k = 0; k < a.rows; ++k) {
      R row = 0;
      for (Index j = 0; j < a.rows; ++j) row = hypotenuse(row, magnitude(a(k, j)));
      const R column = norm(a.rows, a.at(0, k));
      if (!(row > kTiny<R> && column > kTiny<R>)) continue;
      R factor = 1;
      while (column * factor * 2 < row / factor) factor *= 2;
      while (column * factor > 2 * row / factor) factor /= 2;
      if (column * factor + row / factor >= R(0.95) * (column + row)) continue;
      changed = true;
      factors[k] *= factor;
      scale(a.rows, factor, a.at(0, k));
      for (Index j = 0; j < a.rows; ++j) a(k, j) = a(k, j) / factor;
    }
  }
}

/// Of z t z^H for a triangular t: the k-th right or left eigenvector. `x` has room for a column.
template <class C>
void triangular_eigenvector(Matrix<C> t, Matrix<C> z, Index k, bool left, C* x, C* vector) {
  using R = Real<C>;
  const Index n = t.rows;
  const R least_gap = larger(kEpsilon<R> * rough_size(t(k, k)), root(kTiny<R>));
  fill<C>(n, 0, x);
  x[k] = 1;
  for (Index i = k; i >= 0 && i < n; i += left ? 1 : -1) {
    if (i != k) {
      C gap = t(k, k) - t(i, i);
      if (rough_size(gap) < least_gap) gap = least_gap;
      x[i] = left ? inner_product(i - k, t.at(k, i), x + k) / conjugate(gap) : x[i] / gap;
      if (rough_size(x[i]) > 1 / kEpsilon<R>) scale(n, 1 / rough_size(x[i]), x);
    }
    if (!left) add_multiple(i, x[i], t.at(0, i), x);
  }
  fill<C>(n, 0, vector);
  for (Index j = left ? k : 0; j < (left ? n : k + 1); ++j) add_multiple(n, x[j], z.at(0, j), vector);
}

/// To unit length, with the largest element real.
template <class C>
void standardize_vector(Index n, C* vector) {
  Index largest = 0;
  for (Index i = 1; i < n; ++i) {
    if (magnitude(vector[i]) > magnitude(vector[largest])) largest = i;
  }
  scale(n, conjugate(vector[largest]) / magnitude(vector[largest]) / norm(n, vector), vector);
  vector[largest].im = 0;
}

/// Bit 0 of the option asks for right eigenvectors, and bit 1 for left ones.
template <class T>
void general_eigen(const Call& call) {
  using R = Real<T>;
  using C = Complex<R>;
  const Index n = call.n;
  C* values = call.array<C>(1);
  const Matrix<T> h = call.copied<T>(0, 5, n, n);
  const Matrix<T> z{h.at(0, n), call.option != 0 ? n : 0, n};
  R* factors = reinterpret_cast<R*>(h.at(0, 2 * n));
  const R undo = normalize(h);
  if (!__builtin_isnan(undo)) balance(h, factors);
  const bool converged = !__builtin_isnan(undo) && reduce_to_schur(h, z, h.at(0, 2 * n + 1));
  *call.array<int32_t>(4) = converged ? 0 : 1;
  read_eigenvalues(h, values);

  const Matrix<C> t{call.array<C>(6), n, n};
  const Matrix<C> q = {t.at(0, n), n, n};
  for (Index i = 0; i < z.rows * n; ++i) {
    t.data[i] = h.data[i];
    q.data[i] = z.data[i];
  }
  for (Index k = 0; k + 1 < z.rows; ++k) {
    if (!(h(k + 1, k) == 0)) turn_plane<C>(t, q, k, values[k] - t(k + 1, k + 1), t(k + 1, k), k, k + 2);
  }
  for (int side = 0; side < 2; ++side) {
    if ((call.option >> side & 1) == 0) continue;
    const Matrix<C> vectors{call.array<C>(3 - side), n, n};
    fill<C>(n * n, 0, vectors.data);
    for (Index k = 0; k < n && converged; ++k) {
      C* vector = vectors.at(0, k);
      if (!kIsComplex<T> && values[k].im < 0) {
        for (Index i = 0; i < n; ++i) vector[i] = conjugate(vectors(i, k - 1));
        continue;
      }
      triangular_eigenvector(t, q, k, side == 1, q.at(0, n), vector);
      for (Index i = 0; i < n; ++i) vector[i] = side == 1 ? vector[i] / factors[i] : vector[i] * factors[i];
      standardize_vector(n, vector);
      if (kIsComplex<T> || values[k].im != 0) continue;
      // Beside a repeated eigenvalue, the imaginary part need not be small.
      for (Index i = 0; i < n; ++i) vector[i].im = 0;
      standardize_vector(n, vector);
    }
  }
  scale(n, undo, values);
}

}  // namespace ferrule::runtime
