// One axis after another goes to the runtime, where it lies. A very short one is a matrix product, which
// fuses.
#include "library/fourier.hpp"

#include <cmath>
#include <numbers>

#include "../../runtime/fourier/lengths.h"
#include "ir/routines.hpp"
#include "library/floats.hpp"
#include "support/error.hpp"
#include "support/limits.hpp"
#include "support/utility.hpp"

namespace ferrule::library {

using namespace ir;

namespace {

using Complex = std::complex<double>;

/// Up to here, the defining sums cost about as much as moving a line into the runtime's lanes and out again.
constexpr int64_t kLongestProduct = 8;
/// With fewer columns, or longer ones, it pays to transpose them into lines.
constexpr int64_t kFewestColumns = 6;
constexpr int64_t kLongestColumn = 4096;

/// exp(-2 pi i k/n), exact on the axes.
Complex unit_root(int64_t k, int64_t n) {
  k %= n;
  const int64_t quarters = (8 * k + n) / (2 * n);
  const double rest = static_cast<double>(4 * k - quarters * n) / static_cast<double>(n);
  Complex root = std::polar(1.0, -std::numbers::pi / 2 * rest);
  for (int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), -root.real()};
  return root;
}

// Below, a signal is its two parts, or one array of reals; and `kind` has the bits of the routine's option.

constexpr int kToReals = FOURIER_REAL | FOURIER_INVERSE;

Size result_length(int kind, const Size& n) { return kind == FOURIER_REAL ? floor_div(n, 2) + 1 : n; }
Values moved(const Values& z, int from, int to) {
  return map_each(z, [&](Value x) { return move_axis(x, from, to); });
}

/// Along the last axis: the parts side by side, times one real matrix.
Values by_product(const Values& z, int kind, int64_t n) {
  const int last = z[0].rank() - 1;
  const int64_t given = z[0].extent(last).constant();
  const int64_t wanted = result_length(kind, n).constant();
  const int64_t result_parts = kind == kToReals ? 1 : 2;
  // The sums leave out the imaginary parts that reals cannot have, whatever they hold.
  const int64_t skipped = kind == kToReals ? 1 : 0;
  const int64_t imaginary = z.size() == 1 ? 0 : kind == kToReals ? (n - 1) / 2 : n;
  Tensor matrix(z[0].element(), {given + imaginary, result_parts * wanted});
  for (int64_t row = 0; row < given + imaginary; ++row) {
    const int64_t j = row < given ? row : row - given + skipped;
    const double mirrors = kind == kToReals && j > 0 && 2 * j < n ? 2 : 1;
    for (int64_t k = 0; k < wanted; ++k) {
      const Complex root = kind & FOURIER_INVERSE ? std::conj(unit_root(j * k, n)) : unit_root(j * k, n);
      const Complex w = root * (row < given ? Complex(mirrors) : Complex(0, mirrors));
      matrix.set_double(result_parts * wanted * row + k, w.real());
      if (result_parts == 2) matrix.set_double(2 * wanted * row + wanted + k, w.imag());
    }
  }
  const Value parts =
      imaginary == 0 ? z[0] : concat({z[0], slice_axis(z[1], last, skipped, imaginary)}, last);
  Value sums = matmul(parts, constant(parts.graph(), matrix));
  if (kind & FOURIER_INVERSE) sums = sums / static_cast<double>(n);
  if (result_parts == 1) return {sums};
  return {slice_axis(sums, last, 0, wanted), slice_axis(sums, last, wanted, wanted)};
}

Values transform(const Values& z, int axis, int kind, const Size& n) {
  Shape shape = z[0].shape();
  const int last = z[0].rank() - 1;
  const Size columns = element_count(subrange(shape, axis + 1));
  const bool is_short = n.is_constant() && n.constant() <= kLongestProduct;
  const bool wants_lines =
      provably_at_most(columns, kFewestColumns - 1) || provably_at_most(kLongestColumn + 1, n);
  if (axis != last && (is_short || wants_lines))
    return moved(transform(moved(z, axis, last), last, kind, n), last, axis);
  if (is_short) return by_product(z, kind, n.constant());
  const Shape flat{element_count(subrange(shape, 0, axis)), shape[axis] * columns};
  const Routine op{RoutineKind::Fourier, z[0].element(), n, columns, kind};
  const Node& node = z[0].graph().add(op, map_each(z, [&](Value x) { return reshape(x, flat); }));
  shape[axis] = result_length(kind, n);
  return map_each(node.results(), [&](Value x) { return reshape(x, shape); });
}

/// The order of axes in which `x` was made, if the frameworks have only moved some to the end for a
/// transform.
Axes stored_order(Value x) {
  Axes order = axis_range(0, x.rank());
  for (; x.as<Transpose>() || x.as<Convert>(); x = x.operand(0)) {
    if (const auto* op = x.as<Transpose>()) order = pick(op->permutation, order);
  }
  return is_static(x.shape()) ? inverse_permutation(order) : axis_range(0, x.rank());
}

/// The last axis of the signal has the extent `length`.
Value transform_composite(std::string name, Value x, int axis_count, int kind, const Size& length) {
  if (axis_count < 1 || axis_count > x.rank())
    fail("{} has no {} axes to transform", to_string(x.type()), axis_count);
  const int first = x.rank() - axis_count;
  const Shape lengths = joined(subrange(x.shape(), 0, x.rank() - 1), {length});
  if (contains(x.shape(), 0) || length == 0) {
    const ElementType real = real_type(x.element());
    const Shape shape =
        joined(subrange(lengths, 0, x.rank() - 1), {length == 0 ? 0 : result_length(kind, length)});
    return full(x.graph(), {kind == kToReals ? real : complex_type(real), shape}, 0);
  }
  for (const Size& n : subrange(lengths, first)) {
    if (n.is_constant() && n.constant() > limits::kLongestTransform)
      fail("a Fourier transform of length {} passes the limit of {}; split it into shorter ones",
           n.constant(), limits::kLongestTransform);
    require(
        x.graph(), at_least(limits::kLongestTransform, n),
        fmt::format("a Fourier transform of length {{0}} passes the limit of {}; split it into shorter ones",
                    limits::kLongestTransform),
        {n});
  }
  if (kind & FOURIER_REAL)
    require(x.graph(), at_least(length, 1), "a real Fourier transform needs at least one number, not {0}",
            {length});
  const Axes order = stored_order(x);
  const Axes places = inverse_permutation(order);
  const auto definition = [&](const Values& operands) {
    const Value stored = transpose(operands[0], order);
    Values z{stored};
    if (is_complex(stored.element())) z = {parts_of(stored).re, parts_of(stored).im};
    // The axis of the reals comes first on the way from them, and last on the way back.
    for (int step = 0; step < axis_count; ++step) {
      const int axis = kind == kToReals ? first + step : x.rank() - 1 - step;
      z = transform(z, places[axis], axis + 1 == x.rank() ? kind : kind & FOURIER_INVERSE, lengths[axis]);
    }
    return Values{transpose(z.size() == 1 ? z[0] : complex_of({z[0], z[1]}), places)};
  };
  return composite(std::move(name), {{"axis_count", int64_t{axis_count}}}, {x}, definition)[0];
}

Size last_extent(Value x) { return x.rank() == 0 ? 0 : x.shape().back(); }

void expect_complex(Value z) {
  if (!is_complex(z.element())) fail("this transform needs complex numbers, not {}", to_string(z.type()));
}

}  // namespace

Value fft(Value z, int axis_count) {
  expect_complex(z);
  return transform_composite("fft", z, axis_count, 0, last_extent(z));
}

Value inverse_fft(Value z, int axis_count) {
  expect_complex(z);
  return transform_composite("inverse_fft", z, axis_count, FOURIER_INVERSE, last_extent(z));
}

Value real_fft(Value x, int axis_count) {
  if (!is_float(x.element()) || is_half(x.element()))
    fail("this transform needs f32 or f64, not {}", to_string(x.type()));
  return transform_composite("real_fft", x, axis_count, FOURIER_REAL, last_extent(x));
}

Value inverse_real_fft(Value z, int axis_count, const Size& length) {
  expect_complex(z);
  const Size kept = floor_div(length, 2) + 1;
  if (provably_at_most(length, -1) || (length != 0 && equals(last_extent(z), kept) == 0))
    fail("{} does not hold the frequencies of {} real numbers", to_string(z.type()), to_string(length));
  if (length != 0 && z.rank() > 0) z = with_shape(z, joined(subrange(z.shape(), 0, z.rank() - 1), {kept}));
  return transform_composite("inverse_real_fft", z, axis_count, kToReals, length);
}

}  // namespace ferrule::library
