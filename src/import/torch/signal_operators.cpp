// Complex numbers and Fourier transforms.
#include <numbers>

#include "import/torch/operators.hpp"
#include "library/floats.hpp"
#include "library/fourier.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/precision.hpp"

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
  if (axes.empty() || lengths.size() != axes.size() || !is_static(lengths)) {
    fail("the lengths of a Fourier transform must be fixed, but are {}", to_string(lengths));
  }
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
    case Transform::ToReal:
      x = library::inverse_real_fft(as_complex(x), count, lengths.back().constant());
      break;
  }
  if (kind == Transform::Inverse || kind == Transform::ToReal) power -= 1;
  if (power != 0) x = x * std::pow(static_cast<double>(element_count(lengths).constant()), -power);
  return transpose(x, inverse_permutation(order));
}

/// The functions of torch.fft, which by default take the last `usual` axes, or all if that is 0.
Lowering named_transform(Transform kind, int usual) {
  return [=](Node& node) {
    const Value x = node.tensor(0);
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
    const bool is_inverse = kind == Transform::Inverse || kind == Transform::ToReal;
    return transform(x, kind, axes, lengths,
                     norm == "ortho" ? 0.5 : ((norm == "backward") == is_inverse ? 1 : 0));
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

Value as_pairs(Value z) { return stack({library::real_part(z), imaginary_part(z)}, z.rank()); }

Value short_time_transform(Node& node) {
  node.ignore({"return_complex"});
  Value x = node.tensor(0);
  const int last = to_axis(-1, x.rank());
  const int64_t length = node.integer("n_fft");
  const Size width = node.size("win_length", length);
  const Value window = node.has("window") ? convert(node.tensor("window"), x.element())
                                          : full(node.graph(), {x.element(), {width}}, 1);
  const Size margin = floor_div(length - width, 2);
  x = windows(x, {last}, {length}, {node.integer("hop_length", length / 4)}, {1});
  x = x * broadcast_to(pad(window, scalar(node.graph(), x.element(), 0), {margin}, {length - width - margin}),
                       x.shape());
  const Transform kind =
      node.flag("onesided", !is_complex(x.element())) ? Transform::FromReal : Transform::Forward;
  const Value z =
      library::transposed(transform(x, kind, {last + 1}, {length}, node.flag("normalized") ? 0.5 : 0));
  return is_complex(node.result_type()) ? z : as_pairs(z);
}

Lowering cosine_window(double alpha, double beta) {
  return [=](Node& node) {
    const Size length = node.size(0);
    const Value period = size_value(node.graph(), node.flag("periodic", true) ? length : length - 1, F64);
    const Value phase = library::positions(node.graph(), length, F64) * (2 * std::numbers::pi) / period;
    return select(size_value(node.graph(), length) > 1,
                  node.number("alpha", alpha) - cos(phase) * node.number("beta", beta), 1);
  };
}

Lowering part(Value (*function)(Value)) {
  return [function](Node& node) { return as_views(node, function(node.tensor(0))); };
}

Value from_pairs(Value x) {
  return library::complex_of(
      {library::slice_at(x, to_axis(-1, x.rank()), 0), library::slice_at(x, x.rank() - 1, 1)});
}

Lowering from_two(library::Parts (*parts)(Value, Value)) {
  return [parts](Node& node) {
    const Values x = broadcast_together({node.tensor(0), node.tensor(1)});
    return library::complex_of(parts(x[0], x[1]));
  };
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"real", part(library::real_part)},
      {"imag", part(imaginary_part)},
      {"conj _conj", part(library::conjugate)},
      {"conj_physical", [](Node& node) { return library::conjugate(node.tensor(0)); }},
      {"view_as_real", part(as_pairs)},
      {"view_as_complex", part(from_pairs)},
      {"complex", from_two([](Value re, Value im) { return library::Parts{re, im}; })},
      {"polar", from_two([](Value size, Value angle) {
         return library::Parts{size * cos(angle), size * sin(angle)};
       })},
      {"angle",
       [](Node& node) {
         return library::atan2(imaginary_part(as_complex(node.tensor(0))),
                               library::real_part(as_complex(node.tensor(0))));
       }},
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
      {"hann_window", cosine_window(0.5, 0.5)},
      {"hamming_window", cosine_window(0.54, 0.46)},
  };
}

}  // namespace ferrule::import::torch
