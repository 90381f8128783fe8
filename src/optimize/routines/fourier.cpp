// Fourier transforms by Stockham's passes, which need no reordering. After a pass, frequency k of the `done`
// that each interleaved part s of the signal has so far lies at k * parts + s.
#include <numbers>

#include "../../../runtime/fourier/lengths.h"
#include "interpreter/interpreter.hpp"
#include "library/floats.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "optimize/routines/formulas.hpp"
#include "support/limits.hpp"

namespace ferrule::optimize::routines {
namespace {

using namespace ir;
using namespace library;
using enum ElementType;

/// A pass takes this many products for each element, which is about what its trip through memory costs.
constexpr int64_t kUsualRadix = 16;
/// A longer table is computed by each call, so that the library stays small.
constexpr int64_t kLongestStored = 1 << 14;

/// exp(-2 pi i k/n) for I64s, exact on the axes. Integers take the angle to within an eighth of a turn.
Array unit_roots(Array k, Array n, ElementType type) {
  const Array quarters = (8 * (k % n) + n) / (2 * n);
  const Array rest = convert(4 * (k % n) - quarters * n, real_type(type));
  const Array angle = rest / convert(n, real_type(type)) * (-std::numbers::pi / 2);
  const Array root = where(equal(quarters & 1, 0), complex_of({cos(angle), sin(angle)}),
                           complex_of({sin(angle), -cos(angle)}));
  return where(equal(quarters & 2, 0), root, -root);
}

/// A `formula` of no input, with about `length` elements. If those are few, it is worked out now, in C128.
Array table(Array like, const Size& length, const std::function<Array(Graph&, ElementType)>& formula) {
  if (!length.is_constant() || length.constant() > kLongestStored)
    return formula(like.graph(), like.element());
  Function function;
  function.add_output("table", convert(formula(*function.graph, C128), like.element()));
  return constant(like.graph(), interpreter::run(function, {})[0]);
}

/// exp(-2 pi i jk/n) in row j and column k.
Array root_table(Array like, int64_t rows, int64_t columns, int64_t n) {
  return table(like, rows * columns, [&](Graph& graph, ElementType type) {
    const Array exponents = numbers(graph, kDown, rows, I64) * numbers(graph, kAcross, columns, I64);
    return unit_roots(exponents, integer(graph, I64, n), type);
  });
}

/// The radices whose product is `n`, unless it has a large prime factor.
std::optional<Dims> radices_of(int64_t n) {
  Dims radices;
  while (n > 1) {
    int64_t radix = kUsualRadix;
    while (n % radix != 0) --radix;
    while (radix == 1 || (radix <= FOURIER_LARGEST_RADIX && n % radix != 0)) ++radix;
    if (radix > FOURIER_LARGEST_RADIX) return {};
    radices.push_back(radix);
    n /= radix;
  }
  return radices;
}

Array in_passes(Array z, const Dims& radices) {
  int64_t done = 1;
  for (const int64_t radix : radices) {
    const Size rest = z.extent(kDown).constant() / (done * radix) * z.extent(kAcross);
    const auto times = [](Value x, Array factors, const Axes& axes) {
      return x * along(squeeze(factors, {0}), x, axes);
    };
    Value parts = reshape(z, {z.extent(0), done, radix, rest});
    if (done > 1) parts = times(parts, root_table(z, done, radix, done * radix), {1, 2});
    const Value terms = broadcast(parts, {z.extent(0), radix, done, radix, rest}, {0, 2, 3, 4});
    z = reshape(sum(times(terms, root_table(z, radix, radix, radix), {1, 3}), {3}), z.shape());
    done *= radix;
  }
  return z;
}

/// Of the first 2^`passes` rows, a number that only a call knows. The others end up with no meaning.
Array in_halves(Array z, const Size& passes) {
  const Array i = row_numbers(z);
  const Array bits = size_value(z.graph(), passes, I32);
  const Array roots = unit_roots(convert(i, I64), convert(1 << bits, I64), z.element());
  return for_turns(passes, {z}, [&](Array turn, const Arrays& state) {
    const Array parts = 1 << (bits - 1 - turn);
    const Array part = i & (parts - 1);
    const Array even = ((2 * (i - part)) & ((1 << bits) - 1)) + part;
    return Arrays{rows_at(state[0], even) + rows_at(roots, i - part) * rows_at(state[0], even + parts)};
  })[0];
}

/// Bluestein's method: as jk = (j^2 + k^2 - (k-j)^2)/2, the transform is a convolution with a chirp, which
/// may be padded to a power of 2.
Array by_convolution(Array z) {
  const Size n = z.extent(kDown);
  const Size passes = powers_below(2 * n - 1, 2, 2 * limits::kLongestTransform);
  const Size room = n.is_constant() ? Size(int64_t{1} << passes.constant()) : 4 * n;
  const auto transform = [&](Array x) { return n.is_constant() ? fourier(x) : in_halves(x, passes); };
  const auto chirp_at = [&](Array k, ElementType type) {
    return unit_roots(k * k, size_value(k.graph(), 2 * n), type);
  };
  const Array chirp = table(
      z, n, [&](Graph& graph, ElementType type) { return chirp_at(numbers(graph, kDown, n, I64), type); });
  const Array response = table(z, room, [&](Graph& graph, ElementType type) {
    const Array padded = 1 << Array(size_value(graph, passes));
    const Array k = numbers(graph, kDown, room, I64);
    const Array distance = minimum(k, padded - k);
    const Array kernel = where(distance < size_value(graph, n), conjugate(chirp_at(distance, type)), 0);
    return transform(kernel) / convert(padded, real_type(type));
  });
  const Array spectrum = transform(with_length(z * chirp, kDown, room)) * response;
  return chirp * conjugate(with_length(transform(conjugate(spectrum)), kDown, n));
}

}  // namespace

Array fourier(Array z) {
  const Size n = z.extent(kDown);
  const std::optional<Dims> radices = n.is_constant() ? radices_of(n.constant()) : std::nullopt;
  return radices ? in_passes(z, *radices) : by_convolution(z);
}

Array inverse_fourier(Array z) {
  return conjugate(fourier(conjugate(z))) / extent_of(z, kDown, real_type(z.element()));
}

Array whole_spectrum(Array half, const Size& length) {
  const Array k = numbers(half.graph(), kDown, length);
  const Array mirror = size_value(half.graph(), length, I32) - k;
  const Array z = rows_at(half, minimum(k, mirror));
  return where(equal(k, 0) | equal(k, mirror), real_part(z), where(k < mirror, z, conjugate(z)));
}

}  // namespace ferrule::optimize::routines
