// Rules for views and reductions. In the form that they reach, the operand of a Broadcast has no
// axis of extent 1, and a view that only adds, drops or moves such axes is a Reshape.
#include "ir/axis_map.hpp"
#include "optimize/folder.hpp"
#include "optimize/queries.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Joining nested concatenations copies their operand lists, so without a bound a chain would be quadratic.
constexpr size_t kMostJoinedPieces = 32;

/// The position of each of `items` in `list`.
Axes positions_in(const Axes& list, const Axes& items) {
  return map_each(items,
                  [&](int item) { return static_cast<int>(std::ranges::find(list, item) - list.begin()); });
}

bool is_empty(Value value) { return contains(value.shape(), 0); }

class StructureRules {
 public:
  StructureRules(Folder& folder, const Node& node)
      : folder_(folder),
        node_(node),
        type_(node.types[0]),
        x_(node.operands.empty() ? Value{} : node.operands[0]) {}

  template <class Other>
  Value operator()(const Other& /*op*/) const {
    return {};
  }

  Value operator()(const Iota& op) const {
    if (type_.shape[op.axis] == 1) return folder_.full(type_, 0);
    if (type_.rank() == 1) return {};
    const Value line = folder_.make(Iota{{type_.element, {type_.shape[op.axis]}}, 0});
    return folder_.broadcast(line, op.type.shape, {op.axis});
  }

  Value operator()(const Broadcast& op) const {
    if (x_.shape() == op.shape) return x_;
    const Axes kept = long_axes(x_.shape());
    if (kept.size() < x_.rank()) {
      return folder_.broadcast(folder_.reshape(x_, long_extents(x_.shape())), op.shape, pick(op.axes, kept));
    }
    if (const auto* inner = x_.as<Broadcast>()) {
      return folder_.broadcast(x_.operand(0), op.shape, pick(op.axes, inner->axes));
    }
    // A constant keeps its Broadcast, which is how a splat is told.
    const bool adds_only_ones = long_axes(op.shape) == op.axes && !splat_of(x_);
    return adds_only_ones ? folder_.reshape(x_, op.shape) : Value{};
  }

  Value operator()(const Reshape& op) const {
    if (x_.shape() == op.shape) return x_;
    if (x_.as<Reshape>()) return folder_.reshape(x_.operand(0), op.shape);
    const auto* inner = x_.as<Broadcast>();
    if (inner == nullptr) return {};
    if (inner->axes.empty()) return folder_.broadcast(x_.operand(0), op.shape);
    if (long_extents(x_.shape()) != long_extents(op.shape)) return {};
    const Axes axes = pick(long_axes(op.shape), positions_in(long_axes(x_.shape()), inner->axes));
    return folder_.broadcast(x_.operand(0), op.shape, axes);
  }

  Value operator()(const Transpose& op) const {
    if (const auto* inner = x_.as<Transpose>()) {
      return folder_.make(Transpose{pick(inner->permutation, op.permutation)}, {x_.operand(0)});
    }
    if (std::ranges::is_sorted(pick(op.permutation, long_axes(type_.shape))))
      return folder_.reshape(x_, type_.shape);
    if (const auto* inner = x_.as<Broadcast>()) {
      return folder_.broadcast(x_.operand(0), type_.shape, positions_in(op.permutation, inner->axes));
    }
    return {};
  }

  Value operator()(const Slice& op) const {
    bool is_whole = op.shape == x_.shape();
    for (int k = 0; k < x_.rank(); ++k)
      is_whole &= op.starts[k] == 0 && (op.strides[k] == 1 || op.shape[k] == 1);
    if (is_whole) return x_;
    if (const auto* inner = x_.as<Slice>()) return slice_of_slice(op, *inner);
    if (const auto* inner = x_.as<Concat>()) return slice_of_concat(op, inner->axis);
    if (const auto* inner = x_.as<Pad>()) return slice_of_pad(op, *inner);
    if (const auto* inner = x_.as<Broadcast>()) {
      const Axes& axes = inner->axes;
      const Slice narrow{pick(op.starts, axes), pick(op.shape, axes), pick(op.strides, axes)};
      return folder_.broadcast(folder_.make(narrow, {x_.operand(0)}), op.shape, axes);
    }
    return {};
  }

  Value operator()(const Pad& op) const {
    const Value fill = node_.operands[1];
    if (is_empty(x_) || (x_.as<Broadcast>() && x_.operand(0) == fill))
      return folder_.broadcast(fill, type_.shape);
    const Shape none(x_.rank(), 0);
    return op.low == none && op.high == none && type_ == x_.type() ? x_ : Value{};
  }

  Value operator()(const Windows& op) const {
    if (!long_axes(op.window).empty()) return {};
    Slice every{Shape(x_.rank(), 0), subrange(type_.shape, 0, x_.rank()), Dims(x_.rank(), 1)};
    for (size_t k = 0; k < op.axes.size(); ++k) every.strides[op.axes[k]] = op.strides[k];
    return folder_.reshape(folder_.make(every, {x_}), type_.shape);
  }

  Value operator()(const Concat& op) const {
    Values pieces;
    for (const Value piece : node_.operands) {
      const bool is_nested = piece.as<Concat>() && *piece.as<Concat>() == op &&
                             node_.operands.size() + piece.node->operands.size() <= kMostJoinedPieces;
      if (!is_empty(piece))
        pieces = joined(std::move(pieces), is_nested ? piece.node->operands : Values{piece});
    }
    if (pieces.size() == 1) return pieces[0];
    if (!pieces.empty() && pieces != node_.operands) return folder_.make(op, pieces);
    const auto is_same_splat = [&](Value piece) {
      return splat_of(piece) && splat_of(piece) == splat_of(x_);
    };
    return std::ranges::all_of(pieces, is_same_splat) ? folder_.broadcast(x_.operand(0), type_.shape)
                                                      : Value{};
  }

  Value operator()(const Reduce& op) const {
    const auto identity = [&] {
      return folder_.broadcast(folder_.make(Constant{identity_of(op.op, type_.element)}), type_.shape);
    };
    if (is_empty(x_)) return identity();
    if (!long_axes(pick(x_.shape(), op.axes)).empty()) return {};
    // Combining with the identity is what turns a sum of one -0 into +0.
    return folder_.binary(op.op, folder_.reshape(x_, type_.shape), identity());
  }

  Value operator()(const Cumulative& op) const { return x_.extent(op.axis) == 1 ? x_ : Value{}; }

  Value operator()(const Dot& op) const {
    Value left = x_;
    Value right = node_.operands[1];
    if (is_empty(left)) return folder_.full(type_, 0);
    if (const Value narrow = before_repeating_rows(op)) return narrow;
    if (!left.as<Transpose>() && !right.as<Transpose>()) return {};
    Dot direct = op;
    Axes order = axis_range(0, static_cast<int>(op.left_batch.size()));
    left = untransposed(left, direct.left_batch, direct.left_contracted, order);
    right = untransposed(right, direct.right_batch, direct.right_contracted, order);
    return folder_.make(Transpose{order}, {folder_.make(direct, {left, right})});
  }

 private:
  /// Rows that are all the same, as the directions of a Jacobian are over a batch, are multiplied once.
  Value before_repeating_rows(Dot op) const {
    const auto* inner = x_.as<Broadcast>();
    if (inner == nullptr) return {};
    const Axes bound = joined(op.left_batch, op.left_contracted);
    const Axes repeated = other_axes(x_.rank(), joined(inner->axes, bound));
    if (repeated.empty()) return {};
    const Axes kept = other_axes(x_.rank(), repeated);
    const Value left =
        folder_.broadcast(x_.operand(0), pick(x_.shape(), kept), positions_in(kept, inner->axes));
    const Axes in_result =
        map_each(repeated, [&](int axis) { return result_axis(node_, 0, axis).value_or(-1); });
    op.left_batch = positions_in(kept, op.left_batch);
    op.left_contracted = positions_in(kept, op.left_contracted);
    return folder_.broadcast(folder_.make(op, {left, node_.operands[1]}), type_.shape,
                             other_axes(type_.rank(), in_result));
  }

  /// Looks through the Transpose of a Dot's operand. Renames its axes, and appends to `order` where its free
  /// axes then stand in the result.
  static Value untransposed(Value x, Axes& batch, Axes& contracted, Axes& order) {
    const auto* transpose = x.as<Transpose>();
    const Axes permutation = transpose ? transpose->permutation : axis_range(0, x.rank());
    const Axes free = pick(permutation, other_axes(x.rank(), joined(batch, contracted)));
    batch = pick(permutation, batch);
    contracted = pick(permutation, contracted);
    const int first = static_cast<int>(order.size());
    for (const int position : positions_in(other_axes(x.rank(), joined(batch, contracted)), free)) {
      order.push_back(first + position);
    }
    return transpose ? x.operand(0) : x;
  }

  Value slice_of_slice(Slice op, const Slice& inner) const {
    for (int k = 0; k < x_.rank(); ++k) {
      op.starts[k] = inner.starts[k] + op.starts[k] * inner.strides[k];
      op.strides[k] = op.shape[k] == 1 ? 1 : (Size(op.strides[k]) * inner.strides[k]).constant();
    }
    return folder_.make(op, {x_.operand(0)});
  }

  static bool stays_within(const Slice& op, int axis, const Size& extent) {
    const auto is_inside = [&](const Size& i) {
      return provably_at_most(0, i) && provably_at_most(i + 1, extent);
    };
    const Size end = op.starts[axis] + op.shape[axis] * op.strides[axis];
    if (op.strides[axis] == 1) return provably_at_most(0, op.starts[axis]) && provably_at_most(end, extent);
    return is_inside(op.starts[axis]) && is_inside(end - op.strides[axis]);
  }

  Value slice_of_concat(Slice op, int axis) const {
    for (const Value piece : x_.node->operands) {
      if (stays_within(op, axis, piece.extent(axis))) return folder_.make(op, {piece});
      op.starts[axis] -= piece.extent(axis);
    }
    return {};
  }

  Value slice_of_pad(Slice op, const Pad& inner) const {
    for (int k = 0; k < x_.rank(); ++k) {
      op.starts[k] -= inner.low[k];
      if (inner.interior[k] != 0 || !stays_within(op, k, x_.operand(0).extent(k))) return {};
    }
    return folder_.make(op, {x_.operand(0)});
  }

  Folder& folder_;
  const Node& node_;
  const Type& type_;
  Value x_;
};

}  // namespace

Value simplify_structure(Folder& folder, const Node& node) {
  return std::visit(StructureRules(folder, node), node.op);
}

}  // namespace ferrule::optimize
