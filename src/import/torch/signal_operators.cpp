// Complex numbers and Fourier transforms.
#include <numbers>

#include "import/torch/arguments.hpp"
#include "library/bessel.hpp"
#include "library/floats.hpp"
#include "library/fourier.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"
#include "library/sliding.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;

enum class Transform : uint8_t { Forward, Inverse, FromReal, ToReal };

Value as_complex(Value x) { return convert(x, real_type(x.element()) == F64 ? C128 : C64); }
Value as_real(Value x) { return is_float(x.element()) ? library::widened(x) : convert(x, F32); }

Value imaginary_part(Value z) { return is_complex(z.element()) ? unary(UnaryOp::Imag, z) : full_like(z, 0); }

/// Along `axes`, cut or padded to `lengths`. The plain sums are divided by the count to this `power`.
Value transform(Value x, Transform kind, const Axes& axes, const Shape& lengths, double power) {
  if (axes.empty() || lengths.size() != axes.size())
    fail("a Fourier transform over {} axes cannot have the lengths {}", axes.size(), to_string(lengths));
  const int count = static_cast<int>(axes.size());
  for (int k = 0; k < count; ++k) {
    x = library::with_length(
        x, axes[k], kind == Transform::ToReal && k == count - 1 ? floor_div(lengths[k], 2) + 1 : lengths[k]);
  }
  const Axes order = joined(other_axes(x.rank(), axes), axes);
  x = transpose(x, order);
  switch (kind) {
    case Transform::Forward: x = library::fft(as_complex(x), count); break;
    case Transform::Inverse: x = library::inverse_fft(as_complex(x), count); break;
    case Transform::FromReal: x = library::real_fft(as_real(x), count); break;
    case Transform::ToReal: x = library::inverse_real_fft(as_complex(x), count, lengths.back()); break;
  }
  if (kind == Transform::Inverse || kind == Transform::ToReal) power -= 1;
  if (power != 0)
    x = x * convert(pow(size_value(x.graph(), element_count(lengths), F64), -power), x.element());
  return transpose(x, inverse_permutation(order));
}

/// The functions of torch.fft, which by default take the last `usual` axes, or all if that is 0. A Hermitian
/// one goes the other way, by conjugates.
Lowering named_transform(Transform kind, int usual, bool is_hermitian = false) {
  return [=](Node& node) {
    const Value x = is_hermitian ? library::conjugate(node.tensor(0)) : node.tensor(0);
    Shape lengths = node.sizes(usual == 1 ? "n" : "s");
    const int count = usual > 0 ? usual : (lengths.empty() ? x.rank() : static_cast<int>(lengths.size()));
    const Axes axes = node.has("dim") ? to_axes(node.integers("dim"), x.rank())
                                      : axis_range(to_axis(-count, x.rank()), x.rank());
    lengths.resize(axes.size(), -1);
    for (size_t k = 0; k < axes.size(); ++k) {
      if (lengths[k] == -1)
        lengths[k] = kind == Transform::ToReal && k + 1 == axes.size() ? (x.extent(axes[k]) - 1) * 2
                                                                       : x.extent(axes[k]);
    }
    const std::string_view norm = node.choice("norm", {"backward", "ortho", "forward"});
    const bool is_inverse = (kind == Transform::Inverse || kind == Transform::ToReal) != is_hermitian;
    const Value y = transform(x, kind, axes, lengths,
                              norm == "ortho" ? 0.5 : ((norm == "backward") == is_inverse ? 1 : 0));
    return is_hermitian ? library::conjugate(y) : y;
  };
}

Value core_transform(Node& node, Transform kind) {
  const Value x = node.tensor(0);
  const Axes axes = to_axes(node.integers("dim"), x.rank());
  Shape lengths = pick(x.shape(), axes);
  if (kind == Transform::ToReal && !lengths.empty()) lengths.back() = node.size("last_dim_size");
  return transform(x, kind, axes, lengths, node.number("normalization") / 2);
}

Lowering shifting(bool is_inverse) {
  return [is_inverse](Node& node) {
    Value x = node.tensor(0);
    for (const int axis :
         node.has("dim") ? to_axes(node.integers("dim"), x.rank()) : axis_range(0, x.rank())) {
      const Size first = floor_div(x.extent(axis) + (is_inverse ? 0 : 1), 2);
      const Values parts = library::split(x, axis, {first, x.extent(axis) - first});
      x = concat({parts[1], parts[0]}, axis);
    }
    return x;
  };
}

Value as_pairs(Value z) { return bitcast(z, real_type(z.element())); }

Value from_pairs(Value x) {
  if (x.element() != F32 && x.element() != F64)
    fail("complex32 is not supported; convert the model to a wider type");
  return bitcast(x, complex_type(x.element()));
}

/// In the middle of "n_fft" zeros.
Value padded_window(Node& node, ElementType type) {
  const int64_t length = node.integer("n_fft");
  const Size width = node.size("win_length", length);
  const Value window =
      node.has("window") ? convert(node.tensor("window"), type) : full(node.graph(), {type, {width}}, 1);
  const Size margin = floor_div(length - width, 2);
  return pad(window, scalar(node.graph(), type, 0), {margin}, {length - width - margin});
}

Value short_time_transform(Node& node) {
  node.ignore({"return_complex"});
  Value x = node.tensor(0);
  if (node.has("window")) x = convert(x, promote(x.element(), node.tensor("window").element()));
  const int last = to_axis(-1, x.rank());
  const int64_t length = node.integer("n_fft");
  x = windows(x, {last}, {length}, {node.integer("hop_length", length / 4)}, {1});
  x = x * broadcast_to(padded_window(node, x.element()), x.shape());
  const Transform kind =
      node.flag("onesided", !is_complex(x.element())) ? Transform::FromReal : Transform::Forward;
  const Value z =
      library::transposed(transform(x, kind, {last + 1}, {length}, node.flag("normalized") ? 0.5 : 0));
  return is_complex(node.result_type()) ? z : as_pairs(z);
}

/// Adds up frames, [..., count, length], that start `hop` apart. Each stretch of `hop` elements of the frames
/// is one shifted term of the sum.
Value overlap_added(Value frames, int64_t hop) {
  constexpr int64_t kMostTerms = 16;
  const int axis = frames.rank() - 2;
  const Size count = frames.extent(axis);
  const int64_t length = frames.extent(axis + 1).constant();
  const Size whole = (count - 1) * hop + length;
  const int64_t terms = ferrule::ceil_div(length, hop);
  if (terms > kMostTerms) return library::sum_patches(frames, {{length}, {hop}, {1}, {0}, {0}}, {whole});
  frames = library::with_length(frames, axis + 1, terms * hop);
  Value total;
  for (int64_t k = 0; k < terms; ++k) {
    Shape low(frames.rank(), 0);
    Shape high = low;
    low[axis] = k;
    high[axis] = terms - 1 - k;
    const Value term = pad(slice_axis(frames, axis + 1, k * hop, hop),
                           scalar(frames.graph(), frames.element(), 0), low, high);
    total = total ? total + term : term;
  }
  return slice_axis(library::regroup(total, axis, axis + 2, {total.extent(axis) * hop}), axis, 0, whole);
}

Value inverse_short_time_transform(Node& node) {
  node.ignore({"onesided"});
  const Value z = node.tensor(0);
  const int last = to_axis(-2, z.rank());
  const int64_t length = node.integer("n_fft");
  const int64_t hop = node.integer("hop_length", length / 4);
  if (hop < 1) fail("hop_length must be positive");
  Value frames =
      transform(library::transposed(z), node.flag("return_complex") ? Transform::Inverse : Transform::ToReal,
                {last + 1}, {length}, node.flag("normalized") ? 0.5 : 1);
  frames = convert(frames, node.result_type());
  const Value window = padded_window(node, frames.element());
  const Value sums = overlap_added(frames * broadcast_to(window, frames.shape()), hop);
  const Value envelope = overlap_added(broadcast_to(window * window, subrange(frames.shape(), last)), hop);
  const int64_t margin = node.flag("center", true) ? length / 2 : 0;
  const Size wanted = node.size("length", sums.extent(last) - 2 * margin);
  const auto inner = [&](Value x) {
    return library::slice_between(x, x.rank() - 1, margin, wanted + margin, 1);
  };
  return library::with_length(inner(sums) / broadcast_to(inner(envelope), inner(sums).shape()), last, wanted);
}

/// `shape` takes a place from -1 to 1.
Lowering window(const std::function<Value(Node& node, Value place)>& shape) {
  return [shape](Node& node) {
    const Size length = node.size(0);
    const Value period = size_value(node.graph(), node.flag("periodic", true) ? length : length - 1, F64);
    const Value place = library::positions(node.graph(), length, F64) * 2 / period - 1;
    return select(size_value(node.graph(), length) > 1, shape(node, place), 1);
  };
}

Value blackman(Node& /*node*/, Value place) {
  return 0.42 + cos(place * std::numbers::pi) * 0.5 + cos(place * (2 * std::numbers::pi)) * 0.08;
}

Value kaiser(Node& node, Value place) {
  const Value beta = scalar(node.graph(), F64, node.number("beta", 12));
  return library::bessel_i(0, beta * sqrt(abs(1 - place * place)), false) / library::bessel_i(0, beta, false);
}

Lowering frequencies(bool is_one_sided) {
  return [is_one_sided](Node& node) {
    const Size count = node.size("n");
    const Value whole = size_value(node.graph(), count, F64);
    const Value k = library::positions(node.graph(), is_one_sided ? floor_div(count, 2) + 1 : count, F64);
    return (is_one_sided ? k : select(k * 2 < whole, k, k - whole)) /
           (whole * convert(node.has("d") ? node.tensor("d") : full_like(whole, 1), F64));
  };
}

Lowering cosine_window(double alpha, double beta) {
  return window([=](Node& node, Value place) {
    return node.number("alpha", alpha) + cos(place * std::numbers::pi) * node.number("beta", beta);
  });
}

Lowering part(Value (*function)(Value)) {
  return [function](Node& node) { return as_views(node, function(node.tensor(0))); };
}

Lowering from_two(library::Parts (*parts)(Value, Value)) {
  return [parts](Node& node) {
    const Values x = broadcast_together({node.tensor(0), node.tensor(1)});
    return library::complex_of(parts(x[0], x[1]));
  };
}

/// Of real numbers, the tensor itself.
Results conjugate_elements(Node& node) {
  return is_complex(node.tensor(0).element()) ? Results(library::conjugate(node.tensor(0)))
                                              : Results(Handles{node.handle(0)});
}

Value angle(Node& node) {
  const Value x = operand_or_complex(node, 0);
  if (is_complex(x.element())) return library::polar_angle(imaginary_part(x), library::real_part(x));
  return select(is_nan(x), x, convert(x < 0, x.element()) * std::numbers::pi);
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"real", part(library::real_part)},
      {"imag", part(imaginary_part)},
      {"conj _conj", part(conjugate_view)},
      {"conj_physical _conj_physical", conjugate_elements},
      {"_conj_copy", [](Node& node) { return library::conjugate(node.tensor(0)); }},
      {"view_as_real_copy", [](Node& node) { return as_pairs(node.tensor(0)); }},
      {"view_as_complex_copy", [](Node& node) { return from_pairs(node.tensor(0)); }},
      {"_neg_view", part([](Value x) { return -x; })},
      {"_neg_view_copy", [](Node& node) { return -node.tensor(0); }},
      {"view_as_real", part(as_pairs)},
      {"view_as_complex", part(from_pairs)},
      {"complex", from_two([](Value re, Value im) { return library::Parts{re, im}; })},
      {"polar", from_two([](Value size, Value angle) {
         return library::Parts{size * cos(angle), size * sin(angle)};
       })},
      {"angle", angle},
      {"fft_fft", named_transform(Transform::Forward, 1)},
      {"fft_fft2", named_transform(Transform::Forward, 2)},
      {"fft_fftn", named_transform(Transform::Forward, 0)},
      {"fft_ifft", named_transform(Transform::Inverse, 1)},
      {"fft_ifft2", named_transform(Transform::Inverse, 2)},
      {"fft_ifftn", named_transform(Transform::Inverse, 0)},
      {"fft_rfft", named_transform(Transform::FromReal, 1)},
      {"fft_rfft2", named_transform(Transform::FromReal, 2)},
      {"fft_rfftn", named_transform(Transform::FromReal, 0)},
      {"fft_irfft", named_transform(Transform::ToReal, 1)},
      {"fft_irfft2", named_transform(Transform::ToReal, 2)},
      {"fft_irfftn", named_transform(Transform::ToReal, 0)},
      {"fft_hfft", named_transform(Transform::ToReal, 1, true)},
      {"fft_hfft2", named_transform(Transform::ToReal, 2, true)},
      {"fft_hfftn", named_transform(Transform::ToReal, 0, true)},
      {"fft_ihfft", named_transform(Transform::FromReal, 1, true)},
      {"fft_ihfft2", named_transform(Transform::FromReal, 2, true)},
      {"fft_ihfftn", named_transform(Transform::FromReal, 0, true)},
      {"_fft_c2c",
       [](Node& node) {
         return core_transform(node, node.flag("forward") ? Transform::Forward : Transform::Inverse);
       }},
      {"_fft_r2c",
       [](Node& node) {
         return core_transform(node, node.flag("onesided") ? Transform::FromReal : Transform::Forward);
       }},
      {"_fft_c2r", [](Node& node) { return core_transform(node, Transform::ToReal); }},
      {"fft_fftshift", shifting(false)},
      {"fft_ifftshift", shifting(true)},
      {"stft.default", short_time_transform},
      {"istft", inverse_short_time_transform},
      {"hann_window", cosine_window(0.5, 0.5)},
      {"hamming_window", cosine_window(0.54, 0.46)},
      {"bartlett_window", window([](Node&, Value place) { return 1 - abs(place); })},
      {"blackman_window", window(blackman)},
      {"kaiser_window", window(kaiser)},
      {"fft_fftfreq", frequencies(false)},
      {"fft_rfftfreq", frequencies(true)},
  };
}

}  // namespace ferrule::import::torch
