// The transposes of products and of windows, which together make those of convolutions.
#include "derive/transposer.hpp"
#include "ir/shape_rules.hpp"
#include "support/utility.hpp"

namespace ferrule::derive {
namespace {

using namespace ir;

/// A window of up to this many elements is summed as that many shifted copies, which fuse into one loop.
constexpr int64_t kMostShifts = 16;

/// `x` with gaps of `stride - 1` along `axis`, placed at `start` in an axis of `extent`.
Value placed(Value x, int axis, const Size& start, int64_t stride, const Size& extent) {
  Shape low(x.rank(), 0);
  Shape high = low;
  Dims interior(x.rank(), 0);
  low[axis] = start;
  interior[axis] = stride - 1;
  high[axis] = extent - padded_extent(x.extent(axis), start, 0, stride - 1);
  return pad(x, scalar(x.graph(), x.element(), 0), low, high, interior);
}

/// Adds up the windows along `axis`, whose elements run along the last axis of `x`.
Value overlapped(Value x, int axis, int64_t stride, int64_t dilation, const Size& extent) {
  const int last = x.rank() - 1;
  const Size window = x.extent(last);
  Shape shape = subrange(x.shape(), 0, last);
  if (dilation == 1 && provably_at_most(window, stride)) {
    shape[axis] *= stride;
    return placed(reshape(move_axis(placed(x, last, 0, 1, stride), last, axis + 1), shape), axis, 0, 1,
                  extent);
  }
  shape[axis] = extent;
  if (window.is_constant() && window != 0 && window.constant() <= kMostShifts) {
    Value total;
    for (int64_t offset = 0; offset < window.constant(); ++offset) {
      const Value layer = squeeze(slice_axis(x, last, offset, 1), {last});
      total = plus(total, cast(placed(layer, axis, offset * dilation, stride, extent), shape));
    }
    return total;
  }
  const Value zeros = full(x.graph(), {x.element(), shape}, 0);
  if (contains(x.shape(), 0)) return zeros;
  const Type positions{ElementType::I64, {x.extent(axis), window}};
  const Value first = iota(x.graph(), positions, 0) * static_cast<double>(stride);
  const Value starts = first + iota(x.graph(), positions, 1) * static_cast<double>(dilation);
  const Value updates = expand_axes(transpose(x, joined({axis, last}, other_axes(last, {axis}))), {2 + axis});
  return scatter(zeros, {axis}, {starts}, updates, BinaryOp::Add, OutOfRange::Clamp);
}

/// The roles of the axes of one operand of a Dot.
struct Side {
  Axes batch;
  Axes contracted;
  Axes free;
  Axes in_result;  ///< Where the free axes stand in the result.
};

Side side_of(const Node& node, int position) {
  const Dot& op = *node.as<Dot>();
  Side side{position == 0 ? op.left_batch : op.right_batch,
            position == 0 ? op.left_contracted : op.right_contracted};
  side.free = other_axes(node.operands[position].rank(), joined(side.batch, side.contracted));
  const int count = static_cast<int>(side.free.size());
  const int first = position == 0 ? static_cast<int>(side.batch.size()) : node.types[0].rank() - count;
  side.in_result = axis_range(first, first + count);
  return side;
}

/// True for the image of a convolution with no strides. With strides, most terms of the convolution that
/// transposes it would be zeros.
bool is_plain_convolution(Value x, const Side& own) {
  const auto* op = x.as<Windows>();
  if (op == nullptr || !is_static(op->window) || contains(op->window, 0)) return false;
  for (int k = 0; k < op->axes.size(); ++k) {
    if (op->strides[k] != 1 || !contains(own.free, op->axes[k]) ||
        !contains(own.contracted, x.operand(0).rank() + k))
      return false;
  }
  return true;
}

/// The flags of a Dot's result as those of one operand: an element reaches what any of its terms does.
Reach operand_reach(const Node& node, int position, const Reach& of_result) {
  // Flags would cost a convolution as much again, since they too would have to slide.
  if (node.operands[0].as<Windows>() || node.operands[1].as<Windows>()) return of_result.all_or_nothing();
  const Side own = side_of(node, position);
  return of_result.moved([&](Value flags) {
    return broadcast(any_along(flags, side_of(node, 1 - position).in_result), node.operands[position].shape(),
                     joined(own.batch, own.free));
  });
}

/// The operand at `position`, or for a convolution what it views, and its cotangent.
std::pair<Value, Value> transposed_product(const Node& node, int position, Value other, Value cotangent) {
  Value target = node.operands[position];
  const Side own = side_of(node, position);
  const Side rest = side_of(node, 1 - position);
  Dot product{rest.in_result, rest.free, axis_range(0, static_cast<int>(own.batch.size())), rest.batch};
  if (target.node->parent == node.parent && is_plain_convolution(target, own)) {
    // The transpose is a convolution too, of the padded cotangent with the kernel read backwards.
    const Windows& op = *target.as<Windows>();
    target = target.operand(0);
    Axes sliding;
    Axes taps;
    for (int k = 0; k < op.axes.size(); ++k) {
      sliding.push_back(own.in_result[position_in(own.free, op.axes[k])]);
      taps.push_back(rest.contracted[position_in(own.contracted, target.rank() + k)]);
      const Size reach = (op.window[k] - 1) * op.dilations[k];
      cotangent = placed(cotangent, sliding[k], reach, 1, target.extent(op.axes[k]) + reach);
    }
    const int rank = cotangent.rank();
    cotangent = windows(cotangent, sliding, op.window, op.strides, op.dilations);
    other = reverse(other, taps);
    product.left_contracted = joined(axis_range(rank, cotangent.rank()), product.left_contracted);
    product.right_contracted = joined(taps, product.right_contracted);
  }
  const Axes summed =
      map_each(other_axes(other.rank(), joined(product.right_batch, product.right_contracted)),
               [&](int axis) { return own.contracted[position_in(rest.contracted, axis)]; });
  // The side whose axes come last in the target goes on the right, where it gives the vector axis.
  if (position == 0 || own.free.empty() || contains(summed, target.rank() - 1)) {
    const Axes found = joined(joined(own.batch, own.free), summed);
    return {target, transpose(dot(cotangent, other, product), inverse_permutation(found))};
  }
  const Dot swapped{product.right_contracted, product.left_contracted, product.right_batch,
                    product.left_batch};
  const Axes found = joined(joined(own.batch, summed), own.free);
  return {target, transpose(dot(other, cotangent, swapped), inverse_permutation(found))};
}

}  // namespace

Cotangent transposed_windows(const Node& node, const Cotangent& cotangent) {
  const Windows& op = *node.as<Windows>();
  const Move added_up = [&](Value x) {
    for (size_t k = op.axes.size(); k-- > 0;)
      x = overlapped(x, op.axes[k], op.strides[k], op.dilations[k], node.operands[0].extent(op.axes[k]));
    return x;
  };
  const bool has_gaps = std::ranges::any_of(axis_range(0, static_cast<int>(op.axes.size())), [&](int k) {
    return op.strides[k] > 1 && (op.dilations[k] > 1 || !provably_at_most(op.strides[k], op.window[k]));
  });
  return has_gaps ? cotangent.placed(added_up) : cotangent.moved(added_up);
}

void transpose_product(const Node& node, int position, Value other, const Cotangent& cotangent,
                       Cotangents& sums) {
  // A factor that reaches nothing is dropped before the product; or the whole product, if that is smaller.
  Reach factors;
  if (cotangent.form() != Reach::Form::Everywhere && !is_known_finite(other))
    factors = operand_reach(node, 1 - position, cotangent.reach);
  const auto count = [](Value x) { return estimate(element_count(x.shape())); };
  const bool cuts_result = factors.form() == Reach::Form::AllOrNothing &&
                           (other.as<Windows>() || count(node.operands[position]) < count(other));
  const auto [target, value] =
      transposed_product(node, position, cuts_result ? other : factors.cut(other), cotangent.value);
  sums.add(target,
           {cuts_result ? factors.cut(value) : value, operand_reach(node, position, cotangent.reach)});
}

}  // namespace ferrule::derive
