// Resizing and grid sampling.
#include "import/ratio.hpp"
#include "import/torch/operators.hpp"
#include "library/indexing.hpp"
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

Size scaled_extent(const Size& old, double scale) {
  if (!old.is_constant()) return Ratio::near(scale).of(old);
  const double extent = static_cast<double>(old.constant()) * scale;
  if (extent > limits::kMostElements) fail("the scale {} is out of range", scale);
  return static_cast<int64_t>(extent);
}

/// PyTorch computes coordinates in F32 unless the image is F64, and that decides which element is nearest.
Value resize_axis(Node& node, Value x, int axis, const Size& extent, std::optional<double> scale,
                  Interpolation kind, Variant variant) {
  const Size old = x.extent(axis);
  const bool aligns = node.flag("align_corners");
  if (extent == old && (!scale || kind != Interpolation::Cubic)) return x;
  const Size factor = floor_div(extent, max(old, 1));
  if (kind == Interpolation::Nearest && scale && *scale == std::floor(*scale) &&
      extent == old * static_cast<int64_t>(*scale)) {
    return library::repeat_each(x, axis, static_cast<int64_t>(*scale));
  }
  if (kind == Interpolation::Nearest && !scale && factor.is_constant() && extent == old * factor)
    return library::repeat_each(x, axis, factor);
  const ElementType type = x.element() == F64 && kind != Interpolation::Nearest ? F64 : F32;
  const auto number = [&](const Size& size) { return size_value(node.graph(), size, type); };
  Value step = scale ? scalar(node.graph(), type, 1 / *scale) : number(old) / number(extent);
  if (aligns) step = select(number(extent) > 1, number(old - 1) / number(extent - 1), 0);
  const Value i = library::positions(node.graph(), extent, type);
  if (kind == Interpolation::Nearest)
    return library::resample(x, axis, floor((variant == Variant::Centred ? i + 0.5 : i) * step), {kind});
  library::Filter filter{kind};
  if (variant == Variant::Antialiased)
    filter = {kind, -0.5, maximum(step, 1), ceil_div(old, max(aligns ? extent - 1 : extent, 1)) + 1, true};
  return library::resample(x, axis, aligns && variant == Variant::Plain ? i * step : (i + 0.5) * step - 0.5,
                           filter);
}

Lowering resizing(Interpolation kind, Variant variant = Variant::Plain) {
  return [=](Node& node) {
    Value x = node.tensor(0);
    const int count = x.rank() - 2;
    const Shape extents = node.sizes("output_size");
    if (count < 1 || count > 3 || (!extents.empty() && extents.size() != count))
      fail("cannot resize {} to {}", to_string(x.type()), to_string(extents));
    for (int k = 0; k < count; ++k) {
      const std::optional<double> scale = given_scale(node, k, count);
      if (extents.empty() && !scale) fail("it has neither a size nor a scale factor");
      if (scale && !(*scale > 0 && *scale < kMaxSize)) fail("the scale {} is out of range", *scale);
      const Size scaled = scale ? scaled_extent(x.extent(k + 2), *scale) : 0;
      x = resize_axis(node, x, k + 2, extents.empty() ? scaled : extents[k], scale, kind, variant);
    }
    return is_integer(node.result_type()) && is_float(x.element()) ? unary(UnaryOp::RoundEven, x) : x;
  };
}

Value grid_sample(Node& node) {
  using enum library::Outside;
  const std::array kinds{Interpolation::Linear, Interpolation::Nearest, Interpolation::Cubic};
  return library::grid_sample(node.tensor(0), node.tensor(1), kinds[to_axis(node.integer(2), 3)],
                              std::array{Zeros, Border, Reflection}[to_axis(node.integer(3), 3)],
                              node.flag(4));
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
  };
}

}  // namespace ferrule::import::torch
