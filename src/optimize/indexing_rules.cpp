// Rules for Gather and Scatter: what is known about the starts leaves the data path.
#include "optimize/folder.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Element `i` is `first + i*step`.
struct Progression {
  Size first;
  Size step;
};

/// Small enough that sums and products of two cannot overflow.
bool is_modest(int64_t value) { return value >= -kMaxSize && value <= kMaxSize; }

std::optional<Progression> constant_progression(const Tensor& values) {
  if (values.count() < 2 || !is_modest(values.integer_at(0)) || !is_modest(values.integer_at(1)))
    return std::nullopt;
  const int64_t first = values.integer_at(0);
  const int64_t step = values.integer_at(1) - first;
  for (int64_t i = 0; i < values.count(); ++i) {
    if (values.integer_at(i) != first + i * step) return std::nullopt;
  }
  return Progression{first, step};
}

/// For a vector of I32 or I64. It holds modulo the type's range, and so exactly wherever it is a valid index.
std::optional<Progression> progression_of(Folder& folder, Value x, int depth = 4) {
  if (x.as<Iota>()) return Progression{0, 1};
  if (const auto* constant = x.as<Constant>()) return constant_progression(constant->value);
  if (x.as<Broadcast>() && x.operand(0).rank() == 0) {
    const auto value = folder.sizes(x.operand(0));
    return value ? std::optional(Progression{value->front(), 0}) : std::nullopt;
  }
  if (!x.as<Binary>() || depth == 0) return std::nullopt;
  const std::optional<Progression> a = progression_of(folder, x.operand(0), depth - 1);
  const std::optional<Progression> b = a ? progression_of(folder, x.operand(1), depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  const BinaryOp op = x.as<Binary>()->op;
  if (op == BinaryOp::Add) return Progression{a->first + b->first, a->step + b->step};
  if (op == BinaryOp::Subtract) return Progression{a->first - b->first, a->step - b->step};
  if (op != BinaryOp::Multiply || b->step != 0) return std::nullopt;
  return Progression{a->first * b->first, a->step * b->first};
}

/// A strided slice is how `x[1::2]` is meant, but not always how it is exported.
Value as_strided_slice(Folder& folder, const Node& node, const Gather& op) {
  const Value x = node.operands[0];
  const Value starts = node.operands[1];
  const int axis = op.axes[0];
  if (starts.rank() != 1 || op.window[axis] != 1 || !is_signed(starts.element()) ||
      bit_width(starts.element()) < 32)
    return {};
  const std::optional<Progression> indices = progression_of(folder, starts);
  if (!indices || !indices->step.is_constant() || indices->step == 0) return {};
  const Size last = indices->first + (starts.extent(0) - 1) * indices->step;
  const bool rises = indices->step.constant() > 0;
  const Size& highest = rises ? last : indices->first;
  const bool fits_type = starts.element() == ElementType::I64 || provably_at_most(x.extent(axis), INT32_MAX);
  if (!fits_type || !provably_at_most(0, rises ? indices->first : last) ||
      !provably_at_most(highest + 1, x.extent(axis)))
    return {};
  Slice slice{Shape(x.rank(), 0), op.window, Dims(x.rank(), 1)};
  slice.starts[axis] = indices->first;
  slice.shape[axis] = starts.extent(0);
  slice.strides[axis] = indices->step.constant();
  return folder.make(Transpose{joined({axis}, other_axes(x.rank(), {axis}))}, {folder.make(slice, {x})});
}

Value as_slice(Folder& folder, const Node& node, const Gather& op) {
  const Value x = node.operands[0];
  Shape starts(x.rank(), 0);
  for (int k = 0; k < op.axes.size(); ++k) {
    const Size last = x.extent(op.axes[k]) - op.window[op.axes[k]];
    if (last == 0) continue;
    const auto start = folder.sizes(node.operands[1 + k]);
    if (!start) return {};
    starts[op.axes[k]] = min(max(start->front(), 0), last);
  }
  return folder.make(Slice{starts, op.window, Dims(x.rank(), 1)}, {x});
}

/// Drops the starts that are as good as 0, as long as one is left to give the batch its shape.
template <class Indexing>
Value without_idle_starts(Folder& folder, const Node& node, Indexing op, const Shape& window, bool clamps) {
  const size_t first = node.operands.size() - op.axes.size();
  std::vector<int> kept = axis_range(0, static_cast<int>(op.axes.size()));
  std::erase_if(kept, [&](int k) {
    const Tensor* start = splat_of(node.operands[first + k]);
    return (start != nullptr && start->integer_at(0) == 0) ||
           (clamps && window[op.axes[k]] == node.operands[0].extent(op.axes[k]));
  });
  if (kept.empty() || kept.size() == op.axes.size()) return {};
  op.axes = pick(op.axes, kept);
  return folder.make(op,
                     joined(subrange(node.operands, 0, first), pick(subrange(node.operands, first), kept)));
}

Value simplify_gather(Folder& folder, const Node& node, const Gather& op) {
  const Value x = node.operands[0];
  const Type& type = node.types[0];
  if (x.as<Broadcast>() && x.operand(0).rank() == 0) return folder.broadcast(x.operand(0), type.shape);
  if (const Value fewer = without_idle_starts(folder, node, op, op.window, true)) return fewer;
  if (element_count(subrange(type.shape, 0, type.rank() - x.rank())) == 1) return as_slice(folder, node, op);
  return op.axes.size() == 1 ? as_strided_slice(folder, node, op) : Value{};
}

Value simplify_scatter(Folder& folder, const Node& node, const Scatter& op) {
  const Value x = node.operands[0];
  const Value updates = node.operands[1];
  const bool clamps = op.out_of_range == OutOfRange::Clamp;
  if (contains(updates.shape(), 0)) return x;
  if (updates.type() == x.type() && clamps)
    return op.combine ? folder.binary(*op.combine, x, updates) : updates;
  return without_idle_starts(folder, node, op, subrange(updates.shape(), updates.rank() - x.rank()), clamps);
}

}  // namespace

Value simplify_indexing(Folder& folder, const Node& node) {
  if (const auto* op = node.as<Gather>()) return simplify_gather(folder, node, *op);
  return node.as<Scatter>() ? simplify_scatter(folder, node, *node.as<Scatter>()) : Value{};
}

}  // namespace ferrule::optimize
