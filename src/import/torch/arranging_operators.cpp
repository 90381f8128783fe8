// Operators that join, repeat, shift and pad.
#include "import/torch/operators.hpp"
#include "library/einsum.hpp"
#include "library/indexing.hpp"
#include "library/matrices.hpp"
#include "library/padding.hpp"

namespace ferrule::import::torch {
namespace {

using namespace ir;

/// In the result's type.
Values pieces(Node& node) {
  return map_each(node.tensors(0), [&](Value piece) { return convert(piece, node.result_type()); });
}

int highest_rank(const Values& all, int least) {
  for (const Value piece : all) least = std::max(least, piece.rank());
  return least;
}

Value concatenate(Node& node) {
  Values all = pieces(node);
  const int rank = highest_rank(all, 1);
  std::erase_if(
      all, [&](Value piece) { return rank != 1 && piece.shape() == Shape{0}; });  // Any rank may join these.
  return concat(all, to_axis(node.integer("dim", 0), rank));
}

/// Pieces of too few axes gain them in front, or behind.
Lowering stacking(int axis, bool adds_in_front, int least_rank) {
  return [=](Node& node) {
    const int rank = highest_rank(node.tensors(0), least_rank);
    return concat(map_each(pieces(node),
                           [&](Value piece) {
                             const Shape ones(std::max(rank - piece.rank(), 0), 1);
                             return reshape(piece, adds_in_front ? joined(ones, piece.shape())
                                                                 : joined(piece.shape(), ones));
                           }),
                  std::min(axis, rank - 1));
  };
}

Value repeat_whole(Node& node) {
  const Value x = node.tensor(0);
  Shape repeats = node.sizes(1);
  repeats.insert(repeats.begin(), std::max<int64_t>(x.rank() - std::ssize(repeats), 0), 1);
  return library::tile(reshape(x, joined(Shape(repeats.size() - x.rank(), 1), x.shape())), repeats);
}

/// With no "dim", the tensor counts as a list.
Value repeat_elements(Node& node) {
  node.ignore({"output_size"});
  const Value x = node.has("dim") ? node.subject() : library::flattened(node.tensor(0));
  return library::repeat_each(x, node.axis("dim"), node.size(1));
}

Value roll(Node& node) {
  const Shape shifts = node.sizes("shifts");
  const Dims dims = node.integers("dims");
  Value x = dims.empty() ? library::flattened(node.tensor(0)) : node.tensor(0);
  if (shifts.size() != std::max<size_t>(dims.size(), 1)) fail("the shifts and dims differ in number");
  for (size_t k = 0; k < shifts.size(); ++k) {
    const int axis = dims.empty() ? 0 : to_axis(dims[k], x.rank());
    const Size moved = floor_mod(shifts[k], max(x.extent(axis), 1));
    const Values parts = library::split(x, axis, {x.extent(axis) - moved, moved});
    x = with_shape(concat({parts[1], parts[0]}, axis), x.shape());
  }
  return reshape(x, node.tensor(0).shape());
}

/// The amounts come in pairs, from the last axis backwards.
Value pad_as(Node& node, Value x, const Shape& amounts, std::string_view mode) {
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.rank())
    fail("{} cannot have {} paddings", to_string(x.type()), amounts.size());
  Shape low(x.rank(), 0);
  Shape high = low;
  for (size_t k = 0; k < amounts.size(); ++k) (k % 2 == 0 ? low : high)[x.rank() - 1 - k / 2] = amounts[k];
  const Value fill =
      node.has("value") ? convert(node.tensor("value"), x.element()) : scalar(node.graph(), x.element(), 0);
  if (mode == "constant") return pad(x, fill, low, high);
  using enum library::Extension;
  if (mode == "circular") return library::extend(x, low, high, Wrap);
  // These may read elements that are cut off at the other end.
  const auto limited = [](const Shape& all, Size (*op)(const Size&, const Size&)) {
    return map_each(all, [&](const Size& amount) { return op(amount, 0); });
  };
  const Value wide =
      library::extend(x, limited(low, max), limited(high, max), mode == "reflect" ? Reflect : Edge);
  return library::extend(wide, limited(low, min), limited(high, min), Edge);
}

Lowering padding(std::string_view mode) {
  return [mode](Node& node) { return pad_as(node, node.tensor(0), node.sizes(1), mode); };
}

/// Each element of the gradient goes to where the padding read it.
Lowering padding_gradient(std::string_view mode) {
  return [mode](Node& node) {
    const Shape& shape = node.tensor(1).shape();
    const Value places = library::positions(node.graph(), element_count(shape));
    const Value zeros = full(node.graph(), {node.tensor(0).element(), places.shape()}, 0);
    return reshape(library::put_points(zeros, {pad_as(node, reshape(places, shape), node.sizes(2), mode)},
                                       node.tensor(0), BinaryOp::Add),
                   shape);
  };
}

Lowering triangle(bool upper) {
  return [upper](Node& node) {
    return library::triangle(
        node.tensor(0),
        size_value(node.graph(), clamp(node.size("diagonal", 0), -kMaxSize, kMaxSize), ElementType::I32),
        upper);
  };
}

Value embed_diagonal(Node& node, Value x, int64_t offset) {
  const Axes axes = to_axes({node.integer("dim1", -2), node.integer("dim2", -1)}, x.rank() + 1);
  const Size side = x.extent(x.rank() - 1) + max(Size(offset), -Size(offset));
  const Handle matrices(
      full(node.graph(), {x.element(), joined(subrange(x.shape(), 0, x.rank() - 1), {side, side})}, 0));
  matrices.alias(library::diagonal_of(matrices.read(), x.rank() - 1, x.rank(), offset)).write(x);
  return transpose(matrices.read(), inverse_permutation(joined(other_axes(x.rank() + 1, axes), axes)));
}

Value diag(Node& node) {
  const int64_t offset = node.integer("diagonal", 0);
  return node.tensor(0).rank() == 2 ? library::diagonal_of(node.tensor(0), 0, 1, offset)
                                    : embed_diagonal(node, node.tensor(0), offset);
}

/// Views of the lists.
Handles meshgrid(Node& node) {
  const Values lists = map_each(node.tensors(0), library::flattened);
  Handles grids = node.handles(0);
  Axes axes = axis_range(0, static_cast<int>(lists.size()));
  if (node.choice("indexing", {"ij", "xy"}) == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  const Shape shape = map_each(axes, [&](int k) { return lists[k].extent(0); });
  for (size_t k = 0; k < lists.size(); ++k) grids[k] = grids[k].alias(broadcast(lists[k], shape, {axes[k]}));
  return grids;
}

Handles broadcast_views(Node& node) {
  const Values wide = broadcast_together(node.tensors(0));
  Handles views = node.handles(0);
  for (size_t k = 0; k < views.size(); ++k) views[k] = views[k].alias(wide[k]);
  return views;
}

/// Of one list, that list itself.
Results cartesian_product(Node& node) {
  if (node.handles(0).size() == 1) return node.handles(0);
  return stack(map_each(meshgrid(node), [](const Handle& grid) { return library::flattened(grid.read()); }),
               1);
}

Value differences(Node& node) {
  const int axis = node.axis("dim", -1);
  Values parts;
  for (const Key key : {"prepend", "self", "append"}) {
    if (node.has(key)) parts.push_back(node.operand(key));
  }
  Value x = node.integer("n", 1) == 0 ? node.tensor(0) : concat(parts, axis);
  for (int64_t round = node.integer("n", 1); round > 0 && x.extent(axis) != 0; --round) {
    const Value later = library::slice_between(x, axis, 1, INT64_MAX, 1);
    const Value earlier = slice_axis(x, axis, 0, later.extent(axis));
    x = x.element() == ElementType::Bool ? later ^ earlier : later - earlier;
  }
  return x;
}

Lowering shuffling(Value (*rearrange)(Value, int64_t, bool)) {
  return [rearrange](Node& node) {
    const Value x = node.tensor(0);
    const Shape batch = subrange(x.shape(), 0, std::max(x.rank() - 3, 0));
    return library::regroup(
        rearrange(library::regroup(x, 0, static_cast<int>(batch.size()), {element_count(batch)}),
                  node.integer(1), false),
        0, 1, batch);
  };
}

Value shuffle_channels(Node& node) {
  return reshape(move_axis(library::regroup(node.tensor(0), 1, 2, {node.size(1), -1}), 1, 2),
                 node.tensor(0).shape());
}

Value stack_in_depth(Node& node) {
  const auto deepened = [](Value x) {
    return expand_axes(x, x.rank() > 2 ? Axes{} : std::array{Axes{0, 1, 2}, Axes{0, 2}, Axes{2}}[x.rank()]);
  };
  return concat(map_each(pieces(node), deepened), 2);
}

Value block_diagonal(Node& node) {
  const Values blocks =
      map_each(pieces(node), [](Value x) { return expand_axes(x, axis_range(0, 2 - x.rank())); });
  Size after = 0;
  for (const Value block : blocks) after += block.extent(1);
  Size before = 0;
  return concat(map_each(blocks,
                         [&](Value block) {
                           after -= block.extent(1);
                           const Value rows =
                               pad(block, scalar(node.graph(), block.element(), 0), {0, before}, {0, after});
                           before += block.extent(1);
                           return rows;
                         }),
                0);
}

Value rotate(Node& node) {
  const Value x = node.tensor(0);
  const Axes axes = to_axes(node.per_axis("dims", 2, {0, 1}), x.rank());
  const int64_t turns = node.integer("k", 1) & 3;
  if (turns % 2 == 0) return turns == 0 ? x : reverse(x, axes);
  Axes order = axis_range(0, x.rank());
  std::swap(order[axes[0]], order[axes[1]]);
  return transpose(reverse(x, {axes[turns == 1 ? 1 : 0]}), order);
}

/// Each tensor is padded to a whole number of chunks, which are flattened and joined chunk by chunk.
Value join_chunks(Node& node) {
  const Size count = node.size("num_chunks");
  const int axis = to_axis(node.integer("dim"), highest_rank(node.tensors(0), 1));
  return concat(map_each(pieces(node),
                         [&](Value x) {
                           x = library::with_length(x, to_axis(axis, x.rank()),
                                                    ceil_div(x.extent(axis), count) * count);
                           return library::regroup(x, axis, x.rank(), {count, -1});
                         }),
                axis + 1);
}

Value pad_sequences(Node& node) {
  const Values all = pieces(node);
  Size longest = 0;
  for (const Value x : all) longest = max(longest, x.extent(0));
  const bool pads_left = node.choice("padding_side", {"right", "left"}) == "left";
  const Value fill = scalar(node.graph(), node.result_type(), node.number("padding_value", 0));
  return stack(map_each(all,
                        [&](Value x) {
                          const Shape none(x.rank(), 0);
                          const Shape lack = joined({longest - x.extent(0)}, subrange(none, 1));
                          return pad(x, fill, pads_left ? lack : none, pads_left ? none : lack);
                        }),
               node.flag("batch_first") ? 0 : 1);
}

}  // namespace

OperatorTable arranging_operators() {
  return {
      {"cat concat concatenate", concatenate},
      {"stack",
       [](Node& node) {
         return stack(pieces(node), to_axis(node.integer("dim", 0), highest_rank(node.tensors(0), 0) + 1));
       }},
      {"vstack row_stack", stacking(0, true, 2)},
      {"hstack", stacking(1, false, 1)},
      {"column_stack", stacking(1, false, 2)},
      {"repeat tile", repeat_whole},
      {"repeat_interleave.self_int", repeat_elements},
      {"broadcast_tensors", broadcast_views},
      {"meshgrid", meshgrid},
      {"flip",
       [](Node& node) { return reverse(node.subject(), to_axes(node.integers(1), node.subject().rank())); }},
      {"flipud", [](Node& node) { return reverse(node.tensor(0), {0}); }},
      {"fliplr", [](Node& node) { return reverse(node.tensor(0), {1}); }},
      {"roll", roll},
      {"pad",
       [](Node& node) {
         return pad_as(node, node.tensor(0), node.sizes(1),
                       node.choice("mode", {"constant", "reflect", "replicate", "circular"}));
       }},
      {"constant_pad_nd", padding("constant")},
      {"reflection_pad1d reflection_pad2d reflection_pad3d", padding("reflect")},
      {"replication_pad1d replication_pad2d replication_pad3d", padding("replicate")},
      {"triu", triangle(true)},
      {"tril", triangle(false)},
      {"diag", diag},
      {"diag_embed",
       [](Node& node) { return embed_diagonal(node, node.tensor(0), node.integer("offset", 0)); }},
      {"diff", differences},
      {"pixel_shuffle", shuffling(library::depth_to_space)},
      {"pixel_unshuffle", shuffling(library::space_to_depth)},
      {"channel_shuffle native_channel_shuffle", shuffle_channels},
      {"dstack", stack_in_depth},
      {"_chunk_cat", join_chunks},
      {"pad_sequence", pad_sequences},
      {"cartesian_prod", cartesian_product},
      {"block_diag", block_diagonal},
      {"rot90", rotate},
      {"diagflat",
       [](Node& node) {
         return embed_diagonal(node, library::flattened(node.tensor(0)), node.integer("offset", 0));
       }},
      {"reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward",
       padding_gradient("reflect")},
      {"replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward",
       padding_gradient("replicate")},
  };
}

}  // namespace ferrule::import::torch
