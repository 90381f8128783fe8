// The operators that PT2E quantisation leaves, and the fake quantisation of training.
#include <limits>

#include "import/torch/operators.hpp"
#include "library/indexing.hpp"
#include "library/precision.hpp"
#include "library/quantization.hpp"
#include "library/slopes.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::widened;

/// What shares a scale and a zero point, which are always the arguments 1 and 2.
enum class Grain : uint8_t { Whole, Channel, Token, Group };

/// A scalar, or in the shape of the first argument; null if it is None. `adjust` works on it before it is
/// spread.
Value parameter(Node& node, int position, Grain grain, const std::function<Value(Value)>& adjust = {}) {
  if (position == 2 && !node.has(position)) return {};
  const Value x = node.tensor(0);
  const auto fitted = [&](const std::vector<Shape>& shapes, const std::string& purpose) {
    const Value y = library::fitted(node.tensor(position), shapes,
                                    fmt::format("its argument '{}'", node.call().arguments[position].first),
                                    fmt::format("{} of {}", purpose, to_string(x.shape())));
    return adjust ? adjust(y) : y;
  };
  if (grain == Grain::Whole) {
    const Shape ones(std::max(node.tensor(position).rank(), 1), 1);
    return fitted({Shape{}, ones}, "the whole");
  }
  const int axis = to_axis(grain == Grain::Channel ? node.integer("axis") : -1, x.rank());
  if (grain == Grain::Channel) {
    const Size count = element_count(node.tensor(position).shape()) == 1 ? 1 : x.extent(axis);
    return library::along(fitted({Shape{count}, Shape{count, 1}}, fmt::format("axis {}", axis)), x, {axis});
  }
  const int64_t asked = grain == Grain::Group ? node.integer("group_size", 128) : 0;
  if (grain == Grain::Group && asked < 1) fail("its group_size must be positive, but is {}", asked);
  const Size group = grain == Grain::Group ? min(asked, x.extent(axis)) : x.extent(axis);
  Shape shape = x.shape();
  shape[axis] = grain == Grain::Group ? ceil_div(x.extent(axis), group) : 1;
  if (grain == Grain::Token) return broadcast_to(fitted({shape}, "the rows"), x.shape());
  const Size count = element_count(shape);
  const Value groups = fitted({shape, {count}, {count, 1}}, fmt::format("groups of {} in the rows", asked));
  return library::repeat_blocks(groups, axis, group, x.extent(axis));
}

/// For the limits of the steps, which one overload takes as tensors.
Value limit(Node& node, Key key, ElementType type) { return convert(reshape(node.tensor(key), {}), type); }

Lowering quantize(Grain grain) {
  return [grain](Node& node) {
    const Value x = widened(node.tensor(0));
    const ElementType type = node.result_type();
    if (!is_integer(type)) fail("it quantises to {}; quantise the model to integers", to_string(type));
    // One scale is a Python number, whose reciprocal is rounded to the type of `x`. Several promote `x`.
    const bool is_number = grain == Grain::Whole;
    const ElementType precision = is_number ? x.element() : promote(x.element(), node.tensor(1).element());
    const Value scaled = convert(x, precision) * parameter(node, 1, grain, [&](Value scale) {
                           return convert(1 / (is_number ? convert(scale, F64) : scale), precision);
                         });
    const Value zero = parameter(node, 2, grain);
    const bool shifts_first = zero && (grain == Grain::Token || grain == Grain::Group);
    const Value steps = shifts_first ? library::quantize(scaled + convert(zero, precision), {}, type)
                                     : library::quantize(scaled, zero, type);
    if (node.argument("quant_min").kind == Argument::Kind::Tensor)
      return minimum(maximum(steps, limit(node, "quant_min", type)), limit(node, "quant_max", type));
    return library::clamp_steps(steps, node.integer("quant_min"), node.integer("quant_max"));
  };
}

Lowering dequantize(Grain grain) {
  return [grain](Node& node) {
    node.ignore({"quant_min", "quant_max", "out_dtype", "output_dtype"});
    const ElementType precision = node.result_type() == F64 ? F64 : F32;
    const Value scale = parameter(node, 1, grain, [&](Value x) { return convert(x, precision); });
    return library::dequantize(node.tensor(0), parameter(node, 2, grain), scale);
  };
}

/// The least and the greatest along `axes`, with 0 among the candidates.
std::pair<Value, Value> range_of(Value x, const Axes& axes) {
  return {minimum(reduce(BinaryOp::Min, x, axes), 0), maximum(reduce(BinaryOp::Max, x, axes), 0)};
}

Lowering choose_for_tensor(bool is_symmetric) {
  return [is_symmetric](Node& node) {
    const Value x = node.tensor(0);
    const auto [low, high] = range_of(x, axis_range(0, x.rank()));
    const double first = node.number(1);
    const double last = node.number(2);
    const Value step =
        is_symmetric ? maximum(-low, high) / ((last - first) / 2) : (high - low) / (last - first);
    const Value scale = maximum(widened(step), node.number("eps"));
    const Value zero =
        is_symmetric ? full_like(scale, TensorMeta{node.integer("dtype")}.element() == U8 ? 128 : 0)
                     : minimum(maximum(first - unary(UnaryOp::RoundEven, widened(low) / scale), first), last);
    return Values{reshape(scale, {1}), reshape(zero, {1})};
  };
}

Values choose_for_tokens(Node& node) {
  const Value x = node.tensor(0);
  const Axes last{to_axis(-1, x.rank())};
  const Value peak = expand_axes(reduce(BinaryOp::Max, abs(x), last), last);
  const Value scale = maximum(peak.element() == F16 ? widened(peak) : peak, 1e-5) / 127;
  return {scale, full_like(scale, 0)};
}

/// Always for I8. The zero point is taken from the end of the range that is further from 0.
Values choose_for_tokens_with_offset(Node& node) {
  const Value x = node.tensor(0);
  const Axes last{to_axis(-1, x.rank())};
  const auto [low, high] = range_of(x, last);
  const Value scale = maximum((high - low) / 255, std::numeric_limits<float>::epsilon());
  const Value below = low / scale;
  const Value above = high / scale;
  const Value zero = select((below - 128) + (above + 127) > 0, -128 - below, 127 - above);
  return {expand_axes(scale, last),
          expand_axes(unary(UnaryOp::RoundEven, minimum(maximum(zero, -128), 127)), last)};
}

struct Faked {
  Value steps;  ///< Clamped, and less the zero point.
  Value is_inside;
};

Faked fake_steps(Node& node, Value scaled, Value zero, bool shifts_first) {
  const Value whole =
      shifts_first ? unary(UnaryOp::RoundEven, scaled + zero) : unary(UnaryOp::RoundEven, scaled) + zero;
  const double first = node.number("quant_min");
  const double last = node.number("quant_max");
  // NaN takes the first step.
  return {minimum(select(whole >= first, whole, first), last) - zero, (whole >= first) & (whole <= last)};
}

Value as_f32(Value x) { return convert(x, F32); }

/// The result, and where it is not clamped. There the slope is 1, and elsewhere 0; the scale has none.
Lowering fake_quantize(Grain grain) {
  return [grain](Node& node) {
    const Value x = widened(node.tensor(0));
    const Value scale = parameter(node, 1, grain, as_f32);
    const bool shifts_first = grain == Grain::Channel && is_float(node.tensor(2).element()) &&
                              node.call().target.starts_with("aten.");
    const Value zero = parameter(node, 2, grain, [&](Value given) {
      return convert(shifts_first ? given : convert(given, I32), x.element());
    });
    auto [steps, is_inside] = fake_steps(node, x * convert(1 / scale, x.element()), zero, shifts_first);
    Value y = convert(as_f32(steps) * scale, x.element());
    if (node.has("fake_quant_enabled")) {
      const Value is_off = equal(limit(node, "fake_quant_enabled", I64), 0);
      y = select(is_off, x, y);
      is_inside = is_inside | is_off;
    }
    return Values{library::with_slope_of(y, select(is_inside, x, 0)), is_inside};
  };
}

/// The scale and the zero point have slopes too: those of the formula, with rounding passed straight through.
Lowering fake_quantize_learnably(Grain grain) {
  return [grain](Node& node) {
    const Value x = as_f32(node.tensor(0));
    const Value scale = parameter(node, 1, grain, as_f32);
    const Value shift = parameter(node, 2, grain, as_f32);
    const Value zero = minimum(maximum(unary(UnaryOp::RoundEven, shift), node.number("quant_min")),
                               node.number("quant_max"));
    const Value scaled = x * (1 / scale);
    const Value y = fake_steps(node, scaled, zero, false).steps * scale;
    const auto [steps, is_inside] = fake_steps(node, scaled, zero, true);
    const auto sloped = [&](Value by, Value slope) {
      const Value factor = library::with_no_slope(slope * node.number("grad_factor", 1));
      return library::sloped(broadcast_to(by, x.shape()), factor);
    };
    return library::with_slope_of(y, select(is_inside, x, 0) +
                                         sloped(scale, select(is_inside, steps - scaled, steps)) +
                                         sloped(shift, select(is_inside, 0, -scale)));
  };
}

}  // namespace

OperatorTable quantization_operators() {
  using enum Grain;
  return {
      {"quantized_decomposed.quantize_per_tensor.default quantized_decomposed.quantize_per_tensor.tensor "
       "quantized_decomposed.quantize_per_tensor.tensor2",
       quantize(Whole)},
      {"quantized_decomposed.quantize_per_channel.default", quantize(Channel)},
      {"quantized_decomposed.quantize_per_token.default", quantize(Token)},
      {"quantized_decomposed.quantize_per_channel_group.default", quantize(Group)},
      {"quantized_decomposed.dequantize_per_tensor.default quantized_decomposed.dequantize_per_tensor.tensor "
       "quantized_decomposed.dequantize_per_tensor.tensor2",
       dequantize(Whole)},
      {"quantized_decomposed.dequantize_per_channel.default", dequantize(Channel)},
      {"quantized_decomposed.dequantize_per_token.default", dequantize(Token)},
      {"quantized_decomposed.dequantize_per_channel_group.default", dequantize(Group)},
      {"quantized_decomposed.choose_qparams.tensor", choose_for_tensor(false)},
      {"quantized_decomposed.choose_qparams_symmetric.tensor", choose_for_tensor(true)},
      {"quantized_decomposed.choose_qparams_per_token.default", choose_for_tokens},
      {"quantized_decomposed.choose_qparams_per_token_asymmetric.default "
       "quantized_decomposed._choose_qparams_per_token_asymmetric_impl.default",
       choose_for_tokens_with_offset},
      {"quantized_decomposed.convert_element_type.no_fuse", [](Node& node) { return node.tensor(0); }},
      {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine_cachemask "
       "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
       fake_quantize(Whole)},
      {"fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask "
       "quantized_decomposed.fake_quant_per_channel.default",
       fake_quantize(Channel)},
      {"fake_quantize_per_tensor_affine_cachemask_backward "
       "fake_quantize_per_channel_affine_cachemask_backward",
       [](Node& node) { return node.operand(0) * node.operand(1); }},
      {"_fake_quantize_learnable_per_tensor_affine", fake_quantize_learnably(Whole)},
      {"_fake_quantize_learnable_per_channel_affine", fake_quantize_learnably(Channel)},
  };
}

}  // namespace ferrule::import::torch
