// Real and complex scalars, vectors and column-major matrices, with no standard library.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): there is no C++ library here.

namespace ferrule::runtime {

using Index = int64_t;

template <class R>
struct Complex {
  R re;
  R im;

  Complex(R real = 0, R imaginary = 0) : re(real), im(imaginary) {}  // NOLINT(google-explicit-constructor)
  friend Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  friend Complex operator*(Complex a, R b) { return {a.re * b, a.im * b}; }
  friend Complex operator/(Complex a, R b) { return {a.re / b, a.im / b}; }
  /// Scales by the divisor's larger part, so that no square overflows.
  friend Complex operator/(Complex a, Complex b) {
    const R scale = b.re * (b.re < 0 ? -1 : 1) + b.im * (b.im < 0 ? -1 : 1);
    const Complex unit = b / scale;
    return (a / scale) * Complex{unit.re, -unit.im} / (unit.re * unit.re + unit.im * unit.im);
  }
  friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
};

template <class T>
struct Traits {
  using Real = T;
};
template <class R>
struct Traits<Complex<R>> {
  using Real = R;
};
template <class T>
using Real = typename Traits<T>::Real;
template <class T>
constexpr bool kIsComplex = sizeof(T) != sizeof(Real<T>);

template <class T>
constexpr Real<T> kEpsilon = sizeof(Real<T>) == 4 ? 0x1p-23 : 0x1p-52;
/// Small, yet safe to divide by, with room for a factor of kEpsilon.
template <class T>
constexpr Real<T> kTiny = sizeof(Real<T>) == 4 ? 0x1p-102 : 0x1p-969;

template <class T>
T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T larger(T a, T b) {
  return b > a ? b : a;
}
template <class T>
void exchange(T& a, T& b) {
  const T kept = a;
  a = b;
  b = kept;
}

inline float root(float x) { return __builtin_sqrtf(x); }
inline double root(double x) { return __builtin_sqrt(x); }
inline float magnitude(float x) { return __builtin_fabsf(x); }
inline double magnitude(double x) { return __builtin_fabs(x); }
template <class R>
R with_sign_of(R size, R x) {
  return __builtin_signbit(x) ? -magnitude(size) : magnitude(size);
}

template <class R>
R real(R x) {
  return x;
}
template <class R>
R imaginary(R /*x*/) {
  return 0;
}
template <class R>
R conjugate(R x) {
  return x;
}
template <class R>
R real(Complex<R> x) {
  return x.re;
}
template <class R>
R imaginary(Complex<R> x) {
  return x.im;
}
template <class R>
Complex<R> conjugate(Complex<R> x) {
  return {x.re, -x.im};
}

/// |re| + |im|, by which LAPACK chooses pivots.
template <class T>
Real<T> rough_size(T x) {
  return magnitude(real(x)) + magnitude(imaginary(x));
}
template <class T>
Real<T> squared_size(T x) {
  return real(x) * real(x) + imaginary(x) * imaginary(x);
}

template <class R>
R hypotenuse(R a, R b) {
  const R squares = a * a + b * b;
  if (squares > kTiny<R> && squares < 1 / kTiny<R>) return root(squares);
  const R scale = larger(magnitude(a), magnitude(b));
  if (scale == 0) return squares;
  return scale * root((a / scale) * (a / scale) + (b / scale) * (b / scale));
}

/// Numbers of about this size give a direction only once they are multiplied by the result, which is exact:
/// subnormals have too few digits.
template <class R>
R lift_for(R size) {
  return size < kTiny<R> ? 1 / kTiny<R> : 1;
}

template <class R>
R magnitude(Complex<R> x) {
  return hypotenuse(x.re, x.im);
}

template <class R>
Complex<R> root(Complex<R> x) {
  const R big = root((magnitude(x) + magnitude(x.re)) / 2);
  if (big == 0) return 0;
  return x.re >= 0 ? Complex<R>{big, x.im / (2 * big)}
                   : Complex<R>{magnitude(x.im) / (2 * big), with_sign_of(big, x.im)};
}

/// 32 bytes of reals at any address, which the compiler splits or keeps whole as the target allows.
template <class R>
struct Block {
  using Lanes [[gnu::vector_size(32)]] = R;
  static constexpr Index kCount = 32 / sizeof(R);
  Lanes lanes{};

  Block() = default;
  explicit Block(const R* from) { __builtin_memcpy(&lanes, from, sizeof lanes); }
  void store(R* to) const { __builtin_memcpy(to, &lanes, sizeof lanes); }
  /// Taken as complex numbers, each times i.
  Block turned() const {
    Block result;
    const Lanes negated = -lanes;
    if constexpr (kCount == 4) {
      result.lanes = __builtin_shufflevector(lanes, negated, 5, 0, 7, 2);
    } else {
      result.lanes = __builtin_shufflevector(lanes, negated, 9, 0, 11, 2, 13, 4, 15, 6);
    }
    return result;
  }
  R total() const {
    R sum = 0;
    for (Index lane = 0; lane < kCount; ++lane) sum += lanes[lane];
    return sum;
  }
};

/// y += factor x
template <class T>
void add_multiple(Index count, T factor, const T* x, T* y) {
  using R = Real<T>;
  constexpr Index kStep = sizeof(Block<R>) / sizeof(T);
  Index i = 0;
  for (; i + kStep <= count; i += kStep) {
    const Block<R> terms(reinterpret_cast<const R*>(x + i));
    Block<R> sum(reinterpret_cast<R*>(y + i));
    sum.lanes += real(factor) * terms.lanes;
    if constexpr (kIsComplex<T>) sum.lanes += imaginary(factor) * terms.turned().lanes;
    sum.store(reinterpret_cast<R*>(y + i));
  }
  for (; i < count; ++i) y[i] = y[i] + factor * x[i];
}

/// conjugate(x) . y
template <class T>
T inner_product(Index count, const T* x, const T* y) {
  using R = Real<T>;
  constexpr Index kStep = sizeof(Block<R>) / sizeof(T);
  Index i = 0;
  Block<R> reals;
  Block<R> imaginaries;
  for (; i + kStep <= count; i += kStep) {
    const Block<R> left(reinterpret_cast<const R*>(x + i));
    const Block<R> right(reinterpret_cast<const R*>(y + i));
    reals.lanes += left.lanes * right.lanes;
    if constexpr (kIsComplex<T>) imaginaries.lanes += left.turned().lanes * right.lanes;
  }
  T sum = reals.total();
  if constexpr (kIsComplex<T>) sum.im = imaginaries.total();
  for (; i < count; ++i) sum = sum + conjugate(x[i]) * y[i];
  return sum;
}

/// (x, y) = (c x + s y, c y - s x)
template <class T>
void rotate(Index count, T* x, T* y, Real<T> c, Real<T> s) {
  using R = Real<T>;
  R* a = reinterpret_cast<R*>(x);
  R* b = reinterpret_cast<R*>(y);
  if (kIsComplex<T>) count *= 2;
  Index i = 0;
  for (; i + Block<R>::kCount <= count; i += Block<R>::kCount) {
    const Block<R> first(a + i);
    Block<R> second(b + i);
    Block<R> turned;
    turned.lanes = c * first.lanes + s * second.lanes;
    second.lanes = c * second.lanes - s * first.lanes;
    turned.store(a + i);
    second.store(b + i);
  }
  for (; i < count; ++i) {
    const R first = a[i];
    a[i] = c * first + s * b[i];
    b[i] = c * b[i] - s * first;
  }
}

template <class T>
void copy(Index count, const T* from, T* to) {
  for (Index i = 0; i < count; ++i) to[i] = from[i];
}

template <class T>
void fill(Index count, T value, T* to) {
  for (Index i = 0; i < count; ++i) to[i] = value;
}

template <class T, class Factor>
void scale(Index count, Factor factor, T* x) {
  for (Index i = 0; i < count; ++i) x[i] = x[i] * factor;
}

/// The largest part of any element; NaN if one is.
template <class T>
Real<T> largest_part(Index count, const T* x) {
  Real<T> largest = 0;
  for (Index i = 0; i < count; ++i) {
    if (__builtin_isnan(real(x[i])) || __builtin_isnan(imaginary(x[i]))) return real(x[i]) + imaginary(x[i]);
    largest = larger(largest, larger(magnitude(real(x[i])), magnitude(imaginary(x[i]))));
  }
  return largest;
}

template <class T>
Real<T> norm(Index count, const T* x) {
  const Real<T> squares = real(inner_product(count, x, x));
  if (squares > kTiny<T> && squares < 1 / kTiny<T>) return root(squares);
  const Real<T> unit = largest_part(count, x);
  if (unit == 0) return 0;
  Real<T> sum = 0;
  for (Index i = 0; i < count; ++i) sum += squared_size(x[i] / unit);
  return unit * root(sum);
}

template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index columns;
  Index stride = rows;

  T& operator()(Index row, Index column) const { return data[column * stride + row]; }
  T* at(Index row, Index column) const { return data + column * stride + row; }
  /// The part from this element to the bottom right.
  Matrix from(Index row, Index column) const {
    return {at(row, column), rows - row, columns - column, stride};
  }

  void set_identity() const {
    for (Index j = 0; j < columns; ++j) {
      for (Index i = 0; i < rows; ++i) (*this)(i, j) = i == j ? 1 : 0;
    }
  }
  void exchange_columns(Index a, Index b) const {
    for (Index i = 0; i < rows; ++i) exchange((*this)(i, a), (*this)(i, b));
  }
};

/// One call of a routine: its operands' addresses, then its results', as src/ir/routines.cpp lists them.
struct Call {
  void* const* arrays;
  Index m;
  Index n;
  Index option;

  template <class T>
  T* array(int position) const {
    return static_cast<T*>(arrays[position]);
  }
  /// A result that starts as a copy of an operand.
  template <class T>
  Matrix<T> copied(int operand, int result, Index rows, Index columns) const {
    copy(rows * columns, array<T>(operand), array<T>(result));
    return {array<T>(result), rows, columns};
  }
};

}  // namespace ferrule::runtime
