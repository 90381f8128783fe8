// Where the scales change along a sum, it is a loop over blocks: each turn adds one block's integer sums,
// scaled, to the results. Nothing larger than those is stored.
#include "library/indexing.hpp"
#include "library/quantization.hpp"
#include "optimize/narrow_forms.hpp"
#include "optimize/widened_weights.hpp"
#include "support/utility.hpp"

namespace ferrule::optimize {
namespace {

using namespace ir;
using enum ElementType;

/// The terms that one instruction takes. A byte holds a term from each of two such groups.
constexpr int64_t kGroup = 4;
/// With fewer terms, scaling the sums would take longer than making them.
constexpr int64_t kShortestBlock = 16;
/// With more, a sum might not be exact in F32.
constexpr int64_t kLongestBlock = 4096;

/// An operand, with its terms last.
struct Side {
  Value steps;
  Runs zero;
  Runs scale;

  int last() const { return steps.rank() - 1; }
};

std::optional<Side> side_of(const Scaled& x, int summed) {
  if (std::ranges::any_of(x.views, [](const Node* view) { return view->as<Pad>() || view->as<Windows>(); }))
    return std::nullopt;
  Views views = x.views;
  const Value plain = apply_views(views, x.steps);
  const Value steps = move_axis(plain, summed, plain.rank() - 1);
  if (steps != plain) views.push_back(steps.node);
  const std::optional<Runs> zero = apply_views(views, whole_zero(x));
  const std::optional<Runs> scale = apply_views(views, x.scale);
  return zero && scale ? std::optional(Side{steps, *zero, *scale}) : std::nullopt;
}

/// With the blocks first, and each other axis in full or of extent 1. None if it changes within a block.
Value by_blocks(const Runs& runs, const Size& block) {
  const int last = runs.values.rank() - 1;
  if (runs.varies_along({last}) && runs.lengths[last] != block) return {};
  for (int k = 0; k < last; ++k) {
    if (runs.varies_along({k}) && runs.lengths[k] != 1) return {};
  }
  const Value own = runs.values.as<Convert>() ? runs.values.operand(0) : runs.values;
  return convert(move_axis(own, last, 0), runs.values.element());
}

/// From [columns, terms], to bytes of [blocks, tiles of columns, pairs of groups, columns, terms of a group].
/// A signed number has 8 added.
Value packed_weights(Value nibbles, const Size& block) {
  if (is_signed(nibbles.element())) nibbles = bitcast(nibbles, U8) ^ 8;
  const int64_t columns = nibbles.extent(0).constant();
  const Value split =
      reshape(nibbles, {columns / tile_width(columns), tile_width(columns),
                        floor_div(nibbles.extent(1), block), floor_div(block, 2 * kGroup), 2, kGroup});
  return squeeze(library::pack_nibbles(transpose(split, {2, 0, 3, 1, 5, 4})), {5});
}

/// One block of those as [columns, terms], from 0 to 15.
Value unpacked_block(Value bytes) {
  const Shape shape{bytes.extent(0), bytes.extent(1), 2, bytes.extent(2), kGroup};
  const Value twice = broadcast(bytes, shape, {0, 1, 3, 4});
  const Value halves = (twice >> iota(bytes.graph(), twice.type(), 2) * 4) & 15;
  return reshape(transpose(halves, {0, 3, 1, 2, 4}), {shape[0] * shape[3], shape[1] * 2 * kGroup});
}

}  // namespace

Value nibbles_in_groups(Value steps, const Axes& summed) {
  if (!has_nibbles(steps) || !sources_of(steps) || summed.empty() || steps.rank() != summed.size() + 1 ||
      floor_mod(steps.extent(summed.back()), 2 * kGroup) != 0)
    return {};
  const Axes order = joined(other_axes(steps.rank(), summed), summed);
  const Value ordered = transpose(steps, order);
  const Size terms = element_count(pick(steps.shape(), summed));
  const Value bytes = packed_weights(reshape(ordered, {ordered.extent(0), terms}), terms);
  return transpose(reshape(unpacked_block(squeeze(bytes, {0})), ordered.shape()), inverse_permutation(order));
}

Value as_block_products(const Product& product, const Scaled& left, const Scaled& right) {
  const Dot& form = product.form;
  const ElementType type = product.left.element();
  if (!form.left_batch.empty() || form.left_contracted.size() != 1 || product.right.rank() != 2 ||
      type == F64 || !has_nibbles(right.steps) || !sources_of(product.right))
    return {};
  const std::optional<Side> a = side_of(left, form.left_contracted[0]);
  const std::optional<Side> b = side_of(right, form.right_contracted[0]);
  if (!a || !b || !b->scale.varies_along({1})) return {};
  const int64_t block = b->scale.lengths[1].constant();
  const int64_t length = b->steps.extent(1).constant();
  if (block < kShortestBlock || block > kLongestBlock || block % (2 * kGroup) != 0 || length % block != 0)
    return {};
  const Value left_zero = by_blocks(a->zero, block);
  const Value left_scale = by_blocks(a->scale, block);
  const Value right_zero = by_blocks(b->zero, block);
  const Value right_scale = by_blocks(b->scale, block);
  if (!left_zero || !left_scale || !right_zero || !right_scale) return {};
  // One zero point and scale for a whole row come out of the sum together.
  const Value offset = left_zero - (a->steps.element() == U8 ? 128 : 0);
  if (!is_zero(offset) && (offset.extent(0) != 1 || left_scale.extent(0) != 1)) return {};

  const int last = a->last();
  const Value signed_rows = a->steps.element() == U8 ? bitcast(a->steps ^ 128, I8) : a->steps;
  const Value rows =
      move_axis(library::regroup(signed_rows, last, last + 1, {length / block, block}), last, 0);
  const Value row_sums = sum(convert(rows, I32), {last + 1});
  const bool is_centred = is_signed(b->steps.element());
  const Value weights = packed_weights(b->steps, block);
  const Value zeros = repacked(right_zero, 0);

  Graph& graph = rows.graph();
  const Shape shape = joined(subrange(a->steps.shape(), 0, last), {b->steps.extent(0)});
  const auto of_rows = [&](Value x) { return broadcast(x, shape, axis_range(0, last)); };
  const auto of_columns = [&](Value x) { return broadcast(x, shape, {last}); };
  Value total =
      repeat(graph, length / block, {full(graph, {F32, shape}, 0)}, [&](Value index, const Values& so_far) {
        const auto now = [&](Value x) { return x.extent(0) == 1 ? squeeze(x, {0}) : take(x, 0, index); };
        const Value sums = dot(now(rows), unpacked_block(now(weights)), {{last}, {1}, {}, {}, I32}) -
                           of_rows(now(row_sums)) * of_columns(now(zeros) + (is_centred ? 8 : 0));
        const Value scale =
            of_rows(convert(now(left_scale), F32)) * of_columns(convert(now(right_scale), F32));
        return Values{so_far[0] + convert(sums, F32) * scale};
      })[0];
  if (!is_zero(offset)) {
    const Value column_sums = sum(convert(product.right, F32), form.right_contracted);
    total = total - of_rows(convert(squeeze(offset, {0}), F32)) *
                        of_rows(convert(squeeze(left_scale, {0}), F32)) * of_columns(column_sums);
  }
  return convert(total, type);
}

}  // namespace ferrule::optimize
