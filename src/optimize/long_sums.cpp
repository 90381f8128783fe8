// Only the threads of one block can add up their totals, so a sum that needs several blocks takes two
// launches.
#include "ir/builder.hpp"
#include "ir/rewriter.hpp"
#include "optimize/gpu_forms.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;

/// Shorter sums take one block less time than a launch.
constexpr int64_t kLongReduction = 1 << 16;
constexpr int64_t kLongProduct = 1 << 12;
/// More totals keep the GPU busy by themselves.
constexpr int64_t kFewReductions = 512;
constexpr int64_t kFewProducts = 1 << 18;
/// About one for each of a large GPU's multiprocessors.
constexpr int64_t kMostPieces = 128;
constexpr int64_t kShortestPiece = 256;

/// The position among `axes` of the one with the highest bound.
int longest(Value x, const Axes& axes) {
  return static_cast<int>(
      std::ranges::max_element(axes, {}, [&](int axis) { return x.extent(axis).bounds().high; }) -
      axes.begin());
}

/// With the pieces along `axis`, and their elements along the next.
Value in_pieces(Value x, int axis, int64_t pieces) {
  Shape shape = x.shape();
  shape[axis] = ceil_div(shape[axis], pieces);
  shape.insert(shape.begin() + axis, pieces);
  return reshape(x, shape);
}

Axes moved_past(const Axes& axes, int axis) {
  return map_each(axes, [&](int each) { return each >= axis ? each + 1 : each; });
}

/// A half's sum is rounded only at its end.
Value widened(Value x) { return is_half(x.element()) ? convert(x, ElementType::F32) : x; }

class Splitter : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    Value split;
    if (const auto* op = node.as<Reduce>()) split = reduction(*op, operands[0], node.types[0].shape);
    if (const auto* op = node.as<Cumulative>()) split = running_totals(*op, operands[0]);
    if (const auto* op = node.as<Dot>()) split = product(*op, operands, node.types[0].shape);
    return split ? Values{convert(split, node.types[0].element)} : copy(node, operands);
  }

  /// Along `axis`, with more of the identity so that `pieces` come out even.
  Value filled_up(Value x, BinaryOp op, int axis, int64_t pieces) {
    Shape high(x.rank());
    high[axis] = ceil_div(x.extent(axis), pieces) * pieces - x.extent(axis);
    return pad(x, constant(graph(), identity_of(op, x.element())), Shape(x.rank()), high);
  }

  /// Each piece runs by itself, and then gains the total of those before it.
  Value running_totals(const Cumulative& op, Value x) {
    const int axis = op.axis;
    if (!provably_at_most(element_count(pick(x.shape(), other_axes(x.rank(), {axis}))), kMostPieces / 2) ||
        x.extent(axis).bounds().low <= kLongReduction)
      return {};
    const Value pieces = in_pieces(filled_up(widened(x), op.op, axis, kMostPieces), axis, kMostPieces);
    const Value totals = cumulative(op.op, reduce(op.op, pieces, {axis + 1}), axis, op.reverse);
    Shape low(x.rank());
    Shape high(x.rank());
    (op.reverse ? high : low)[axis] = 1;
    const Value before = pad(slice_axis(totals, axis, op.reverse ? 1 : 0, kMostPieces - 1),
                             constant(graph(), identity_of(op.op, totals.element())), low, high);
    const Value all = binary(op.op, broadcast(before, pieces.shape(), other_axes(pieces.rank(), {axis + 1})),
                             cumulative(op.op, pieces, axis + 1, op.reverse));
    Shape joined_up = x.shape();
    joined_up[axis] = pieces.extent(axis + 1) * kMostPieces;
    return slice_axis(reshape(all, joined_up), axis, 0, x.extent(axis));
  }

  Value reduction(const Reduce& op, Value x, const Shape& totals) {
    if (op.axes.empty() || !provably_at_most(element_count(totals), kFewReductions) ||
        provably_at_most(element_count(pick(x.shape(), op.axes)), kLongReduction))
      return {};
    const int axis = op.axes[longest(x, op.axes)];
    const int64_t pieces = std::min(kMostPieces, x.extent(axis).bounds().high);
    const Value padded = filled_up(widened(x), op.op, axis, pieces);
    const Axes terms = moved_past(op.axes, axis);
    const Value parts = reduce(op.op, in_pieces(padded, axis, pieces), terms);
    return reduce(
        op.op, parts,
        {axis - static_cast<int>(std::ranges::count_if(terms, [&](int each) { return each < axis; }))});
  }

  /// Padding an operand would copy it, so the terms that even pieces leave over are a product of their own.
  static Value product(const Dot& op, const Values& operands, const Shape& totals) {
    if (op.left_contracted.empty() || !is_static(totals)) return {};
    const int64_t terms = element_count(pick(operands[0].shape(), op.left_contracted)).bounds().high;
    const int position = longest(operands[0], op.left_contracted);
    const int left = op.left_contracted[position];
    const int right = op.right_contracted[position];
    const Size length = operands[0].extent(left);
    const int64_t most =
        std::min({kMostPieces, terms / kShortestPiece, length.bounds().high,
                  2 * kFewProducts / std::max<int64_t>(element_count(totals).constant(), 1)});
    if (terms < kLongProduct || most <= 1) return {};
    int64_t pieces = most;
    for (int64_t count = most / 2 + 1; length.is_constant() && count <= most; ++count) {
      if (length.constant() % count == 0) pieces = count;
    }
    const Size even = floor_div(length, pieces) * pieces;
    const auto part = [&](int side, const Size& start, const Size& count) {
      return slice_axis(operands[side], side == 0 ? left : right, start, count);
    };
    const Dot form{moved_past(op.left_contracted, left), moved_past(op.right_contracted, right),
                   joined({left}, moved_past(op.left_batch, left)),
                   joined({right}, moved_past(op.right_batch, right)), op.accumulator};
    const Value total =
        sum(dot(in_pieces(part(0, 0, even), left, pieces), in_pieces(part(1, 0, even), right, pieces), form),
            {0});
    return even == length ? total
                          : total + dot(part(0, even, length - even), part(1, even, length - even), op);
  }
};

}  // namespace

Function split_long_sums(const Function& function) { return Splitter().run(function); }

}  // namespace ferrule::optimize
