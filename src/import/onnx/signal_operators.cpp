// Fourier transforms, and the windows and filters that go with them.
#include <cmath>
#include <numbers>

#include "import/onnx/operators.hpp"
#include "library/floats.hpp"
#include "library/fourier.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Size;
using ir::Value;

/// The last axis holds a real number, or the two parts of a complex one.
Value to_signal(Value x) {
  const int last = x.rank() - 1;
  if (last < 1 || (x.extent(last) != 1 && x.extent(last) != 2))
    fail("the last axis of {} must hold 1 or 2 numbers", to_string(x.type()));
  const auto part = [&](int k) { return library::slice_at(library::widened(x), last, k); };
  return x.extent(last) == 1 ? part(0) : library::complex_of({part(0), part(1)});
}

Value from_signal(Value z, ElementType type) {
  if (!is_complex(z.element())) return convert(expand_axes(z, {z.rank()}), type);
  const library::Parts parts = library::parts_of(z);
  return convert(ir::stack({parts.re, parts.im}, z.rank()), type);
}

Value as_complex(Value x) { return convert(x, complex_type(real_type(x.element()))); }

/// Along the last axis.
Value forward_transform(Value x, bool one_sided) {
  if (one_sided && !is_complex(x.element())) return library::real_fft(x, 1);
  const Value z = library::fft(as_complex(x), 1);
  return one_sided ? slice_axis(z, z.rank() - 1, 0, floor_div(z.shape().back(), 2) + 1) : z;
}

Value transform(Node& node) {
  const Value x = node.input(0);
  const int64_t given =
      node.has_input(2) ? node.known_integer(2) : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const int axis = to_axis(given, x.rank());
  const int last = x.rank() - 2;
  const bool inverse = node.flag("inverse", false);
  const bool one_sided = node.flag("onesided", false);
  Value z = move_axis(to_signal(x), axis, last);
  const Size length =
      node.has_input(1) ? node.size(1) : (inverse && one_sided ? (z.extent(last) - 1) * 2 : z.extent(last));
  if (inverse && one_sided) {
    z = library::inverse_real_fft(library::with_length(as_complex(z), last, floor_div(length, 2) + 1), 1,
                                  length);
  } else {
    z = library::with_length(z, last, length);
    z = inverse ? library::inverse_fft(as_complex(z), 1) : forward_transform(z, one_sided);
  }
  return from_signal(move_axis(z, last, axis), x.element());
}

Value short_time_transform(Node& node) {
  const Value given = node.input(0);
  const Value x = to_signal(given.rank() == 2 ? expand_axes(given, {2}) : node.input_of_rank(0, 3));
  const Size length = node.has_input(2) ? node.input_of_rank(2, 1).extent(0) : node.size(3);
  Value frames = windows(x, {1}, {length}, {node.known_integer(1)}, {1});
  if (node.has_input(2)) frames = frames * broadcast_to(convert(node.input(2), x.element()), frames.shape());
  return from_signal(forward_transform(frames, node.flag("onesided", true)), given.element());
}

ElementType output_type(Node& node) { return element_type(node.integer("output_datatype", 1)); }

/// The sum of `coefficients[k] * cos(k*phase)`.
Lowering cosine_window(const std::vector<double>& coefficients) {
  return [coefficients](Node& node) {
    const Size length = node.size(0);
    const Value period = size_value(node.graph(), node.flag("periodic", true) ? length : length - 1, F64);
    const Value phase = library::positions(node.graph(), length, F64) * (2 * std::numbers::pi) / period;
    Value total = full_like(phase, coefficients[0]);
    for (int k = 1; k < coefficients.size(); ++k) total = total + cos(phase * k) * coefficients[k];
    return convert(total, output_type(node));
  };
}

/// Triangles between frequencies that are evenly spaced in mels, and rounded down to bins.
Value mel_weights(Node& node) {
  ir::Graph& graph = node.graph();
  const auto number = [&](int position) { return convert(node.scalar_input(position), F64); };
  const auto log_pitch = [&](int position) { return log1p(number(position) / 700); };
  const ir::Type type{F64, {floor_div(node.size(1), 2) + 1, node.size(0)}};
  const Value step = (log_pitch(4) - log_pitch(3)) / (number(0) + 2);
  const auto corner = [&](int offset) {
    const Value hertz = expm1((iota(graph, type, 1) + offset) * step + log_pitch(3)) * 700;
    return floor(hertz * (number(1) + 1) / number(2));
  };
  const Value bin = iota(graph, type, 0);
  const Value peak = corner(1);
  const Value foot = select(bin < peak, corner(0), corner(2));
  const Value slope = select(equal(foot, peak), 0, maximum((bin - foot) / (peak - foot), 0));
  return convert(select(equal(bin, peak), 1, slope), output_type(node));
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"DFT", 17, transform},
      {"STFT", 17, short_time_transform},
      {"HannWindow", 17, cosine_window({0.5, -0.5})},
      {"HammingWindow", 17, cosine_window({25.0 / 46, -21.0 / 46})},
      {"BlackmanWindow", 17, cosine_window({0.42, -0.5, 0.08})},
      {"MelWeightMatrix", 17, mel_weights},
  };
}

}  // namespace ferrule::import::onnx
