#include "plan/indices.hpp"

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::plan {

using namespace ir;

namespace {

void place_at(Index& index, const Axes& axes, const Index& values) {
  for (int k = 0; k < axes.size(); ++k) index[axes[k]] = values[k];
}

/// Axes that a reshape keeps need no division, so it is taken apart into the smallest groups that match.
Index reshaped_index(const Index& index, const Shape& shape, const Shape& operand) {
  Index result;
  size_t begin = 0;
  Size count = 1;
  for (size_t end = 1; end < shape.size(); ++end) {
    count *= shape[end - 1];
    for (size_t next = result.size() + 1; next < operand.size(); ++next) {
      const Shape group = subrange(operand, result.size(), next);
      if (element_count(group) != count) continue;
      const Size position = flatten(subrange(index, begin, end), subrange(shape, begin, end));
      result = joined(std::move(result), unflatten(position, group));
      begin = end;
      count = 1;
      break;
    }
  }
  const Size position = flatten(subrange(index, begin), subrange(shape, begin));
  return joined(result, unflatten(position, subrange(operand, result.size())));
}

std::vector<Piece> pieces_of(const Node& node, const Pad& op, const Index& index) {
  Piece inside{node.operands[0], index};
  for (int k = 0; k < index.size(); ++k) {
    const Size shifted = index[k] - op.low[k];
    const Size& own = inside.index[k] = floor_div(shifted, op.interior[k] + 1);
    if (!provably_at_most(op.low[k], 0)) inside.margins.push_back(shifted);
    if (!provably_at_most(op.high[k], 0)) inside.margins.push_back(inside.value.extent(k) - 1 - own);
    if (op.interior[k] > 0) inside.margins.push_back(own * (op.interior[k] + 1) - shifted);
  }
  return {{node.operands[1]}, inside};
}

std::vector<Piece> pieces_of(const Node& node, const Concat& op, Index index) {
  std::vector<Piece> pieces;
  for (int i = 0; i < node.operands.size(); ++i) {
    const Size& extent = node.operands[i].extent(op.axis);
    Piece& piece = pieces.emplace_back(Piece{node.operands[i], index});
    if (i > 0) piece.margins.push_back(index[op.axis]);
    if (i + 1 < node.operands.size()) piece.margins.push_back(extent - 1 - index[op.axis]);
    index[op.axis] -= extent;
  }
  return pieces;
}

}  // namespace

Element::Element(Value its_value, Index its_index) : value(its_value), index(std::move(its_index)) {
  FERRULE_CHECK(index.size() == value.rank());
  for (int k = 0; k < index.size(); ++k) {
    if (value.extent(k) == 1) index[k] = 0;
  }
}

size_t Element::hash() const {
  size_t seed = std::hash<Value>()(value);
  for (const Size& size : index) seed = hash_combine(seed, size.hash());
  return seed;
}

bool is_plain_view(const Node& node) {
  return node.as<Broadcast>() || node.as<Reshape>() || node.as<Transpose>() || node.as<Slice>() ||
         node.as<Windows>();
}

Index viewed_index(const Node& view, const Index& index) {
  if (const auto* op = view.as<Broadcast>()) return pick(index, op->axes);
  if (const auto* op = view.as<Reshape>()) return reshaped_index(index, op->shape, view.operands[0].shape());
  if (const auto* op = view.as<Transpose>()) return pick(index, inverse_permutation(op->permutation));
  if (const auto* op = view.as<Slice>()) {
    Index moved = op->starts;
    for (int k = 0; k < moved.size(); ++k) moved[k] += index[k] * op->strides[k];
    return moved;
  }
  const Windows& op = std::get<Windows>(view.op);
  const int rank = view.operands[0].rank();
  Index moved = subrange(index, 0, rank);
  for (int k = 0; k < op.axes.size(); ++k)
    moved[op.axes[k]] = index[op.axes[k]] * op.strides[k] + index[rank + k] * op.dilations[k];
  return moved;
}

Index index_after(const Nodes& views, Index index) {
  for (const Node* view : views) {
    const auto* op = view->as<Transpose>();
    index = op ? pick(index, op->permutation)
               : reshaped_index(index, view->operands[0].shape(), view->types[0].shape);
  }
  return index;
}

std::vector<Piece> pieces_at(const Node& node, const Index& index) {
  std::vector<Piece> pieces = node.as<Pad>() ? pieces_of(node, *node.as<Pad>(), index)
                                             : pieces_of(node, std::get<Concat>(node.op), index);
  std::erase_if(pieces, [](const Piece& piece) {
    return is_empty(piece.value.shape()) || std::ranges::any_of(piece.margins, [](const Size& margin) {
             return provably_at_most(margin, -1);
           });
  });
  return pieces;
}

Index term_index(const Node& node, int operand, const Index& element, const Index& term) {
  const int rank = node.operands[operand].rank();
  Index index(rank);
  if (const auto* op = node.as<Dot>()) {
    const Axes& batch = operand == 0 ? op->left_batch : op->right_batch;
    const Axes& contracted = operand == 0 ? op->left_contracted : op->right_contracted;
    const Axes free = other_axes(rank, joined(batch, contracted));
    place_at(index, batch, element);
    place_at(index, contracted, term);
    place_at(index, free, subrange(element, operand == 0 ? batch.size() : element.size() - free.size()));
    return index;
  }
  const Axes& axes = node.as<Reduce>() ? node.as<Reduce>()->axes : node.as<Fold>()->axes;
  place_at(index, axes, term);
  place_at(index, other_axes(rank, axes), element);
  return index;
}

std::vector<Index> terms_of(const Node& node) {
  const Shape extents = reduced_extents(node);
  std::vector<Index> all;
  for (int64_t i = 0; i < element_count(extents).constant(); ++i) all.push_back(unflatten(i, extents));
  return all;
}

std::optional<Size> as_size(const Leaves& leaves, Value value, int depth) {
  if (const auto size = leaves.sizes.find(value); size != leaves.sizes.end()) return size->second;
  if (value.rank() > 0 || depth == 0 ||
      (value.element() != ElementType::I32 && value.element() != ElementType::I64))
    return std::nullopt;
  std::optional<Size> size;
  const auto* op = value.as<Binary>();
  if (value.as<Constant>()) size = value.as<Constant>()->value.integer_at(0);
  if (value.as<SizeValue>()) size = value.as<SizeValue>()->size;
  if (value.as<Convert>()) size = as_size(leaves, value.operand(0), depth - 1);
  if (op && (op->op == BinaryOp::Add || op->op == BinaryOp::Subtract)) {
    const std::optional<Size> a = as_size(leaves, value.operand(0), depth - 1);
    const std::optional<Size> b = a ? as_size(leaves, value.operand(1), depth - 1) : std::nullopt;
    if (a && b) size = op->op == BinaryOp::Add ? *a + *b : *a - *b;
  }
  return size && size->bounds().low >= INT32_MIN && size->bounds().high <= INT32_MAX ? size : std::nullopt;
}

Start trace_start(const Leaves& leaves, Value start, const Index& index, const Size& highest,
                  bool is_guarded) {
  Start result{std::nullopt, index};
  for (; start.as<Broadcast>() || start.as<Reshape>(); start = start.operand(0))
    result.index = viewed_index(*start.node, result.index);
  const Index own = Element(start, result.index).index;
  // Counters, such as the batch index of a batched gather, stay symbolic: the access remains contiguous.
  if (const auto* op = start.as<Iota>(); op && byte_width(start.element()) >= 4 && !is_guarded &&
                                         provably_at_most(start.extent(op->axis) - 1, highest)) {
    result.known = own[op->axis];
    return result;
  }
  std::optional<Size> size = as_size(leaves, start);
  if (const auto* op = start.as<Constant>(); op && start.element() != ElementType::U64) {
    const Size position = flatten(own, start.shape());
    if (position.is_constant() && position.constant() >= 0 && position.constant() < op->value.count())
      size = op->value.integer_at(position.constant());
  }
  if (size && provably_at_most(0, *size) && provably_at_most(*size, highest)) result.known = size;
  return result;
}

}  // namespace ferrule::plan
