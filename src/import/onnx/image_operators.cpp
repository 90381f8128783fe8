// Resizing, and sampling on grids.
#include "import/onnx/operators.hpp"
#include "import/ratio.hpp"
#include "library/indexing.hpp"
#include "library/sampling.hpp"

namespace ferrule::import::onnx {
namespace {

using enum ElementType;
using ir::Axes;
using ir::Shape;
using ir::Size;
using ir::Value;
using library::along;
using library::Interpolation;
using library::slice_at;

Interpolation interpolation(std::string_view mode) {
  if (mode == "nearest") return Interpolation::Nearest;
  return mode.ends_with("linear") ? Interpolation::Linear : Interpolation::Cubic;
}

class Resize {
 public:
  /// Before opset 11 there was one way to place samples.
  explicit Resize(Node& node) : node_(node), is_old_(node.opset() < 11) {
    filter_.kind =
        interpolation(node.choice("mode", {"nearest", "linear", "bilinear", "trilinear", "cubic"}));
    filter_.cubic_coefficient = node.number("cubic_coeff_a", -0.75);
    filter_.excludes_outside = node.flag("exclude_outside", false);
    placing_ = is_old_
                   ? "asymmetric"
                   : node.choice("coordinate_transformation_mode",
                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    const int rank = node.input(0).rank();
    axes_ = node.has("axes") ? to_axes(node.integers("axes"), rank) : ir::axis_range(0, rank);
    node.ignore({"antialias", "extrapolation_value", "keep_aspect_ratio_policy"});
  }

  Value lower() {
    Value x = node_.input(0);
    const bool has_sizes = node_.has_input(3) && element_count(node_.input(3).shape()) != 0;
    has_sizes ? plan_from_sizes() : plan_from_scales();
    for (size_t k = 0; k < axes_.size(); ++k) x = resize_axis(x, k);
    const ElementType type = node_.input(0).element();
    return convert(is_integer(type) && is_float(x.element()) ? unary(ir::UnaryOp::RoundEven, x) : x, type);
  }

 private:
  Value number(const Size& size) const { return size_value(node_.graph(), size, F64); }
  Size old_extent(size_t k) const { return node_.input(0).extent(axes_[k]); }

  void plan_from_scales() {
    const std::vector<double> given =
        node_.has("scales") ? node_.numbers("scales") : node_.known_numbers(is_old_ ? 1 : 2);
    if (given.size() != axes_.size()) fail("there are {} scales for {} axes", given.size(), axes_.size());
    scales_ = map_each(given, Ratio::near);
    for (size_t k = 0; k < axes_.size(); ++k) extents_.push_back(scales_[k].of(old_extent(k)));
  }

  void plan_from_sizes() {
    extents_ = node_.sizes(3);
    if (extents_.size() != axes_.size())
      fail("there are {} sizes for {} axes", extents_.size(), axes_.size());
    for (size_t k = 0; k < axes_.size(); ++k) scales_.push_back({extents_[k], old_extent(k)});
    const std::string_view policy =
        node_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == "stretch" || scales_.empty()) return;
    Ratio best = scales_[0];
    for (const Ratio& other : scales_) {
      const Size is_larger = at_least(other.numerator * best.denominator, best.numerator * other.denominator);
      const Size wins = policy == "not_smaller" ? is_larger : 1 - is_larger;
      best = {best.numerator + wins * (other.numerator - best.numerator),
              best.denominator + wins * (other.denominator - best.denominator)};
    }
    for (size_t k = 0; k < axes_.size(); ++k) {
      scales_[k] = best;
      extents_[k] = floor_div(old_extent(k) * best.numerator * 2 + best.denominator, best.denominator * 2);
    }
  }

  Value coordinates(size_t k) const {
    const Value i = library::positions(node_.graph(), extents_[k], F64);
    const auto unscaled = [&](Value x) {
      return x * number(scales_[k].denominator) / number(scales_[k].numerator);
    };
    const Value last = number(old_extent(k) - 1);
    const Value exact = number(old_extent(k) * scales_[k].numerator) / number(scales_[k].denominator);
    if (placing_ == "asymmetric") return unscaled(i);
    if (placing_ == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
    // ONNX's reference takes the exact length here, but PyTorch and ONNX Runtime take the whole one.
    const Value steps = number(extents_[k] - 1);
    if (placing_ == "align_corners") return select(steps > 0, i * last / steps, 0);
    if (placing_ == "tf_crop_and_resize") {
      const Value region = convert(node_.input_of_rank(1, 1), F64);
      const Value start = slice_at(region, 0, static_cast<int64_t>(k));
      const Value length = (slice_at(region, 0, static_cast<int64_t>(k + axes_.size())) - start) * last;
      return start * last + select(steps > 0, i * length / steps, length * 0.5);
    }
    const Value centred = unscaled(i + 0.5) - 0.5;
    if (placing_ == "pytorch_half_pixel") return select(number(extents_[k]) > 1, centred, 0);
    return placing_ == "half_pixel" ? centred
                                    : centred + (last + 1) * 0.5 * (1 - number(extents_[k]) / exact);
  }

  Value rounded(Value at, size_t k) const {
    if (is_old_) return provably_at_most(scales_[k].denominator, scales_[k].numerator) ? floor(at) : ceil(at);
    if (rounding_ == "round_prefer_floor") return ceil(at - 0.5);
    if (rounding_ == "round_prefer_ceil") return floor(at + 0.5);
    return rounding_ == "floor" ? floor(at) : ceil(at);
  }

  /// True where the nearest element of position `i` is `i/factor`, for any whole factor.
  bool repeats_elements() const {
    if (filter_.kind != Interpolation::Nearest) return false;
    if (placing_ == "asymmetric") return is_old_ || rounding_ == "floor";
    return placing_.ends_with("half_pixel") && rounding_.starts_with("round");
  }

  /// PyTorch and ONNX Runtime leave an image as it is if linear scales are too small to add an element.
  Size only_copies() const {
    Size copies = filter_.kind == Interpolation::Linear && placing_ != "tf_crop_and_resize" ? 1 : 0;
    for (size_t k = 0; k < axes_.size(); ++k) {
      const auto& [numerator, denominator] = scales_[k];
      if (!provably_at_most(denominator, numerator) || !provably_at_most(numerator + 1, denominator * 2))
        return 0;
      copies = min(copies, equals(extents_[k], old_extent(k)));
    }
    return copies;
  }

  Value resize_axis(Value x, size_t k) const {
    const int axis = axes_[k];
    const auto& [numerator, denominator] = scales_[k];
    const bool crops = placing_ == "tf_crop_and_resize";
    if (numerator == denominator && !crops) return x;
    if (repeats_elements() && floor_mod(numerator, denominator) == 0)
      return library::repeat_each(x, axis, floor_div(numerator, denominator));
    library::Filter filter = filter_;
    if (node_.flag("antialias", false) && !provably_at_most(denominator, numerator)) {
      filter.stretch = maximum(number(denominator) / number(numerator), 1);
      filter.most_stretch = max(ceil_div(denominator, max(numerator, 1)), 1);
    }
    Value at = coordinates(k);
    if (const Size copies = only_copies(); copies != 0)
      at = select(number(copies) > 0, library::positions(node_.graph(), extents_[k], F64), at);
    const Value y =
        library::resample(x, axis, filter.kind == Interpolation::Nearest ? rounded(at, k) : at, filter);
    if (!crops) return y;
    return select(along((at < 0) | (at > number(old_extent(k) - 1)), y, {axis}),
                  node_.number("extrapolation_value", 0), y);
  }

  Node& node_;
  bool is_old_;
  library::Filter filter_{};
  std::string_view placing_;
  std::string_view rounding_;
  Axes axes_;
  std::vector<Ratio> scales_;
  Shape extents_;
};

Value grid_sample(Node& node) {
  using enum library::Outside;
  const std::string_view outside = node.choice("padding_mode", {"zeros", "border", "reflection"});
  return library::grid_sample(
      node.input(0), node.input(1),
      interpolation(node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
      outside == "zeros" ? Zeros : (outside == "border" ? Border : Reflection),
      node.flag("align_corners", false));
}

}  // namespace

OperatorTable image_operators() {
  const Lowering resize = [](Node& node) { return Resize(node).lower(); };
  return {
      {"Resize", 10, resize},
      {"Upsample", 7, resize},
      {"GridSample", 16, grid_sample},
      {"AffineGrid", 20,
       [](Node& node) {
         return library::affine_grid(node.input(0), subrange(node.sizes(1), 2),
                                     node.flag("align_corners", false));
       }},
  };
}

}  // namespace ferrule::import::onnx
