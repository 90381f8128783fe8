// Cooley and Tukey's splitting, down to transforms so short that a matrix product is the fastest way to do
// them. A large prime length becomes a convolution, by Bluestein's method.
#include "library/fourier.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "library/floats.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

using Complex = std::complex<double>;
using Table = std::vector<Complex>;

/// The matrix of this length, 64 x 64 reals, stays in the first cache.
constexpr int64_t kLongestRadix = 32;
/// Up to here one matrix costs less than Bluestein's two transforms of 2 to 4 times the length.
constexpr int64_t kLongestPrime = 127;

/// exp(-2 pi i k/n), exact on the axes.
Complex unit_root(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest = static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  Complex root = std::polar(1.0, -std::numbers::pi / 2 * rest);
  for (int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

/// At compile time, for a power of 2.
Table transformed(const Table& x) {
  const auto n = static_cast<int64_t>(x.size());
  if (n == 1) return x;
  Table halves[2];
  for (int64_t i = 0; i < n; ++i) halves[i % 2].push_back(x[i]);
  const Table even = transformed(halves[0]);
  const Table odd = transformed(halves[1]);
  Table result(n);
  for (int64_t k = 0; k < n; ++k) result[k] = even[k % (n / 2)] + unit_root(k, n) * odd[k % (n / 2)];
  return result;
}

// Below, a missing imaginary part stands for zeros, and transforms run along the last axis.

Parts each_part(const Parts& z, const std::function<Value(Value)>& function) {
  return {function(z.re), z.im ? function(z.im) : Value{}};
}

int last_axis(const Parts& z) { return z.re.rank() - 1; }

/// `z` times a table that spans its last axes.
Parts times_table(const Parts& z, const Table& table, const Dims& dims) {
  const auto spread = [&](const std::vector<double>& values) {
    return broadcast_to(constant(z.re.graph(), Tensor::from_doubles(z.re.element(), dims, values)),
                        z.re.shape());
  };
  const Parts factor{spread(map_each(table, [](Complex w) { return w.real(); })),
                     spread(map_each(table, [](Complex w) { return w.imag(); }))};
  return z.im ? product(z, factor) : Parts{z.re * factor.re, z.re * factor.im};
}

/// Both parts side by side, times one real matrix.
Parts by_matrix(const Parts& z, int64_t n) {
  const int64_t rows = z.im ? 2 * n : n;
  Tensor matrix(z.re.element(), {rows, 2 * n});
  for (int64_t j = 0; j < rows; ++j) {
    for (int64_t k = 0; k < n; ++k) {
      const Complex w = unit_root(j * k, n) * (j < n ? Complex(1) : Complex(0, 1));
      matrix.set_double(2 * n * j + k, w.real());
      matrix.set_double(2 * n * j + n + k, w.imag());
    }
  }
  const int last = last_axis(z);
  const Value both = matmul(z.im ? concat({z.re, z.im}, last) : z.re, constant(z.re.graph(), matrix));
  return {slice_axis(both, last, 0, n), slice_axis(both, last, n, n)};
}

Parts transform(const Parts& z);

Parts by_splitting(const Parts& z, int64_t radix, int64_t rest) {
  const int last = last_axis(z);
  const Shape shape = z.re.shape();
  const auto flipped = [&](Value x) { return move_axis(x, last, last + 1); };
  const Parts columns = transform(each_part(
      z, [&](Value x) { return flipped(reshape(x, joined(subrange(shape, 0, last), {radix, rest}))); }));
  Table twiddles;
  for (int64_t j = 0; j < rest; ++j) {
    for (int64_t k = 0; k < radix; ++k) twiddles.push_back(unit_root(j * k, radix * rest));
  }
  const Parts rows = transform(each_part(times_table(columns, twiddles, {rest, radix}), flipped));
  return each_part(rows, [&](Value x) { return reshape(flipped(x), shape); });
}

/// Since jk = (j^2 + k^2 - (k-j)^2)/2, the transform is a convolution with a chirp, which may be padded.
Parts by_convolution(const Parts& z, int64_t n) {
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  Table chirp(n);
  Table kernel(padded);
  for (int64_t k = 0; k < n; ++k) {
    chirp[k] = unit_root(k * k, 2 * n);
    kernel[k] = kernel[(padded - k) % padded] = std::conj(chirp[k]) / static_cast<double>(padded);
  }
  const int last = last_axis(z);
  const Parts signal = each_part(times_table(z, chirp, {n}), [&](Value x) {
    return pad(x, scalar(x.graph(), x.element(), 0), Shape(last + 1, 0),
               joined(Shape(last, 0), {padded - n}));
  });
  const Parts spectrum = times_table(transform(signal), transformed(kernel), {padded});
  const Parts convolved = swapped(transform(swapped(spectrum)));
  return times_table(each_part(convolved, [&](Value x) { return slice_axis(x, last, 0, n); }), chirp, {n});
}

/// The divisor that comes closest to splitting `n` into equal stages; 1 for a prime.
int64_t best_radix(int64_t n) {
  const double bits = std::log2(n);
  const double wanted = bits / std::ceil(bits / std::log2(kLongestRadix));
  const auto distance = [&](int64_t radix) { return std::abs(std::log2(radix) - wanted); };
  int64_t best = 1;
  for (int64_t radix = 2; radix * radix <= n; ++radix) {
    if (n % radix == 0 && (best == 1 || distance(radix) < distance(best))) best = radix;
  }
  return best;
}

Parts transform(const Parts& z) {
  const int64_t n = z.re.shape().back().constant();
  if (n <= kLongestRadix) return by_matrix(z, n);
  if (const int64_t radix = best_radix(n); radix > 1) return by_splitting(z, radix, n / radix);
  return n <= kLongestPrime ? by_matrix(z, n) : by_convolution(z, n);
}

Parts transform_axes(Parts z, int begin, int end) {
  const int last = last_axis(z);
  for (int axis = end - 1; axis >= begin; --axis) {
    z = transform(each_part(z, [&](Value x) { return move_axis(x, axis, last); }));
    z = each_part(z, [&](Value x) { return move_axis(x, last, axis); });
  }
  return z;
}

/// Swapping the parts before and after a transform turns it the other way.
Parts invert_axes(const Parts& z, int begin, int end) {
  return swapped(transform_axes(swapped(z), begin, end));
}

Value normalized(Value x, int first) {
  return x / static_cast<double>(element_count(subrange(x.shape(), first)).constant());
}

/// Checks the operand, and gives `definition` the first transformed axis. The last axis of the result has the
/// extent `length`.
Value transform_composite(std::string name, Value x, int axis_count, const Size& length, ElementType result,
                          const std::function<Value(Value, int)>& definition) {
  if (axis_count < 1 || axis_count > x.rank())
    fail("{} has no {} axes to transform", to_string(x.type()), axis_count);
  const int first = x.rank() - axis_count;
  if (!is_static(subrange(x.shape(), first))) {
    fail("a Fourier transform needs fixed lengths, but the last {} axes of {} vary; export with those fixed",
         axis_count, to_string(x.type()));
  }
  const Type type{result, joined(subrange(x.shape(), 0, x.rank() - 1), {length})};
  if (contains(x.shape(), 0) || length == 0) return full(x.graph(), type, 0);
  for (const int64_t n : to_dims(joined(subrange(x.shape(), first), {length}))) {
    if (n > limits::kLongestTransform)
      fail("a Fourier transform of length {} passes the limit of {}; split it into shorter ones", n,
           limits::kLongestTransform);
  }
  return composite(std::move(name), {{"axis_count", int64_t{axis_count}}}, {x},
                   [&](const Values& operands) { return Values{definition(operands[0], first)}; })[0];
}

Size last_extent(Value x) { return x.rank() == 0 ? 0 : x.shape().back(); }

void expect_complex(Value z) {
  if (!is_complex(z.element())) fail("this transform needs complex numbers, not {}", to_string(z.type()));
}

}  // namespace

Value fft(Value z, int axis_count) {
  expect_complex(z);
  return transform_composite("fft", z, axis_count, last_extent(z), z.element(), [](Value x, int first) {
    return complex_of(transform_axes(parts_of(x), first, x.rank()));
  });
}

Value inverse_fft(Value z, int axis_count) {
  expect_complex(z);
  return transform_composite("inverse_fft", z, axis_count, last_extent(z), z.element(),
                             [](Value x, int first) {
                               const Parts sums = invert_axes(parts_of(x), first, x.rank());
                               return complex_of({normalized(sums.re, first), normalized(sums.im, first)});
                             });
}

Value real_fft(Value x, int axis_count) {
  if (!is_float(x.element()) || is_half(x.element()))
    fail("this transform needs f32 or f64, not {}", to_string(x.type()));
  const Size kept = last_extent(x) == 0 ? 0 : floor_div(last_extent(x), 2) + 1;
  return transform_composite(
      "real_fft", x, axis_count, kept, complex_type(x.element()), [&](Value a, int first) {
        const int last = a.rank() - 1;
        const Parts half =
            each_part(transform({a, {}}), [&](Value part) { return slice_axis(part, last, 0, kept); });
        return complex_of(transform_axes(half, first, last));
      });
}

Value inverse_real_fft(Value z, int axis_count, int64_t length) {
  expect_complex(z);
  if (length < 0 || (length > 0 && last_extent(z) != length / 2 + 1))
    fail("{} does not hold the frequencies of {} real numbers", to_string(z.type()), length);
  return transform_composite(
      "inverse_real_fft", z, axis_count, length, real_type(z.element()), [&](Value x, int first) {
        const int last = x.rank() - 1;
        const Parts half = invert_axes(parts_of(x), first, last);
        const int64_t missing = (length - 1) / 2;
        const auto mirror = [&](Value part) { return slice_axis(part, last, missing, missing, -1); };
        const Parts whole{concat({half.re, mirror(half.re)}, last),
                          concat({half.im, -mirror(half.im)}, last)};
        return normalized(invert_axes(whole, last, last + 1).re, first);
      });
}

}  // namespace ferrule::library
