#include "optimize/scaled_integers.hpp"

#include "library/indexing.hpp"
#include "optimize/folder.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

bool only_rearranges(Value x) {
  return x.as<Broadcast>() || x.as<Reshape>() || x.as<Transpose>() || x.as<Slice>();
}

bool pads_with(Value x, double fill) {
  const Tensor* number = x.as<Pad>() ? splat_of(x.operand(1)) : nullptr;
  return number != nullptr && number->double_at(0) == fill &&
         std::signbit(number->double_at(0)) == std::signbit(fill);
}

/// In row-major order, an index is a row of digits, of which only some choose among the values.
std::optional<Runs> reshaped(const Runs& runs, const Shape& from, const Shape& to) {
  struct Digit {
    Size base;
    bool chooses;
  };
  std::vector<Digit> digits;
  const auto add = [&](const Size& base, bool chooses) {
    if (base == 1) return;
    if (digits.empty() || digits.back().chooses != chooses) digits.push_back({1, chooses});
    digits.back().base *= base;
  };
  for (int k = 0; k < from.size(); ++k) {
    const Size& count = runs.values.extent(k);
    if (count != 1 && count * runs.lengths[k] != from[k]) return std::nullopt;
    add(count, true);
    add(count == 1 ? from[k] : runs.lengths[k], false);
  }
  const auto take = [&](const Size& wanted, bool chooses) -> Size {
    if (digits.empty() || digits.back().chooses != chooses) return 1;
    const Size base = digits.back().base;
    const Size part = base == wanted || floor_mod(wanted, base) == 0 ? base
                      : floor_mod(base, wanted) == 0                 ? wanted
                                                                     : 1;
    if (part == base) {
      digits.pop_back();
    } else {
      digits.back().base = floor_div(base, part);
    }
    return part;
  };
  Shape counts(to.size());
  Shape lengths(to.size());
  for (size_t k = to.size(); k-- > 0;) {
    lengths[k] = take(to[k], false);
    counts[k] = lengths[k] == to[k] ? 1 : take(floor_div(to[k], lengths[k]), true);
    if (counts[k] * lengths[k] != to[k]) return std::nullopt;
  }
  return Runs{reshape(runs.values, counts), lengths};
}

std::optional<Runs> sliced(const Runs& runs, Slice op) {
  for (int k = 0; k < op.shape.size(); ++k) {
    const Size& length = runs.lengths[k];
    if (!runs.varies_along({k})) {
      std::tie(op.starts[k], op.shape[k], op.strides[k]) = std::tuple(0, 1, 1);
    } else if (length != 1) {
      if (op.strides[k] != 1 || floor_mod(op.starts[k], length) != 0) return std::nullopt;
      op.starts[k] = floor_div(op.starts[k], length);
      op.shape[k] = ceil_div(op.shape[k], length);
    }
  }
  return Runs{slice(runs.values, op.starts, op.shape, op.strides), runs.lengths};
}

/// Beneath a conversion that keeps each value of a narrow array, or of its difference from a zero point.
Value unconverted(Value x) {
  if (!x.as<Convert>()) return x;
  const ElementType from = x.operand(0).element();
  if (is_lossless(from, x.element())) return x.operand(0);
  return from == ElementType::I32 && is_float(x.element()) && !is_half(x.element()) ? x.operand(0) : x;
}

/// The narrow array that `x` is, or is converted from.
Value narrow_source(Value x) {
  if (x.as<Convert>() && is_lossless(x.operand(0).element(), x.element()) &&
      is_narrow(x.operand(0).element()))
    return x.operand(0);
  return {};
}

/// For `steps` and `steps - zero`.
std::optional<Scaled> as_centred(Value x) {
  if (const Value steps = narrow_source(x)) return Scaled{steps};
  const Value difference = unconverted(x);
  const bool adds = is_binary(difference, BinaryOp::Add) && splat_of(difference.operand(1));
  if (!adds && !is_binary(difference, BinaryOp::Subtract)) return std::nullopt;
  const Value steps = narrow_source(difference.operand(0));
  if (!steps || !is_integer(steps.element()) || is_unsigned(difference.element())) return std::nullopt;
  Runs zero = runs_of(difference.operand(1));
  if (adds) zero.values = full_like(zero.values, -splat_of(difference.operand(1))->double_at(0));
  return Scaled{steps, zero};
}

std::optional<Scaled> as_formula(Value x) {
  const Value product = x.as<Convert>() && is_float(x.operand(0).element()) && is_float(x.element()) &&
                                is_binary(x.operand(0), BinaryOp::Multiply)
                            ? x.operand(0)
                            : x;
  for (int side = 0; side < 2 && is_float(product.element()) && is_binary(product, BinaryOp::Multiply);
       ++side) {
    std::optional<Scaled> scaled = as_centred(product.operand(side));
    if (!scaled || !is_integer(scaled->steps.element())) continue;
    scaled->scale = runs_of(product.operand(1 - side));
    return scaled;
  }
  if (std::optional<Scaled> scaled = as_centred(x)) return scaled;
  return is_narrow(x.element()) ? std::optional(Scaled{x}) : std::nullopt;
}

}  // namespace

bool Runs::varies_along(const Axes& axes) const { return !long_axes(pick(values.shape(), axes)).empty(); }

std::optional<Runs> Runs::through(const Node& view) const {
  // So a view of narrow constants is folded, and only the conversion is left to the call.
  if (values.as<Convert>()) {
    std::optional<Runs> own = Runs{values.operand(0), lengths}.through(view);
    if (own) own->values = convert(own->values, values.element());
    return own;
  }
  const Shape& shape = view.types[0].shape;
  if (const auto* op = view.as<Transpose>())
    return Runs{transpose(values, op->permutation), pick(lengths, op->permutation)};
  if (const auto* op = view.as<Slice>()) return sliced(*this, *op);
  if (!varies_along(axis_range(0, values.rank())))
    return Runs{reshape(values, Shape(shape.size(), 1)), Shape(shape.size(), 1)};
  if (view.as<Reshape>()) return reshaped(*this, view.operands[0].shape(), shape);
  if (const auto* op = view.as<Pad>()) {
    const auto moves = [&](int k) { return op->low[k] != 0 || op->high[k] != 0 || op->interior[k] != 0; };
    return std::ranges::any_of(long_axes(values.shape()), moves) ? std::nullopt : std::optional(*this);
  }
  const auto* sliding = view.as<Windows>();
  if (sliding != nullptr && varies_along(sliding->axes)) return std::nullopt;
  const Axes own = sliding ? axis_range(0, values.rank()) : view.as<Broadcast>()->axes;
  Runs wider{expand_axes(values, other_axes(view.types[0].rank(), own)), Shape(shape.size(), 1)};
  for (int k = 0; k < own.size(); ++k) wider.lengths[own[k]] = lengths[k];
  return wider;
}

Value Runs::expanded(const Shape& shape) const {
  Value all = values;
  for (const int k : long_axes(values.shape())) {
    if (lengths[k] != 1) all = slice_axis(library::repeat_each(all, k, lengths[k]), k, 0, shape[k]);
  }
  return broadcast_to(all, shape);
}

Value Runs::beside_sums(Shape shape, const Axes& summed) const {
  if (varies_along(summed)) return {};
  for (int k = 0; k < shape.size(); ++k) {
    if (!varies_along({k})) shape[k] = 1;
  }
  return expanded(shape);
}

Runs runs_of(Value x) {
  std::optional<Runs> runs;
  if (only_rearranges(x)) runs = runs_of(x.operand(0)).through(*x.node);
  if (x.as<Convert>() && only_rearranges(x.operand(0))) {
    runs = runs_of(x.operand(0));
    runs->values = convert(runs->values, x.element());
  }
  return runs.value_or(Runs{x, Shape(x.rank(), 1)});
}

Value apply_views(const Views& views, Value x, Value fill) {
  for (const Node* view : views) {
    Values operands{x};
    if (view->as<Pad>()) operands.push_back(fill ? fill : scalar(x.graph(), x.element(), 0));
    x = x.graph().add(view->op, operands).result();
  }
  return x;
}

std::optional<Runs> apply_views(const Views& views, std::optional<Runs> runs) {
  for (const Node* view : views) {
    if (runs) runs = runs->through(*view);
  }
  return runs;
}

Value dequantized(Value steps, const std::optional<Runs>& zero, const std::optional<Runs>& scale) {
  if (zero) steps = convert(steps, zero->values.element()) - zero->expanded(steps.shape());
  return scale ? convert(steps, scale->values.element()) * scale->expanded(steps.shape()) : steps;
}

std::optional<Scaled> as_scaled(Value operand, double fill) {
  Views views;
  for (; only_rearranges(operand) || operand.as<Windows>() || pads_with(operand, fill);
       operand = operand.operand(0))
    views.insert(views.begin(), operand.node);
  std::optional<Scaled> scaled = contains(operand.shape(), 0) ? std::nullopt : as_formula(operand);
  if (scaled) scaled->views = std::move(views);
  return scaled;
}

std::optional<Runs> whole_zero(const Scaled& scaled) {
  const Value steps = scaled.steps;
  if (!is_integer(steps.element()) || byte_width(steps.element()) != 1) return std::nullopt;
  const Shape ones(steps.rank(), 1);
  if (!scaled.zero) return Runs{full(steps.graph(), {ElementType::I32, ones}, 0), ones};
  Value source = scaled.zero->values;
  while (only_rearranges(source) ||
         (source.as<Convert>() && source.element() != steps.element() && unconverted(source) != source))
    source = source.operand(0);
  const double lowest = is_signed(steps.element()) ? INT8_MIN : 0;
  const auto fits = [&](double zero) {
    return zero == std::round(zero) && zero >= lowest && zero <= lowest + UINT8_MAX;
  };
  if (source.element() != steps.element() &&
      !(source.as<Constant>() && std::ranges::all_of(source.as<Constant>()->value.doubles(), fits)))
    return std::nullopt;
  return Runs{convert(scaled.zero->values, ElementType::I32), scaled.zero->lengths};
}

bool has_nibbles(Value steps) {
  while (only_rearranges(steps)) steps = steps.operand(0);
  const Tensor* other = steps.as<Binary>() ? splat_of(steps.operand(1)) : nullptr;
  if (other == nullptr) return false;
  if (steps.element() == ElementType::U8)
    return is_binary(steps, BinaryOp::And) && other->integer_at(0) == 15;
  return steps.element() == ElementType::I8 && is_binary(steps, BinaryOp::ShiftRightArithmetic) &&
         other->integer_at(0) == 4;
}

}  // namespace ferrule::optimize
