// Resizing and grid sampling.
#include "import/torch/operators.hpp"
#include "import/torch/scaled_size.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/sampling.hpp"
#include "support/limits.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;
using enum ElementType;
using library::Interpolation;

enum class Variant : uint8_t { Plain, Centred, Antialiased };

/// The factor that was asked for along spatial axis `k`, if one was.
std::optional<double> given_scale(Node& node, int k, int count) {
  if (node.has("scale_factors")) {
    const std::vector<Argument>& factors = node.argument("scale_factors").items;
    if (factors.size() != count || factors[k].is_named()) fail("it needs {} fixed scale factors", count);
    return factors[k].number;
  }
  const Key key = count == 1 ? "scales" : std::array{"scales_d", "scales_h", "scales_w"}.at(3 - count + k);
  return node.has(key) ? std::optional(node.number(key)) : std::nullopt;
}

Size scaled_extent(Node& node, const Size& old, double scale) {
  if (!old.is_constant()) return rounded_product(old, scale, &node.graph()).floor();
  const double extent = static_cast<double>(old.constant()) * scale;
  if (extent > limits::kMostElements) fail("the scale {} is out of range", scale);
  return static_cast<int64_t>(extent);
}

/// How one axis is resized.
struct Resizing {
  Interpolation kind;
  Variant variant;
  Size extent;
  std::optional<double> scale;
  /// A condition. PyTorch has two kernels for nearest elements. That for channels that lie last works in F32
  /// alone, and drops the scale where the result is as long as the input, or twice as long.
  Size takes_channels_last = 0;
};

/// PyTorch computes coordinates in F32 unless the image is F64, and that decides which element is nearest.
Value resize_axis(Node& node, Value x, int axis, const Resizing& form) {
  const auto& [kind, variant, extent, asked, takes_channels_last] = form;
  std::optional<double> scale = asked;
  const Size old = x.extent(axis);
  const bool aligns = node.flag("align_corners");
  const bool is_nearest = kind == Interpolation::Nearest;
  Size drops_scale =
      kind == Interpolation::Linear || variant == Variant::Antialiased ? equals(extent, old) : 0;
  if (is_nearest && variant == Variant::Plain)
    drops_scale = min(takes_channels_last, max(equals(extent, old), equals(extent, old * 2)));
  if (drops_scale == 1 ||
      (scale && *scale == std::floor(*scale) && extent == old * static_cast<int64_t>(*scale)))
    scale.reset();
  if (extent == old && !scale) return x;
  const Size factor =
      asked && *asked == std::floor(*asked) ? static_cast<int64_t>(*asked) : floor_div(extent, max(old, 1));
  if (is_nearest && !scale && factor.is_constant() && extent == old * factor)
    return library::repeat_each(x, axis, factor);
  const auto step_in = [&](ElementType type) {
    const auto number = [&](const Size& size) { return size_value(node.graph(), size, type); };
    if (aligns) return select(number(extent) > 1, number(old - 1) / number(extent - 1), 0);
    const Value ratio = number(old) / number(extent);
    return scale ? select(number(drops_scale) > 0, ratio, 1 / *scale) : ratio;
  };
  if (is_nearest) {
    const auto places_in = [&](ElementType type) {
      const Value i = library::positions(node.graph(), extent, type);
      return floor(convert((variant == Variant::Centred ? i + 0.5 : i) * step_in(type), F32));
    };
    const Value is_narrow = size_value(node.graph(), takes_channels_last) > 0;
    return library::resample(
        x, axis, x.element() == F64 ? select(is_narrow, places_in(F32), places_in(F64)) : places_in(F32),
        {kind});
  }
  const Value step = step_in(x.element() == F64 ? F64 : F32);
  const Value i = library::positions(node.graph(), extent, step.element());
  library::Filter filter{kind};
  if (variant == Variant::Antialiased)
    filter = {kind, -0.5, maximum(step, 1), ceil_div(old, max(aligns ? extent - 1 : extent, 1)) + 1, true};
  return library::resample(x, axis, aligns && variant == Variant::Plain ? i * step : (i + 0.5) * step - 0.5,
                           filter);
}

/// One for each spatial axis of an image of that shape.
std::vector<Resizing> forms_of(Node& node, const Shape& shape, Interpolation kind, Variant variant) {
  const int count = static_cast<int>(shape.size()) - 2;
  const Shape extents = node.sizes("output_size");
  if (count < 1 || count > 3 || (!extents.empty() && extents.size() != count))
    fail("cannot resize {} to {}", to_string(shape), to_string(extents));
  return map_each(axis_range(0, count), [&](int k) {
    const std::optional<double> scale = given_scale(node, k, count);
    if (extents.empty() && !scale) fail("it has neither a size nor a scale factor");
    if (scale && !(*scale > 0 && *scale < kMaxSize)) fail("the scale {} is out of range", *scale);
    return Resizing{kind, variant, extents.empty() ? scaled_extent(node, shape[k + 2], *scale) : extents[k],
                    scale};
  });
}

/// Whether PyTorch takes its kernel for channels that lie last: for those, and for a small flat result.
Size takes_channels_last(Node& node, const std::vector<Resizing>& forms) {
  constexpr int64_t kSmall = 128;
  const TensorMeta& meta = node.meta(0);
  const bool lie_last = forms.size() > 1 && meta.strides.size() > 1 && meta.strides[1].example == 1;
  return max(lie_last ? at_least(node.tensor(0).extent(1), 4) : 0,
             forms.size() == 2 ? at_least(kSmall, forms[0].extent + forms[1].extent) : 0);
}

Lowering resizing(Interpolation kind, Variant variant = Variant::Plain) {
  return [=](Node& node) {
    Value x = node.tensor(0);
    std::vector<Resizing> forms = forms_of(node, x.shape(), kind, variant);
    // PyTorch resizes bytes from the last axis to the first, and rounds each time.
    const bool rounds = x.element() == U8 && kind != Interpolation::Nearest;
    for (int i = 0; i < forms.size(); ++i) {
      const int k = rounds ? static_cast<int>(forms.size()) - 1 - i : i;
      forms[k].takes_channels_last = takes_channels_last(node, forms);
      x = resize_axis(node, x, k + 2, forms[k]);
      if (rounds) x = convert(convert(x, F32) + 0.5, U8);
    }
    return is_integer(node.result_type()) && is_float(x.element()) ? unary(UnaryOp::RoundEven, x) : x;
  };
}

/// The resizing of an identity matrix is the matrix of the resizing.
Lowering resizing_gradient(Interpolation kind, Variant variant = Variant::Plain) {
  return [=](Node& node) {
    Value gradient = node.operand(0);
    const Shape shape = node.sizes("input_size");
    int axis = 2;
    for (Resizing form : forms_of(node, shape, kind, variant)) {
      form.takes_channels_last = 1;
      const Value identity =
          library::identity_like(full(node.graph(), {gradient.element(), Shape(2, shape[axis])}, 0));
      gradient = move_axis(dot(gradient, resize_axis(node, identity, 1, form), {{axis}, {1}}),
                           gradient.rank() - 1, axis);
      ++axis;
    }
    return gradient;
  };
}

Interpolation interpolation_of(Node& node) {
  using enum Interpolation;
  return std::array{Linear, Nearest, Cubic}[to_axis(node.integer("interpolation_mode"), 3)];
}

library::Outside outside_of(Node& node) {
  using enum library::Outside;
  return std::array{Zeros, Border, Reflection}[to_axis(node.integer("padding_mode"), 3)];
}

Value grid_sample(Node& node) {
  return library::grid_sample(node.tensor(0), node.tensor(1), interpolation_of(node), outside_of(node),
                              node.flag("align_corners"));
}

Values grid_sample_gradients(Node& node) {
  node.ignore({"output_mask"});
  return library::grid_sample_gradients(node.tensor(0), node.tensor(1), node.tensor(2),
                                        interpolation_of(node), outside_of(node), node.flag("align_corners"));
}

}  // namespace

OperatorTable image_operators() {
  return {
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", resizing(Interpolation::Nearest)},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
       resizing(Interpolation::Nearest, Variant::Centred)},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", resizing(Interpolation::Linear)},
      {"upsample_bicubic2d", resizing(Interpolation::Cubic)},
      {"_upsample_bilinear2d_aa", resizing(Interpolation::Linear, Variant::Antialiased)},
      {"_upsample_bicubic2d_aa", resizing(Interpolation::Cubic, Variant::Antialiased)},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample},
      {"affine_grid_generator",
       [](Node& node) {
         return library::affine_grid(node.tensor(0), subrange(node.sizes(1), 2), node.flag(2));
       }},
      {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
       resizing_gradient(Interpolation::Nearest)},
      {"_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
       "_upsample_nearest_exact3d_backward",
       resizing_gradient(Interpolation::Nearest, Variant::Centred)},
      {"upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward",
       resizing_gradient(Interpolation::Linear)},
      {"upsample_bicubic2d_backward", resizing_gradient(Interpolation::Cubic)},
      {"_upsample_bilinear2d_aa_backward", resizing_gradient(Interpolation::Linear, Variant::Antialiased)},
      {"_upsample_bicubic2d_aa_backward", resizing_gradient(Interpolation::Cubic, Variant::Antialiased)},
      {"grid_sampler_2d_backward grid_sampler_3d_backward", grid_sample_gradients},
  };
}

}  // namespace ferrule::import::torch
