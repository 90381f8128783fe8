#include "optimize/progressions.hpp"

#include "ir/axis_map.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Small enough that sums and products of two cannot overflow.
bool is_modest(int64_t value) { return value >= -kMaxSize && value <= kMaxSize; }

std::optional<Progression> of_constant(const Tensor& values) {
  if (values.count() < 2 || !is_modest(values.integer_at(0)) || !is_modest(values.integer_at(1)))
    return std::nullopt;
  const int64_t first = values.integer_at(0);
  const int64_t step = values.integer_at(1) - first;
  for (int64_t i = 0; i < values.count(); ++i) {
    if (values.integer_at(i) != first + i * step) return std::nullopt;
  }
  return Progression{0, first, step};
}

/// Of an array with one long axis at most.
std::optional<Progression> of_line(Folder& folder, Value x, int depth) {
  if (x.as<Reshape>() && long_axes(x.operand(0).shape()).size() <= 1) x = x.operand(0);
  if (const auto* op = x.as<Iota>()) return Progression{0, 0, x.extent(op->axis) == 1 ? 0 : 1};
  if (const auto* constant = x.as<Constant>()) return of_constant(constant->value);
  if (x.as<Broadcast>() && x.operand(0).rank() == 0) {
    const auto value = folder.sizes(x.operand(0));
    return value ? std::optional(Progression{0, value->front(), 0}) : std::nullopt;
  }
  if (!x.as<Binary>() || depth == 0) return std::nullopt;
  const std::optional<Progression> a = of_line(folder, x.operand(0), depth - 1);
  const std::optional<Progression> b = a ? of_line(folder, x.operand(1), depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  const BinaryOp op = x.as<Binary>()->op;
  if (op == BinaryOp::Add) return Progression{0, a->first + b->first, a->step + b->step};
  if (op == BinaryOp::Subtract) return Progression{0, a->first - b->first, a->step - b->step};
  if (op != BinaryOp::Multiply || b->step != 0) return std::nullopt;
  return Progression{0, a->first * b->first, a->step * b->first};
}

}  // namespace

std::optional<Progression> progression_of(Folder& folder, Value x) {
  constexpr int kDeepest = 4;
  if (x.element() != ElementType::I32 && x.element() != ElementType::I64) return std::nullopt;
  Axes varying = axis_range(0, x.rank());
  std::erase_if(varying, [&](int axis) { return is_uniform_along(x, axis); });
  if (varying.size() != 1 || contains(x.shape(), 0)) return std::nullopt;
  if (x.as<Broadcast>()) x = x.operand(0);
  for (int axis = x.rank() - 1; axis >= 0 && x.as<Constant>(); --axis) {
    if (is_uniform_along(x, axis)) x = first_along(folder, x, axis);
  }
  std::optional<Progression> line = of_line(folder, x, kDeepest);
  if (line) line->axis = varying[0];
  return line;
}

std::optional<int> counted_axis(Value x) {
  if (const auto* op = x.as<Iota>()) {
    const int bits = std::min(bit_width(x.element()) - (is_signed(x.element()) ? 1 : 0), 62);
    return provably_at_most(x.extent(op->axis), int64_t{1} << bits) ? std::optional(op->axis) : std::nullopt;
  }
  if (const auto* op = x.as<Constant>()) {
    const Axes axes = long_axes(x.shape());
    for (int64_t i = 0; i < op->value.count(); ++i) {
      if (op->value.integer_at(i) != i) return std::nullopt;
    }
    return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
  }
  const std::optional<int> axis =
      x.as<Broadcast>() || x.as<Reshape>() ? counted_axis(x.operand(0)) : std::nullopt;
  return axis ? result_axis(*x.node, 0, *axis) : std::nullopt;
}

bool is_uniform_along(Value x, int axis) {
  if (x.extent(axis) == 1) return true;
  if (const auto* op = x.as<Broadcast>()) {
    const auto own = std::ranges::find(op->axes, axis);
    return own == op->axes.end() || is_uniform_along(x.operand(0), static_cast<int>(own - op->axes.begin()));
  }
  const auto* op = x.as<Constant>();
  if (op == nullptr || !is_integer(x.element())) return false;
  const int64_t stride = element_count(subrange(x.shape(), axis + 1)).constant();
  const int64_t extent = x.extent(axis).constant();
  for (int64_t i = 0; i < op->value.count(); ++i) {
    if (i / stride % extent > 0 && op->value.integer_at(i) != op->value.integer_at(i - stride)) return false;
  }
  return true;
}

Value first_along(Folder& folder, Value x, int axis) {
  const Axes others = other_axes(x.rank(), {axis});
  const Shape shape = pick(x.shape(), others);
  if (const auto* op = x.as<Broadcast>(); op && !contains(op->axes, axis))
    return folder.broadcast(x.operand(0), shape,
                            map_each(op->axes, [&](int k) { return k > axis ? k - 1 : k; }));
  Slice first{Shape(x.rank(), 0), x.shape(), Dims(x.rank(), 1)};
  first.shape[axis] = 1;
  return folder.reshape(folder.make(first, {x}), shape);
}

}  // namespace ferrule::optimize
