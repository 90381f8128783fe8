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

class Splitter : public Rewriter {
  Values rewrite(const Node& node, const Values& operands) override {
    Value split;
    if (node.as<Reduce>() && !is_half(node.types[0].element))
      split = reduction(*node.as<Reduce>(), operands[0], node.types[0].shape);
    if (node.as<Dot>() && !is_half(node.types[0].element))
      split = product(*node.as<Dot>(), operands, node.types[0].shape);
    return split ? Values{split} : copy(node, operands);
  }

  Value reduction(const Reduce& op, Value x, const Shape& totals) {
    if (op.axes.empty() || !provably_at_most(element_count(totals), kFewReductions) ||
        provably_at_most(element_count(pick(x.shape(), op.axes)), kLongReduction))
      return {};
    const int axis = op.axes[longest(x, op.axes)];
    const int64_t pieces = std::min(kMostPieces, x.extent(axis).bounds().high);
    Shape high(x.rank());
    high[axis] = ceil_div(x.extent(axis), pieces) * pieces - x.extent(axis);
    const Value padded = pad(x, constant(graph(), identity_of(op.op, x.element())), Shape(x.rank()), high);
    const Axes terms = moved_past(op.axes, axis);
    const Value parts = reduce(op.op, in_pieces(padded, axis, pieces), terms);
    return reduce(
        op.op, parts,
        {axis - static_cast<int>(std::ranges::count_if(terms, [&](int each) { return each < axis; }))});
  }

  /// Padding an operand would copy it, so the pieces must come out even.
  static Value product(const Dot& op, const Values& operands, const Shape& totals) {
    if (op.left_contracted.empty() || !is_static(totals) || !is_static(operands[0].shape())) return {};
    const int64_t terms = element_count(pick(operands[0].shape(), op.left_contracted)).constant();
    const int position = longest(operands[0], op.left_contracted);
    const int left = op.left_contracted[position];
    const int right = op.right_contracted[position];
    int64_t pieces = std::min({kMostPieces, terms / kShortestPiece,
                               2 * kFewProducts / std::max<int64_t>(element_count(totals).constant(), 1)});
    while (pieces > 1 && operands[0].extent(left).constant() % pieces != 0) --pieces;
    if (terms < kLongProduct || pieces <= 1) return {};
    const Dot form{moved_past(op.left_contracted, left), moved_past(op.right_contracted, right),
                   joined({left}, moved_past(op.left_batch, left)),
                   joined({right}, moved_past(op.right_batch, right))};
    return sum(dot(in_pieces(operands[0], left, pieces), in_pieces(operands[1], right, pieces), form), {0});
  }
};

}  // namespace

Function split_long_sums(const Function& function) { return Splitter().run(function); }

}  // namespace ferrule::optimize
